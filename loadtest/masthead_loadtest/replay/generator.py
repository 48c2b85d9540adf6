"""Adds and removes streams on a plan's schedule, and records what the cluster publishes.

The clip is uploaded once. Ingest paces each stream itself, so this process cannot throttle the load.
"""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from threading import Event

from grpc import StatusCode

from masthead.client import Client, ClusterError
from masthead.remote.watch import Watch
from masthead_loadtest.replay.clip import Clip
from masthead_loadtest.replay.plan import Plan, Step
from masthead_loadtest.replay.probes import Probe
from masthead_loadtest.replay.results import ClusterSample
from masthead_loadtest.replay.stream_log import StreamLog
from masthead_shared.errors import MastheadError
from masthead_shared.v1.streams_pb2 import StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

_MAX_CONCURRENT_CALLS = 4
_SCORED_STREAM_COUNT = 3
_MAX_SCORED_S = 60
_MAX_SAMPLE_COUNT = 600
_TAIL_S = 3.0
"""Streams continue for this long after a step, because a lagging ingest has not read the step's end yet."""
_DRAIN_TIMEOUT_S, _STOPPED_DRAIN_TIMEOUT_S = 45, 5
_LOOP_MARGIN_S = 120
"""A stream ends this long after the plan's expected end, in case this process is killed."""
_LOOP_MARGIN_PER_STREAM_S = 2
_REMOVE_TIMEOUT_S = 10


@dataclass
class StepLog:
    step: Step
    logs: list[StreamLog]
    start_utc_s: float
    """Start of the evaluated interval, on this machine's clock."""
    end_utc_s: float = 0
    scored_updates: dict[str, list[TrackUpdate]] = field(default_factory=dict)
    """By stream name, the updates that are sampled for accuracy scoring."""


@dataclass
class LoadTestRecord:
    start_utc_s: float
    logs: dict[str, StreamLog] = field(default_factory=dict)
    steps: list[StepLog] = field(default_factory=list)
    samples: list[ClusterSample] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    cpu_cores: float = 0
    partial_reason: str = ""


