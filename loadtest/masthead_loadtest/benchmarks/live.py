"""Time to publish a live stream's outage, and time to resume after it, with MediaMTX."""

import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from masthead.pipeline import Pipeline
from masthead.settings import Settings
from masthead_ingest.sources.factory import open_source
from masthead_loadtest.benchmarks.metrics import Metric
from masthead_loadtest.local_cluster.media_server import MediaServer, SimulatedCamera
from masthead_loadtest.local_cluster.programs import fetch_mediamtx
from masthead_loadtest.polling import wait_until
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.runners.threads import use_one_thread_per_library
from masthead_shared.v1.header_pb2 import GAP_CAUSE_OUTAGE
from masthead_shared.v1.tracks_pb2 import TrackUpdate

_FPS = 30
_OUTAGE_DURATION_S, _SETTLE_S, _TIMEOUT_S = 2.0, 1.5, 30.0


@dataclass(frozen=True)
class OutageResult:
    published_s: float
    """From the signal to the server until the caller of the pipeline has an update with the outage."""
    resumed_s: float
    """From the server's restoration until an update has frames. It includes the camera's reconnection."""


def benchmark_outages(trial_count: int = 3) -> Iterator[Metric]:
    """A live 720p30 stream with one intra frame per second, and a server outage of 2 s (worst of three)"""
    for scheme in "rtsp", "rtmp":
        for failure_mode, measured in measure_outages(scheme, trial_count).items():
            name = f"{scheme.upper()} server {failure_mode}"
            yield Metric(
                f"{name}: outage published", f"{max(trial.published_s for trial in measured):.2f} s", "3 s"
            )
            yield Metric(f"{name}: analysis resumed", f"{max(trial.resumed_s for trial in measured):.2f} s")


def measure_outages(scheme: str, trial_count: int) -> dict[str, list[OutageResult]]:
    use_one_thread_per_library()
    flight = Flight(Scenario(seed=102, width=1280, height=720, fps=_FPS, duration_s=1, camera="hover"))
    frames = [flight.picture(index) for index in range(len(flight))]
    frames += reversed(frames)
    with ExitStack() as stack:
        server = MediaServer(fetch_mediamtx(), Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(server.stop, signal.SIGKILL)
        server.launch()
        camera = SimulatedCamera(
            server.get_url("rtsp"), lambda index: frames[index % len(frames)], _FPS, _FPS
        )
        stack.callback(camera.close)
        pipeline = Pipeline(Settings())
        source = open_source(server.get_url(scheme), pipeline.settings.ingest)
        messages = stack.enter_context(closing(pipeline.track_source(source)))
        updates = (message for message in messages if isinstance(message, TrackUpdate))
        failure_modes: dict[str, tuple[Callable[[], None], Callable[[], None]]] = {
            "killed": (partial(server.stop, signal.SIGKILL), server.launch),
            "frozen": (
                partial(server.send_signal, signal.SIGSTOP),
                partial(server.send_signal, signal.SIGCONT),
            ),
        }
        _read_until(updates, _has_frames)
        return {
            name: [_measure_outage(updates, *steps) for _ in range(trial_count)]
            for name, steps in failure_modes.items()
        }


def _measure_outage(
    updates: Iterator[TrackUpdate], inject_failure: Callable[[], None], restore_server: Callable[[], None]
) -> OutageResult:
    settled_s = time.monotonic() + _SETTLE_S
    _read_until(updates, lambda update: time.monotonic() > settled_s and _has_frames(update))
    failed_s = time.monotonic()
    inject_failure()
    published_s = _read_until(updates, lambda update: update.gap.cause == GAP_CAUSE_OUTAGE) - failed_s
    time.sleep(max(failed_s + _OUTAGE_DURATION_S - time.monotonic(), 0))
    restore_server()
    restored_s = time.monotonic()
    return OutageResult(published_s, _read_until(updates, _has_frames) - restored_s)


def _has_frames(update: TrackUpdate) -> bool:
    """If only intermediate frames were shed, the update's keyframe is later than the end of its gap."""
    return not update.HasField("gap") or update.header.time_s > update.gap.end_s


def _read_until(updates: Iterator[TrackUpdate], condition: Callable[[TrackUpdate], bool]) -> float:
    """Return the monotonic time at which an update ingested after this call satisfies `condition`."""
    start_ms = time.time() * 1000
    new_updates = (update for update in updates if update.header.ingest_time.ToMilliseconds() >= start_ms)
    wait_until(lambda: condition(next(new_updates)), _TIMEOUT_S, interval_s=0)
    return time.monotonic()
