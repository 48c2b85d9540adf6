"""Reads a Masthead Helm release through the Kubernetes API. It is read-only and reads no Secret."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
from urllib3.exceptions import HTTPError

from masthead_shared.errors import MastheadError

COMPONENT_LABEL = "app.kubernetes.io/component"
_SERVICES_ANNOTATION = "masthead/services"
"""An annotation rather than a label, because the encoder and the detector can share a Deployment."""
_POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TIMEOUT_S = 10


class ReleaseNotFoundError(MastheadError):
    """No Kubernetes cluster is configured, or the release does not exist in it."""


@dataclass(frozen=True)
class ReplicaCounts:
    desired: int
    ready: int


class HelmRelease:
    """`namespace` defaults to that of the kubeconfig context, or of the current pod."""

    def __init__(self, name: str | None = None, namespace: str | None = None, context: str | None = None):
        settings = client.Configuration()
        default_namespace = _load_kube_config(settings, context)
        settings.retries = 0
        self.name, self.namespace = name or "masthead", namespace or default_namespace
        self._server, self._api = settings.host, client.ApiClient(settings)
        self._selector = f"app.kubernetes.io/name=masthead,app.kubernetes.io/instance={self.name}"

    def get_replicas_by_service(self) -> dict[str, ReplicaCounts]:
        """Return the replica counts by service name."""
        return {
            service: get_replica_counts(item)
            for item in self.list_deployments()
            for service in list_services(item)
        }

    def list_deployments(self) -> list[Any]:
        deployments = self._list_resources(
            "deployments", client.AppsV1Api(self._api).list_namespaced_deployment
        )
        if not deployments:
            raise ReleaseNotFoundError(
                f"Namespace {self.namespace} has no release of Masthead called {self.name}. "
                "Name yours with --release and --namespace: `helm list --all-namespaces` shows them."
            )
        return deployments

    def list_stateful_sets(self) -> list[Any]:
        return self._list_resources("statefulsets", client.AppsV1Api(self._api).list_namespaced_stateful_set)

    def list_pods(self) -> list[Any]:
        return self._list_resources("pods", client.CoreV1Api(self._api).list_namespaced_pod)

    def list_jobs(self) -> list[Any]:
        return self._list_resources("jobs", client.BatchV1Api(self._api).list_namespaced_job)

    def list_autoscalers(self) -> list[Any]:
        """The selector also matches KEDA's autoscalers, which inherit the labels of their ScaledObjects."""
        call = client.AutoscalingV2Api(self._api).list_namespaced_horizontal_pod_autoscaler
        return self._list_resources("horizontalpodautoscalers", call)

    def _list_resources(self, kind: str, call: Callable[..., Any]) -> list[Any]:
        try:
            return list(
                call(self.namespace, label_selector=self._selector, _request_timeout=_TIMEOUT_S).items
            )
        except client.ApiException as error:
            resolution = {
                400: "Check --release and --namespace.",
                401: "Log in again.",
                403: f"Ask for the right to list {kind} in {self.namespace}.",
            }.get(error.status or 0, "Check that kubectl reaches it.")
            cause = " ".join(str(error.reason).split())
            raise MastheadError(f"Kubernetes at {self._server}: {cause}. {resolution}") from error
        except HTTPError as error:
            raise MastheadError(
                f"Kubernetes at {self._server}: cannot be reached. Check the network and --context."
            ) from error


def list_services(workload: Any) -> list[str]:
    """Empty for Kafka, Redis and the relay."""
    return str((workload.metadata.annotations or {}).get(_SERVICES_ANNOTATION, "")).split()


def get_replica_counts(workload: Any) -> ReplicaCounts:
    return ReplicaCounts(workload.spec.replicas, workload.status.ready_replicas or 0)


def _load_kube_config(settings: client.Configuration, context: str | None) -> str:
    """Load `settings` from the same sources as kubectl, and return the default namespace."""
    files = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
    has_file = any(Path(item).expanduser().is_file() for item in files.split(os.pathsep))
    if not has_file and "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise ReleaseNotFoundError(f"{files}: there is no such kubeconfig. Set KUBECONFIG, as for kubectl.")
    try:
        if not has_file:
            config.load_incluster_config(settings)
            return _POD_NAMESPACE_FILE.read_text().strip()
        merged = KubeConfigMerger(files)
        loader = KubeConfigLoader(
            merged.config, context, config_base_path=None, config_persister=merged.save_changes
        )
        loader.load_and_set(settings)
        return str(loader.current_context["context"].get("namespace") or "default")
    except (config.ConfigException, OSError, yaml.YAMLError, TypeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ReleaseNotFoundError(
            f"{files if has_file else 'This pod'}: gives no way to Kubernetes ({cause}). "
            "Check `kubectl config get-contexts`, and name one with --context."
        ) from error
