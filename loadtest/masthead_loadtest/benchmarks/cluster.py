"""Latency, resource usage and recovery time on real Kafka and Redis."""

import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from masthead.pipeline import Pipeline
from masthead.settings import Settings
from masthead_ingest.sources.factory import open_source
from masthead_loadtest.benchmarks import inputs
from masthead_loadtest.benchmarks.metrics import Metric
from masthead_loadtest.local_cluster.deployment import Deployment, open_local_deployment
from masthead_loadtest.local_cluster.process import BackgroundProcess
from masthead_loadtest.replay.results import TrafficStatistics
from masthead_loadtest.replay.stream_log import StreamLog
from masthead_loadtest.replay.traffic import TrafficTimeline
from masthead_shared.runners.embedded import ResourceUsage
from masthead_shared.runners.threads import use_one_thread_per_library
from masthead_shared.service_names import STAGES
from masthead_shared.v1.streams_pb2 import (
    STREAM_STATE_LOOKING,
    STREAM_STATE_NOT_LOOKING,
    StreamRecord,
    StreamStatus,
)
from masthead_shared.v1.tracks_pb2 import TrackUpdate

SINGLE_PROCESS = (("ingest", *STAGES),)
PROCESS_PER_SERVICE = tuple((name,) for name in ("ingest", *STAGES))
_WARM_UP_SEGMENTS = 125
"""The broker's JIT compilation lasts about this long."""


@dataclass(frozen=True)
class ClusterUsage:
    """Resources used by one real-time stream."""

    cores: dict[str, float]
    """CPU cores of `kafka`, `redis` and each service process."""
    redis_written_megabytes_s: float
    redis_read_megabytes_s: float
    redis_peak_megabytes: float
    kafka_megabytes_s: float


@dataclass(frozen=True)
class RealTimeResult:
    analyzed_count: int
    shed_count: int
    traffic: TrafficStatistics
    """Its latency ends when a consumer has read the update."""
    usage: ClusterUsage
    embedded_cores: float
    """CPU cores of an embedded run of the same video, excluding start-up and output files."""


def benchmark_single_process() -> Iterator[Metric]:
    """A simulated 1080p30 minute, live over Kafka and Redis, with all services in one process"""
    return _list_real_time_metrics(measure_real_time(inputs.get_simulated_video(inputs.MINUTE_SCENARIO)))


def benchmark_process_per_service() -> Iterator[Metric]:
    """The same minute with a process for each service"""
    return _list_real_time_metrics(
        measure_real_time(inputs.get_simulated_video(inputs.MINUTE_SCENARIO), PROCESS_PER_SERVICE)
    )


def benchmark_recovery() -> Iterator[Metric]:
    """Failures during a live 1080p30 stream, one trial each, with a process for each service"""
    video = inputs.get_simulated_video(inputs.MINUTE_SCENARIO)
    with open_local_deployment() as deployment:
        processes = {
            process.services[0]: process for process in deployment.start_services(*PROCESS_PER_SERVICE)
        }
        for name, process in processes.items():
            with _open_analyzed_stream(deployment, video) as run:
                killed_s = _kill_and_restart(process, partial(process.launch, wait=False))
                resume_s = _wait_for_output(deployment, run, killed_s)
            yield Metric(f"Output resumes after SIGKILL and restart: {name}", f"{resume_s:.1f} s", "10 s")
        with _open_analyzed_stream(deployment, video) as run:
            killed_s = _kill_and_restart(deployment.broker, deployment.broker.launch)
            broker_start_s = time.time() - killed_s
            resume_s = _wait_for_output(deployment, run, killed_s) - broker_start_s
        yield Metric("Start of the killed broker", f"{broker_start_s:.1f} s")
        yield Metric("Output resumes after the broker has started", f"{resume_s:.1f} s", "10 s")
        for name in "detector", "fuser":
            with _open_analyzed_stream(deployment, video) as run:
                frozen_s = time.time()
                processes[name].send_signal(signal.SIGSTOP)
                deployment.wait_until(partial(_is_in_state, deployment, run, STREAM_STATE_NOT_LOOKING))
                delay_s = time.time() - frozen_s
                processes[name].send_signal(signal.SIGCONT)
            yield Metric(f"A frozen {name} shows as not looking", f"{delay_s:.1f} s", "5 s")


def _list_real_time_metrics(measured: RealTimeResult) -> Iterator[Metric]:
    traffic, shed_count = measured.traffic, measured.shed_count
    yield Metric("Frames shed", f"{shed_count} of {shed_count + measured.analyzed_count}", "0")
    yield Metric("Keyframe to track topic, median", f"{traffic.latency_p50_ms:.0f} ms")
    yield Metric("Keyframe to track topic, p95", f"{traffic.latency_p95_ms:.0f} ms", "250 ms")
    yield Metric("Keyframe to track topic, worst", f"{traffic.latency_max_ms:.0f} ms")
    cores = measured.usage.cores
    total_cores, server_cores = sum(cores.values()), cores["kafka"] + cores["redis"]
    yield Metric("Cores used", f"{total_cores:.2f}, of which Kafka and Redis {server_cores:.2f}", "2")
    yield Metric(
        "CPU against an embedded run", f"{total_cores / measured.embedded_cores:.2f} times", "2 times"
    )
    yield Metric("Redis at its peak", f"{measured.usage.redis_peak_megabytes:.0f} MB")


