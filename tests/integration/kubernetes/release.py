"""The chart, rendered or installed in its own namespace at the `restricted` Pod Security level."""

import base64
import secrets
import subprocess
import sys

import yaml

from tests.integration.kubernetes.control_plane import ROOT, ControlPlane

CHART = ROOT / "charts/masthead"
GPU_VALUES = yaml.safe_load((CHART / "values-gpu.yaml").read_text())
IMAGE_VALUES = {"image": {"repository": "masthead"}}
OFFLINE_VALUES = IMAGE_VALUES | {"credentials": {"existingSecret": "masthead-credentials"}}
COMPONENT = "app.kubernetes.io/component"
SERVICES = ("ingest", "tiler", "encoder", "scorer", "detector", "assist", "fuser", "evaluation", "gateway")
API_PREFIXES = {
    "deployments": "/apis/apps/v1",
    "statefulsets": "/apis/apps/v1",
    "jobs": "/apis/batch/v1",
    "horizontalpodautoscalers": "/apis/autoscaling/v2",
    "scaledobjects": "/apis/keda.sh/v1alpha1",
    "triggerauthentications": "/apis/keda.sh/v1alpha1",
    "servicemonitors": "/apis/monitoring.coreos.com/v1",
    "prometheusrules": "/apis/monitoring.coreos.com/v1",
}


def merge_values(*layers):
    """Merge recursively, as Helm merges values files."""
    values = {}
    for layer in layers:
        for key, value in layer.items():
            are_both_mappings = isinstance(value, dict) and isinstance(values.get(key), dict)
            values[key] = merge_values(values[key], value) if are_both_mappings else value
    return values


def run_helm_template(helm, *layers, name="masthead"):
    command = [helm, "template", name, CHART, "--namespace", "coast", "--values", "-"]
    return subprocess.run(
        command, input=yaml.safe_dump(merge_values(OFFLINE_VALUES, *layers)), capture_output=True, text=True
    )


def render_chart(helm, *layers, name="masthead"):
    """Return the rendered objects by kind, then by component."""
    result = run_helm_template(helm, *layers, name=name)
    assert (result.returncode, result.stderr) == (0, "")
    objects = {}
    for each in filter(None, yaml.safe_load_all(result.stdout)):
        objects.setdefault(each["kind"], {})[get_component(each)] = each
    return objects


def get_component(manifest):
    return manifest["metadata"]["labels"].get(COMPONENT)


def matches_labels(labels, manifest):
    return labels.items() <= manifest["metadata"]["labels"].items()


class Release:
    name = "masthead"

    def __init__(self, control_plane: ControlPlane):
        self.control_plane, self.namespace = control_plane, f"coast-{secrets.token_hex(3)}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        control_plane.request_api(
            "POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}}
        )

    def run_helm(self, verb, *arguments, **options):
        return self.control_plane.run(
            "helm", verb, self.name, *arguments, "--namespace", self.namespace, **options
        )

    def deploy(self, *layers, flags=()):
        """Install or upgrade the release, and return Helm's notes."""
        stdin = yaml.safe_dump(merge_values(IMAGE_VALUES, *layers))
        return self.run_helm("upgrade", CHART, "--install", "--values", "-", *flags, stdin=stdin)

    def get_api_path(self, kind, name=""):
        return f"{API_PREFIXES.get(kind, '/api/v1')}/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def get(self, kind, name):
        return self.control_plane.request_api("GET", self.get_api_path(kind, name))

    def list(self, kind, component=None):
        items = self.control_plane.request_api("GET", self.get_api_path(kind))["items"]
        return [each for each in items if component is None or get_component(each) == component]

    def read_secret(self, name="masthead-credentials"):
        return {
            key: base64.b64decode(text).decode() for key, text in self.get("secrets", name)["data"].items()
        }

    def add_secret(self, name, values):
        self.control_plane.request_api(
            "POST", self.get_api_path("secrets"), {"metadata": {"name": name}, "stringData": values}
        )

    def run_status_command(self, *arguments, token=None):
        """Run `masthead status`."""
        command = [sys.executable, "-m", "masthead", "status", "-n", self.namespace, *arguments]
        environment = self.control_plane.environment | ({"MASTHEAD_CLIENT__TOKEN": token} if token else {})
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def remove(self):
        kinds = "deployments,statefulsets,jobs,horizontalpodautoscalers"
        self.control_plane.run(
            "kubectl", "delete", kinds, "--all", "--wait=false", "--namespace", self.namespace
        )
