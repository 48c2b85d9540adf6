"""Measures a local cluster's capacity in streams, and then applies three times that load."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from threading import Event

from masthead.client import Client
from masthead_ingest.settings import IngestSettings
from masthead_loadtest.benchmarks.cluster import PROCESS_PER_SERVICE
from masthead_loadtest.benchmarks.inputs import CACHE_DIRECTORY
from masthead_loadtest.benchmarks.metrics import Metric
from masthead_loadtest.local_cluster.deployment import Deployment, open_local_deployment
from masthead_loadtest.local_cluster.process import LOOPBACK
from masthead_loadtest.replay import report
from masthead_loadtest.replay.clip import SIMULATED_DURATION_S, Clip, read_clip, simulate_clip
from masthead_loadtest.replay.plan import OVERLOAD_OBJECTIVE, Objective, Plan, create_plan
from masthead_loadtest.replay.probes import create_metrics_probe, scrape_metrics
from masthead_loadtest.replay.results import ClusterSample, LoadTestResults
from masthead_loadtest.replay.runner import run_load_test
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.errors import MastheadError

SCENARIO = Scenario(seed=102, duration_s=SIMULATED_DURATION_S, swimmers=6, weaving=1)
REPORT_DIRECTORY = CACHE_DIRECTORY / "overload"
_OVERLOAD_FACTOR = 3
_MAX_STREAMS = 256
_SHED_METRIC = "masthead_shed_frames_total"


def benchmark_overload(
    scenario: Scenario = SCENARIO, duration_s: float = 600, capacity: int = 0
) -> Iterator[Metric]:
    """Simulated 1080p30 streams at three times capacity for ten minutes, with a process for each service"""
    with tempfile.TemporaryDirectory() as directory, open_local_deployment() as deployment:
        clip = read_clip(simulate_clip(scenario, Path(directory)), None, IngestSettings())
        ingest, *_ = deployment.start_services(
            *PROCESS_PER_SERVICE, settings={"player": {"max_streams": _MAX_STREAMS}}
        )
        with Client(ingest.address) as client, client.upload(clip.path) as upload_id:
            run_plan = partial(_run_plan, deployment, client, clip, upload_id)
            is_capacity_known = bool(capacity)
            while not is_capacity_known and capacity < _MAX_STREAMS // _OVERLOAD_FACTOR:
                (step,) = run_plan(create_plan("steady", 1, capacity + 1, Objective(), 8, 20)).steps
                measured = f"p95 {step.traffic.latency_p95_ms or 0:.0f} ms, {step.shed_percent:.1f}% shed"
                cores = f"{step.cores or 0:.2f} cores without the broker"
                yield Metric(f"Streams: {step.streams}", f"{measured}, {cores}")
                if step.shed_percent:
                    break
                capacity += 1
            yield Metric("Capacity: the most streams with nothing shed", str(capacity))
            stream_count = _OVERLOAD_FACTOR * max(capacity, 1)
            metric_shed_count = _scrape_shed_count(deployment)
            results = run_plan(create_plan("soak", 1, stream_count, OVERLOAD_OBJECTIVE, 15, duration_s))
            metric_shed_count = _scrape_shed_count(deployment) - metric_shed_count

    with report.open_report_directory(REPORT_DIRECTORY, overwrite=True) as report_directory:
        report.write_results(results, report_directory)
    (step,) = results.steps
    traffic, do_counts_match = step.traffic, metric_shed_count == results.frames.shed
    for check in results.checks:
        yield Metric(check.what, check.measured + ("" if check.passed else " MISSED"), check.limit)
    latencies = f"{traffic.latency_p50_ms or 0:,.0f} ms and {traffic.latency_max_ms or 0:,.0f} ms"
    yield Metric("Latency, median and worst", latencies)
    yield Metric("Keyframes of the best stream", f"{step.most_keyframes_a_second:.2f} a second")
    shed = f"{results.frames.shed:,} and {metric_shed_count:,}{'' if do_counts_match else ' MISSED'}"
    yield Metric("Frames shed, by the published gaps and by the metrics", shed, "equal")
    if scores := step.accuracy:
        tracked = f"{scores.objects_found} of {scores.objects}, with {scores.id_switches} id switches"
        yield Metric("Objects tracked in one loop of three streams", tracked)
    yield Metric("Report", str(REPORT_DIRECTORY / "report.html"))
    if not (results.passed and do_counts_match):
        raise MastheadError(f"The overload test failed. {results.partial_reason}")


def _run_plan(
    deployment: Deployment, client: Client, clip: Clip, upload_id: str, plan: Plan
) -> LoadTestResults:
    def add_redis_usage(sample: ClusterSample) -> None:
        if sample.memory_megabytes is not None and sample.cpu_s is not None:
            sample.memory_megabytes += deployment.cluster.redis.info("memory")["used_memory"] / 1e6
            sample.cpu_s += deployment.redis.cpu_s

    probes = [create_metrics_probe(_list_metrics_urls(deployment)), add_redis_usage]
    results = run_load_test(client, clip, upload_id, plan, probes, Event())
    deployment.wait_until(lambda: not deployment.registry.list_streams())
    deployment.messages.clear()
    return results


def _scrape_shed_count(deployment: Deployment) -> int:
    return round(scrape_metrics(_list_metrics_urls(deployment), _SHED_METRIC)[_SHED_METRIC])


def _list_metrics_urls(deployment: Deployment) -> list[str]:
    return [f"http://{LOOPBACK}:{process.metrics_port}/metrics" for process in deployment.processes]