def measure_real_time(video: Path, groups: Sequence[Sequence[str]] = SINGLE_PROCESS) -> RealTimeResult:
    """Play `video` as a live stream with default settings, after a warm-up of 25 s."""
    with open_local_deployment() as deployment:
        processes = [deployment.broker, deployment.redis, *deployment.start_services(*groups)]
        _warm_up(deployment, video)
        counters_before = _read_counters(deployment, processes)
        run = deployment.add_stream(video, "measured", paced=True)
        log, deployment.messages = StreamLog(run.stream), []

        def has_ended() -> bool:
            for status in deployment.list_messages(StreamStatus, run):
                log.add(status, time.time())
            for update in deployment.list_messages(TrackUpdate, run):
                log.add(update, time.time())
            deployment.messages.clear()
            return log.end is not None

        deployment.wait_until(has_ended, timeout_s=3600)
        counters_after = _read_counters(deployment, processes)
        peak_bytes = deployment.cluster.redis.info("memory")["used_memory_peak"]

    rows = log.get_rows()
    duration_s = float(rows["time_s"][-1])
    rates = {name: (counters_after[name] - counters_before[name]) / duration_s for name in counters_after}
    return RealTimeResult(
        analyzed_count=int(rows["analysed"].sum()),
        shed_count=int(rows["shed"].sum()),
        traffic=TrafficTimeline([log], log.start_utc_s, has_shared_clock=True).compute_statistics(
            0, duration_s + 1
        ),
        usage=ClusterUsage(
            cores={name: rates[name] for name in map(_get_component_name, processes)},
            redis_written_megabytes_s=rates["redis in"],
            redis_read_megabytes_s=rates["redis out"],
            redis_peak_megabytes=peak_bytes / 1e6,
            kafka_megabytes_s=rates["kafka in"],
        ),
        embedded_cores=_measure_embedded_cpu_s(video) / duration_s,
    )


def _read_counters(deployment: Deployment, processes: Sequence[BackgroundProcess]) -> dict[str, float]:
    """Return each process's CPU seconds, and the servers' traffic in megabytes."""
    redis = deployment.cluster.redis.info("stats")
    return {_get_component_name(process): process.cpu_s for process in processes} | {
        "redis in": redis["total_net_input_bytes"] / 1e6,
        "redis out": redis["total_net_output_bytes"] / 1e6,
        "kafka in": deployment.broker.stored_bytes / 1e6,
    }


def _warm_up(deployment: Deployment, video: Path) -> None:
    with _open_analyzed_stream(deployment, video) as run:
        updates = partial(deployment.list_messages, TrackUpdate, run)
        deployment.wait_until(lambda: len(updates()) >= _WARM_UP_SEGMENTS or updates()[-1].HasField("end"))


@contextmanager
def _open_analyzed_stream(deployment: Deployment, video: Path) -> Iterator[StreamRecord]:
    run = deployment.add_stream(video, "trial", paced=True)
    deployment.wait_until(lambda: len(deployment.list_messages(TrackUpdate, run)) >= 10)
    deployment.wait_until(partial(_is_in_state, deployment, run, STREAM_STATE_LOOKING))
    yield run
    if deployment.registry.find_stream(run.stream):
        deployment.registry.remove_stream(run.stream)
    deployment.wait_for_end(run)
    deployment.wait_until(lambda: not deployment.registry.list_streams())


def _is_in_state(deployment: Deployment, run: StreamRecord, state: int) -> bool:
    return [status.state for status in deployment.list_messages(StreamStatus, run)[-1:]] == [state]


def _kill_and_restart(process: BackgroundProcess, restart: Callable[[], None]) -> float:
    killed_s = time.time()
    process.stop(signal.SIGKILL)
    restart()
    return killed_s


def _wait_for_output(deployment: Deployment, run: StreamRecord, since_s: float) -> float:
    """Return the time from `since_s` until a keyframe ingested after it is on the tracks topic."""

    def has_resumed() -> bool:
        updates = deployment.list_messages(TrackUpdate, run)
        new_updates = [
            update for update in updates if update.header.ingest_time.ToMicroseconds() > since_s * 1e6
        ]
        return (
            bool(new_updates)
            and new_updates[-1].frames_analysed > updates[-len(new_updates) - 1].frames_analysed
        )

    deployment.wait_until(has_resumed)
    return time.time() - since_s


def _measure_embedded_cpu_s(video: Path) -> float:
    use_one_thread_per_library()
    settings, usage = Settings(), ResourceUsage()
    deque(Pipeline(settings).track_source(open_source(video, settings.ingest), usage=usage), maxlen=0)
    return sum(usage.cpu_s.values())


def _get_component_name(process: BackgroundProcess) -> str:
    return process.name.lstrip("0123456789-")