class LoadGenerator:
    def __init__(self, client: Client, clip: Clip, plan: Plan, probes: Sequence[Probe] = ()) -> None:
        self._client, self._clip, self._plan, self._probes = client, clip, plan, probes
        self._prefix = f"loadtest-{secrets.token_hex(3)}"
        self._active_logs: list[StreamLog] = []
        self._background_tasks: list[Future[None]] = []
        self._done = Event()
        self.record = LoadTestRecord(time.time())

    def run(
        self, upload_id: str, stop: Event, on_step: Callable[[Step], None] = lambda step: None
    ) -> LoadTestRecord:
        """Always removes its streams. After a failure, the result contains the earlier measurements."""
        self.record.start_utc_s, cpu_s = time.time(), time.process_time()
        watch = self._client.watch(kinds=(TrackUpdate, StreamStatus))
        with ThreadPoolExecutor(2) as executor, closing(watch):
            self._background_tasks = [
                executor.submit(self._consume_messages, watch),
                executor.submit(self._run_sampling_loop),
            ]
            try:
                for step in self._plan.steps:
                    on_step(step)
                    self._run_step(step, upload_id, stop)
                self._sleep_checked(_TAIL_S, stop)
            except _StoppedError:
                self.record.partial_reason = "the test was stopped"
            except MastheadError as error:
                if not self.record.steps:
                    raise
                self.record.partial_reason = str(error)
            finally:
                self._done.set()
                self.record.cpu_cores = (time.process_time() - cpu_s) / (
                    time.time() - self.record.start_utc_s
                )
                self._scale_down(0)
            self._wait_for_stream_ends(
                _STOPPED_DRAIN_TIMEOUT_S if self.record.partial_reason else _DRAIN_TIMEOUT_S
            )
        return self.record

    def _run_step(self, step: Step, upload_id: str, stop: Event) -> None:
        if step.streams < len(self._active_logs):
            self._sleep_checked(_TAIL_S, stop)
            self._scale_down(step.streams)
        self._scale_up(step.streams, upload_id, stop)
        self._sleep_checked(self._plan.settle_s, stop)
        step_log = StepLog(step, list(self._active_logs), time.time())
        self.record.steps.append(step_log)
        scored_logs = step_log.logs[:: -(-step.streams // _SCORED_STREAM_COUNT)] if self._clip.truth else []
        for log in scored_logs:
            log.retained_updates = step_log.scored_updates[log.name] = []
        try:
            self._sleep_checked(
                min(self._plan.duration_s, 2 * self._clip.loop_period_s + 1, _MAX_SCORED_S), stop
            )
            for log in scored_logs:
                log.retained_updates = None
            self._sleep_checked(step_log.start_utc_s + self._plan.duration_s - time.time(), stop)
        finally:
            step_log.end_utc_s = time.time()

    def _scale_up(self, stream_count: int, upload_id: str, stop: Event) -> None:
        max_stream_count = max(step.streams for step in self._plan.steps)
        loop_s = self._plan.total_duration_s + _LOOP_MARGIN_S + _LOOP_MARGIN_PER_STREAM_S * max_stream_count
        failed = Event()

        def add_stream(log: StreamLog) -> None:
            if not (stop.is_set() or failed.is_set()):
                self.record.logs[log.name] = log
                self._active_logs.append(log)  # Before the call, which can fail after taking effect.
                try:
                    fps = self._clip.info.frame_rate
                    self._client.add_stream(log.name, upload_id=upload_id, paced=True, loop_s=loop_s, fps=fps)
                except ClusterError:
                    failed.set()
                    raise

        first_number = len(self.record.logs) + 1
        logs = [
            StreamLog(f"{self._prefix}-{first_number + index}")
            for index in range(stream_count - len(self._active_logs))
        ]
        with ThreadPoolExecutor(_MAX_CONCURRENT_CALLS) as executor:
            list(executor.map(add_stream, logs))

    def _scale_down(self, stream_count: int) -> None:
        errors: list[ClusterError] = []

        def remove_stream(log: StreamLog) -> None:
            if not errors:
                try:
                    self._client.remove_stream(log.name, timeout_s=_REMOVE_TIMEOUT_S)
                except ClusterError as error:
                    if error.code is not StatusCode.NOT_FOUND:
                        errors.append(error)

        removed_logs, self._active_logs = self._active_logs[stream_count:], self._active_logs[:stream_count]
        with ThreadPoolExecutor(_MAX_CONCURRENT_CALLS) as executor:
            list(executor.map(remove_stream, removed_logs))
        if errors:
            self._add_warning(
                f"Streams called {self._prefix}-* may still be running, and will end automatically "
                f"a few minutes after the test's planned end. {errors[0]}"
            )

    def _sleep_checked(self, duration_s: float, stop: Event) -> None:
        deadline_s = time.monotonic() + duration_s
        while not stop.is_set():  # `stop.wait` would hold a lock that a signal handler on this thread needs.
            for future in self._background_tasks:
                if future.done():
                    future.result()
            for log in self._active_logs:
                if log.end is not None:
                    raise MastheadError(f"{log.name}: ended before the test did. {log.end.detail}")
            if (remaining_s := deadline_s - time.monotonic()) <= 0:
                return
            time.sleep(min(remaining_s, 0.1))
        raise _StoppedError

    def _wait_for_stream_ends(self, timeout_s: float) -> None:
        deadline_s, consumer_task = time.monotonic() + timeout_s, self._background_tasks[0]
        while any(log.end is None for log in self.record.logs.values()):
            if time.monotonic() > deadline_s or consumer_task.done():
                return
            time.sleep(0.1)

    def _consume_messages(self, watch: Watch) -> None:
        for message in watch:
            assert isinstance(message, TrackUpdate | StreamStatus)
            name = message.stream if isinstance(message, StreamStatus) else message.header.stream
            if log := self.record.logs.get(name):
                log.add(message, time.time())
                if not self.record.versions and isinstance(message, TrackUpdate):
                    self.record.versions = dict(sorted(message.header.versions.items()))

    def _run_sampling_loop(self) -> None:
        while not self._done.wait(max(1, self._plan.total_duration_s / _MAX_SAMPLE_COUNT)):
            statuses, waiting = [log.status for log in self._active_logs], Counter[str]()
            for status in statuses:
                waiting.update(dict(status.waiting_segments))
            sample = ClusterSample(
                time_s=time.time() - self.record.start_utc_s,
                streams=len(statuses),
                waiting_segments=waiting,
                frame_store_megabytes=sum(status.held_bytes for status in statuses) / 1e6,
            )
            for probe in self._probes:
                try:
                    probe(sample)
                except MastheadError as error:
                    self._add_warning(f"Some samples are missing. {error}")
            self.record.samples.append(sample)

    def _add_warning(self, text: str) -> None:
        if text not in self.record.warnings:
            self.record.warnings.append(text)


class _StoppedError(Exception):
    pass
