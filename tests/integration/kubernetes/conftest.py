"""A real Kubernetes control plane for each module. Each release has its own namespace on it."""

import pytest
import yaml

from masthead_loadtest.local_cluster.programs import fetch_helm
from tests.integration.kubernetes.control_plane import CACHE_DIRECTORY, ControlPlane
from tests.integration.kubernetes.release import Release


def build_monitoring_crd(kind):
    """Build a CRD for a Prometheus Operator kind, with no validation of its fields."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    open_schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": open_schema}],
        },
    }


@pytest.fixture(scope="session")
def helm():
    return fetch_helm(CACHE_DIRECTORY)


@pytest.fixture(scope="module")
def control_plane(helm, certificate, tmp_path_factory):
    control_plane = ControlPlane(tmp_path_factory.mktemp("control-plane"), certificate, helm)
    try:
        control_plane.launch()
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}
        control_plane.apply(
            runtime | {"handler": "nvidia"}, *map(build_monitoring_crd, ["ServiceMonitor", "PrometheusRule"])
        )
        control_plane.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        yield control_plane
    finally:
        control_plane.stop()


@pytest.fixture(scope="module")
def keda(control_plane, data):
    """Install KEDA's CRDs."""
    control_plane.apply(
        *(yaml.safe_load(file.read_text()) for file in (data / "kubernetes").glob("keda.sh_*.yaml"))
    )
    control_plane.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")


@pytest.fixture
def release(control_plane):
    release = Release(control_plane)
    yield release
    release.remove()
