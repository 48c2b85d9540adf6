"""Replays simulated keyframes to the encoder and the detector, with identical input on any runtime."""

import time
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from masthead.settings import Settings
from masthead.stages import SEARCH_STAGES, build_stage
from masthead_detector.settings import DetectorSettings
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.arrays import Pixels
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry import boxes
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.stage import Stage, apply_segments
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.segment_pb2 import FrameRef, Segment
from masthead_shared.v1.state_pb2 import StageState

KEYFRAME_RATE_HZ = 5
HIGH_CONFIDENCE_SCORE = 0.3
"""Lower scores are too close to the detector's threshold to be expected from both runtimes."""
_FIRST_SEED = 200
_NETWORKS = ("encoder", "detector")


class Tolerance(NamedTuple):
    iou: float
    score: float
    reconstruction_error: float
    min_match_fraction: float
    """Minimum fraction of the high-confidence detections that must have a match."""


class Agreement(NamedTuple):
    detection_count: int
    """High-confidence detections of both runtimes."""
    matched_count: int
    reconstruction_error: float

    def is_within(self, tolerance: Tolerance) -> bool:
        has_enough_matches = 0 < tolerance.min_match_fraction * self.detection_count <= self.matched_count
        return has_enough_matches and self.reconstruction_error < tolerance.reconstruction_error


@dataclass
class ReplayResult:
    encoded: list[Segment] = field(default_factory=list)
    detected: list[Segment] = field(default_factory=list)
    elapsed_s: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_NETWORKS, 0.0))
    timed_keyframe_count: int = 0

    def compute_agreement(self, other: ReplayResult, tolerance: Tolerance) -> Agreement:
        match_counts = Counter[bool]()
        for first, second in zip(self.detected, other.detected, strict=True):
            match_counts.update(_match_detections(first, second, tolerance))
            match_counts.update(_match_detections(second, first, tolerance))
        errors = [
            np.concatenate([segment.encodings.reconstruction_error for segment in side.encoded])
            for side in (self, other)
        ]
        return Agreement(
            match_counts.total(), match_counts[True], float(np.abs(errors[0] - errors[1]).max(initial=0))
        )


class KeyframeRecording:
    """Records each stage's input and state from a CPU run, so that differences do not accumulate."""

    def __init__(
        self, scenario: Scenario, stream_count: int, keyframe_count: int, model: Path | None = None
    ) -> None:
        """Generates `keyframe_count` + 1 keyframes per stream, since the first, a full sweep, is untimed."""
        self._detector_settings = DetectorSettings(model=model)
        self._store = MemoryFrameStore()
        self._inputs: list[tuple[str, list[Segment], dict[str, StageState]]] = []
        stages = [self._build_stage(name, RuntimeSettings(device="cpu")) for name in SEARCH_STAGES]
        states: dict[str, dict[str, StageState]] = {name: {} for name in SEARCH_STAGES}
        timing = {"fps": KEYFRAME_RATE_HZ, "duration_s": (keyframe_count + 1) / KEYFRAME_RATE_HZ}
        flights = [
            Flight(scenario.model_copy(update={"seed": _FIRST_SEED + stream_index, **timing}))
            for stream_index in range(stream_count)
        ]
        for index in range(keyframe_count + 1):
            segments = [
                self._create_segment(str(stream_index), flight, index)
                for stream_index, flight in enumerate(flights)
            ]
            for stage in stages:
                if stage.name in _NETWORKS:
                    self._inputs.append((stage.name, deepcopy(segments), deepcopy(states[stage.name])))
                apply_segments(stage, segments, states[stage.name], self._store)

    def replay(self, runtime: RuntimeSettings, pass_count: int = 1) -> ReplayResult:
        """Return the result of the last pass. The first includes the GPU's warm-up for each input shape."""
        stages = {name: self._build_stage(name, runtime) for name in _NETWORKS}
        for _ in range(pass_count):
            replay = ReplayResult()
            for name, segments, states in deepcopy(self._inputs):
                start_s = time.perf_counter()
                apply_segments(stages[name], segments, states, self._store)
                if segments[0].header.sequence:
                    replay.elapsed_s[name] += time.perf_counter() - start_s
                    replay.timed_keyframe_count += len(segments) * (name == "detector")
                (replay.detected if name == "detector" else replay.encoded).extend(segments)
        return replay

    def get_last_frames(self) -> list[Pixels]:
        _, segments, _ = self._inputs[-1]
        frames = self._store.get([segment.frames[0].key for segment in segments])
        return [frame.rgb for frame in frames if frame]

    def _build_stage(self, name: str, runtime: RuntimeSettings) -> Stage:
        return build_stage(name, Settings(runtime=runtime, detector=self._detector_settings))

    def _create_segment(self, run_id: str, flight: Flight, index: int) -> Segment:
        key, frame = f"{run_id}/{index}", FrameBuffer.from_rgb(flight.picture(index))
        self._store.put({key: frame})
        header = Header(run_id=run_id, sequence=index, time_s=index / KEYFRAME_RATE_HZ)
        header.width, header.height = frame.width, frame.height
        return Segment(header=header, frames=[FrameRef(key=key, index=index, time_s=header.time_s)])


def _match_detections(result: Segment, reference: Segment, tolerance: Tolerance) -> list[bool]:
    """Return, for each high-confidence detection in `result`, whether `reference` has a match."""
    overlaps = boxes.compute_iou(
        *(boxes.to_array(detection.box for detection in side.detections) for side in (result, reference))
    )
    return [
        any(
            overlap >= tolerance.iou
            and other.label == detection.label
            and abs(other.score - detection.score) <= tolerance.score
            for other, overlap in zip(reference.detections, row, strict=True)
        )
        for detection, row in zip(result.detections, overlaps, strict=True)
        if detection.score >= HIGH_CONFIDENCE_SCORE
    ]
