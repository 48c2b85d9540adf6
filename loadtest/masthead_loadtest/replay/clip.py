"""The video that every load test stream replays."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from masthead_evaluation.motchallenge import GroundTruth
from masthead_evaluation.sequences import read_sequence
from masthead_ingest.frame import SourceInfo
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import open_source
from masthead_ingest.sources.replay import compute_loop_period_s
from masthead_loadtest.simulator.flight import CameraTelemetry, Flight, TargetPosition, Truth
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import is_url
from masthead_shared.v1.header_pb2 import End, Gap

SIMULATED_DURATION_S = 12
_TIME_TOLERANCE_S = 1e-4


@dataclass(frozen=True)
class Clip:
    path: Path
    info: SourceInfo
    times_s: list[float]
    """The stream time of each frame."""
    truth: GroundTruth | None

    @property
    def loop_period_s(self) -> float:
        return compute_loop_period_s(self.times_s[-1], self.info.frame_rate)

    def count_frames_until(self, time_s: float) -> int:
        """Return the number of frames that a camera would have delivered by `time_s`."""
        iteration_count, remainder_s = divmod(time_s + _TIME_TOLERANCE_S, self.loop_period_s)
        return int(iteration_count) * len(self.times_s) + bisect_right(self.times_s, remainder_s)


def read_clip(source: str | Path, truth: Path | None, settings: IngestSettings) -> Clip:
    """List the frames without decoding them. Without `truth`, any ground truth beside the clip is used."""
    if is_url(source):
        raise MastheadError("A load test replays a recording, not a URL. Pass a video file.")
    path, recording = Path(source), open_source(source, settings)
    *items, end = recording.read(skip_before_s=math.inf)
    if isinstance(end, End) and end.partial:
        raise MastheadError(f"{path}: cannot be looped, as {end.detail}. Use a complete video.")
    directory = path if path.is_dir() else path.parent
    labeled = read_sequence(truth or directory) if truth or (directory / "gt" / "gt.txt").is_file() else None
    if labeled and not truth and labeled.source_path != path:
        labeled = None
    times_s = [item.time_s for item in items if not isinstance(item, Gap | End)]
    return Clip(path, recording.info, times_s, labeled.truth if labeled else None)


def simulate_clip(scenario: Scenario, directory: Path, on_frame: Callable[[], object] = lambda: None) -> Path:
    """Write a clip with one intra frame per second, the recommended setting for a live camera."""
    return write_flight(_PalindromicFlight(scenario), directory, intra_interval_s=1, on_frame=on_frame)


class _PalindromicFlight(Flight):
    """The second half is the first in reverse, so that looping causes no discontinuity that ends tracks."""

    def picture(self, index: int) -> Pixels:
        return super().picture(self._mirror_index(index))

    def truth(self, index: int) -> list[Truth]:
        return super().truth(self._mirror_index(index))

    def positions(self, index: int) -> list[TargetPosition]:
        return super().positions(self._mirror_index(index))

    def telemetry(self, index: int) -> CameraTelemetry:
        return replace(super().telemetry(self._mirror_index(index)), time_s=index / self.scenario.fps)

    def _mirror_index(self, index: int) -> int:
        return min(index, len(self) - index)
