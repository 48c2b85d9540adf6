"""Measurements that the public topics do not provide: memory, CPU and replicas."""

from collections.abc import Callable, Sequence
from http.client import HTTPException
from typing import TYPE_CHECKING
from urllib import request
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample as MetricSample

from masthead_loadtest.replay.results import ClusterSample
from masthead_shared.errors import MastheadError
from masthead_shared.security.exposure import is_loopback
from masthead_shared.security.urls import redact_location

if TYPE_CHECKING:
    from masthead.status.replicas import HelmRelease

Probe = Callable[[ClusterSample], None]
"""Sets its fields of a `ClusterSample`, or raises MastheadError."""

_MEMORY_METRIC, _CPU_METRIC = "process_resident_memory_bytes", "process_cpu_seconds_total"
_TIMEOUT_S = 5


def create_probes(
    urls: Sequence[str], release: str | None, namespace: str | None, context: str | None
) -> list[Probe]:
    """Run each probe once, so that a wrong address fails before the test and not during it."""
    probes = [create_metrics_probe(urls)] if urls else []
    if release or namespace or context:
        from masthead.status.replicas import HelmRelease

        probes.append(_create_replicas_probe(HelmRelease(release or "masthead", namespace, context)))
    for probe in probes:
        probe(ClusterSample(time_s=0, streams=0, waiting_segments={}, frame_store_megabytes=0))
    return probes


def create_metrics_probe(urls: Sequence[str]) -> Probe:
    def record_metrics(sample: ClusterSample) -> None:
        totals = scrape_metrics(urls, _MEMORY_METRIC, _CPU_METRIC)
        sample.memory_megabytes, sample.cpu_s = totals[_MEMORY_METRIC] / 1e6, totals[_CPU_METRIC]

    return record_metrics


def _create_replicas_probe(release: HelmRelease) -> Probe:
    def record_replicas(sample: ClusterSample) -> None:
        replicas = release.get_replicas_by_service()
        sample.replicas = {service: counts.ready for service, counts in replicas.items()}
        sample.replicas_wanted = {service: counts.desired for service, counts in replicas.items()}

    return record_replicas


def scrape_metrics(urls: Sequence[str], *names: str) -> dict[str, float]:
    """Sum each metric in `names` over all `urls` and labels, so that one URL can cover many processes."""
    samples = [sample for url in urls for sample in _fetch_samples(url, names)]
    return {name: sum(sample.value for sample in samples if sample.name == name) for name in names}


def _fetch_samples(url: str, names: tuple[str, ...]) -> list[MetricSample]:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or parts.username is not None:
            raise ValueError("it is not an HTTP address without credentials")
        opener = request.build_opener(request.ProxyHandler({} if is_loopback(parts.hostname or "") else None))
        with opener.open(url, timeout=_TIMEOUT_S) as response:
            lines = response.read().decode().splitlines()
        requested_text = "\n".join(line for line in lines if line.startswith(names))
        samples = [
            sample for family in text_string_to_metric_families(requested_text) for sample in family.samples
        ]
        if missing_names := set(names) - {sample.name for sample in samples}:
            raise ValueError(f"it has no metric {min(missing_names)}")
    except (OSError, HTTPException, ValueError) as error:
        raise MastheadError(
            f"--metrics {redact_location(url)}: cannot be read ({getattr(error, 'reason', error)}). "
            "Give a service's address, such as http://127.0.0.1:9100/metrics."
        ) from error
    return samples
