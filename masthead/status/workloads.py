"""Diagnoses the workloads, pods, autoscalers and jobs of a release."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from masthead.status.replicas import COMPONENT_LABEL, HelmRelease, get_replica_counts, list_services
from masthead.status.report import StatusReport
from masthead_shared.service_names import STAGES

Diagnosis = tuple[str, str]
"""A problem's cause and its resolution."""

_SERVICE_ORDER = ("ingest", *STAGES, "evaluation", "gateway")
_RECENT_EXIT_WINDOW = timedelta(minutes=15)
_IMAGE_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def inspect_release(release: HelmRelease, report: StatusReport) -> None:
    workloads = [*release.list_deployments(), *release.list_stateful_sets()]
    pods = [pod for pod in release.list_pods() if not pod.metadata.deletion_timestamp]
    autoscalers = {item.spec.scale_target_ref.name: item for item in release.list_autoscalers()}
    jobs, kubectl = release.list_jobs(), f"kubectl -n {release.namespace}"
    report.release = f"{release.namespace}/{release.name}"
    for workload in sorted(workloads, key=_get_sort_key):
        component, replicas = _get_component(workload), get_replica_counts(workload)
        workload_pods = [pod for pod in pods if _get_component(pod) == component]
        autoscaler = autoscalers.get(workload.metadata.name)
        for name in list_services(workload) or [component]:
            health = report.get_service(name)
            health.ready, health.wanted = replicas.ready, replicas.desired
            health.restarts = sum(
                item.restart_count for pod in workload_pods for item in _list_containers(pod)
            )
            if autoscaler:
                health.fewest, health.most = autoscaler.spec.min_replicas, autoscaler.spec.max_replicas
        for diagnosis in _diagnose_workload(workload, workload_pods, kubectl):
            report.add_problem(component, *diagnosis)
        for diagnosis in _diagnose_autoscaler(workload, autoscaler, kubectl):
            report.add_problem(component, *diagnosis)
    for job in jobs:
        if job.status.failed and not job.status.succeeded:
            resolution = (
                f"Read `{kubectl} logs job/{job.metadata.name}`, correct it, delete the job and upgrade."
            )
            report.add_problem(_get_component(job), "the job that sets them up has failed", resolution)


def _diagnose_workload(workload: Any, pods: list[Any], kubectl: str) -> Iterator[Diagnosis]:
    replicas, diagnoses = (
        get_replica_counts(workload),
        [item for pod in pods for item in _diagnose_pod(pod, kubectl)],
    )
    if failure := _find_condition(workload, "ReplicaFailure", "True"):
        diagnoses.append(
            (f"pods are refused: {failure.message}", "Correct the quota, policy or class it names.")
        )
    yield from diagnoses
    # Stream processing needs every service except evaluation.
    if not replicas.desired and not _is_scaled_by_keda(workload) and _get_component(workload) != "evaluation":
        yield "scaled to zero", "Set its replicas in the values, and upgrade."
    if not diagnoses and replicas.ready < replicas.desired:
        yield (
            "not all replicas are ready",
            "A starting service waits for Kafka and Redis. If it lasts, read "
            f"`{kubectl} logs -l {COMPONENT_LABEL}=SERVICE` and `{kubectl} get events`.",
        )


def _diagnose_pod(pod: Any, kubectl: str) -> Iterator[Diagnosis]:
    if unscheduled := _find_condition(pod, "PodScheduled", "False"):
        message = unscheduled.message or unscheduled.reason or ""
        resolution = "Add nodes, or lower its resources.requests. Check its nodeSelector and tolerations."
        if "nvidia.com/" in message:
            resolution = "Add GPU nodes with NVIDIA's device plugin, set gpu.shared, or lower its replicas."
        elif "PersistentVolumeClaim" in message:
            resolution = "Name a class in kafka.bundled.storageClass, or give the cluster a default one."
        yield f"no node can take a pod: {message}", resolution
    for container in _list_containers(pod):
        waiting, termination = container.state and container.state.waiting, _get_recent_exit(container)
        reason = waiting.reason if waiting else ""
        if reason in _IMAGE_PULL_REASONS:
            yield (
                f"the image {container.image} cannot be pulled",
                "Push it where the nodes can reach it, and set its repository and imagePullSecrets.",
            )
        elif reason == "CreateContainerConfigError":
            yield (
                f"cannot start: {waiting.message}",
                "Create that Secret or key, or name another in the values.",
            )
        elif termination and termination.reason == "OOMKilled":
            yield "ran out of memory", "Raise its resources.limits.memory."
        elif termination and (termination.exit_code or reason == "CrashLoopBackOff"):
            logs = f"{kubectl} logs {pod.metadata.name} -c {container.name} --previous"
            yield f"exited with {termination.exit_code}, and is restarted", f"Read `{logs}`."


def _diagnose_autoscaler(workload: Any, autoscaler: Any, kubectl: str) -> Iterator[Diagnosis]:
    if autoscaler is None:
        if _is_scaled_by_keda(workload):
            yield (
                "KEDA has made no autoscaler",
                f"Check that it runs. Read `{kubectl} describe scaledobjects`.",
            )
        return
    inactive = _find_condition(autoscaler, "ScalingActive", "False")
    if inactive and inactive.reason != "ScalingDisabled":
        yield (
            "the autoscaler gets no metrics, so the replicas stay as they are",
            f"Read `{kubectl} describe hpa`. KEDA must reach Kafka, and a Prometheus that scrapes this "
            "release. A plain HPA needs a metrics server.",
        )
    limited = _find_condition(autoscaler, "ScalingLimited", "True")
    if limited and limited.reason == "TooManyReplicas":
        yield (
            f"more than the limit of {autoscaler.spec.max_replicas} replicas are needed",
            "Raise services.SERVICE.maxReplicas. A stage also stops at settings.topics.partitions.",
        )


def _get_recent_exit(container: Any) -> Any:
    termination = container.last_state and container.last_state.terminated
    return (
        termination
        if termination
        and termination.finished_at
        and datetime.now(UTC) - termination.finished_at < _RECENT_EXIT_WINDOW
        else None
    )


def _list_containers(pod: Any) -> list[Any]:
    return [*(pod.status.init_container_statuses or ()), *(pod.status.container_statuses or ())]


def _find_condition(resource: Any, kind: str, status: str) -> Any:
    conditions = (resource.status and resource.status.conditions) or ()
    return next((item for item in conditions if (item.type, item.status) == (kind, status)), None)


def _get_component(resource: Any) -> str:
    return str(resource.metadata.labels.get(COMPONENT_LABEL, resource.metadata.name))


def _is_scaled_by_keda(workload: Any) -> bool:
    return (workload.metadata.annotations or {}).get("masthead/autoscaler") == "keda"


def _get_sort_key(workload: Any) -> tuple[int, str]:
    indices = [_SERVICE_ORDER.index(name) for name in list_services(workload) if name in _SERVICE_ORDER]
    return min(indices, default=len(_SERVICE_ORDER)), _get_component(workload)
