"""The stage contract, and the function through which every runner applies a stage."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import MutableMapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

import numpy as np

from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import FrameStore
from masthead_shared.settings import Section
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.header_pb2 import (
    GAP_CAUSE_DAMAGED,
    GAP_CAUSE_LOST,
    GAP_CAUSE_OUTAGE,
    Gap,
    GapCause,
    Header,
)
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import StageState
from masthead_shared.v1.tracks_pb2 import TrackUpdate

FORMAT_VERSION = 1
"""Version of the header and stage state formats."""

EARLIER_FRAME_COUNT = 5
"""Number of frames before a segment that the frame store retains for it."""

Output = Segment | TrackUpdate | Alert
"""The message type determines the topic. A segment goes to the next stage."""


class FrameRequirement(Enum):
    """The frames that are fetched for a stage before it runs."""

    NONE = auto()
    KEYFRAME = auto()
    ALL_FRAMES = auto()


@dataclass
class Job:
    """A segment and its run's state. The stage mutates both."""

    segment: Segment
    state: StageState
    """Its `time_s` and `next_sequence` still refer to the previous segment."""
    store: FrameStore
    """For frames that the stage fetches on demand."""
    frames: list[FrameBuffer] = field(default_factory=list)
    """The prefetched frames, keyframe last. Empty for a segment without frames."""

    @property
    def keyframe(self) -> FrameBuffer:
        return self.frames[-1]

    @property
    def is_searchable(self) -> bool:
        """Whether the anomaly search and the detector process this segment."""
        return bool(self.segment.frames) and not self.segment.detections_supplied

    def create_rng(self) -> np.random.Generator:
        """The seed excludes the run id, so that every run of a recording produces the same tracks."""
        return np.random.default_rng(self.segment.header.sequence)


class Stage(Protocol):
    """Independent of brokers, files and the wall clock. All mutable state is in `Job.state`."""

    name: str
    version: str
    frame_requirement: FrameRequirement

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        """`jobs` has at most one job per run. A job's result must not depend on the other jobs."""


def compute_version(settings: Section, model_digest: str = "") -> str:
    return hashlib.sha256((settings.model_dump_json() + model_digest).encode()).hexdigest()[:8]


def apply_segments(
    stage: Stage, segments: Sequence[Segment], states: MutableMapping[str, StageState], store: FrameStore
) -> list[Output]:
    """Apply `segments` of any runs, in order within each run, and update `states`, keyed by run id.

    Duplicate segments and segments from an older epoch are skipped.
    """
    batches: defaultdict[int, list[Segment]] = defaultdict(list)
    segment_counts: Counter[str] = Counter()
    for segment in segments:
        batches[segment_counts[segment.header.run_id]].append(segment)
        segment_counts[segment.header.run_id] += 1

    outputs: list[Output] = []
    for batch in batches.values():
        jobs = []
        for segment in batch:
            state = states.setdefault(segment.header.run_id, StageState(format_version=FORMAT_VERSION))
            if is_unapplied(segment.header, state):
                segment.header.versions[stage.name] = stage.version
                frames = _fetch_frames(segment, stage.frame_requirement, store, state.time_s)
                jobs.append(Job(segment, state, store, frames))
        if jobs:
            outputs += stage.process(jobs)
        for job in jobs:
            header = job.segment.header
            job.state.epoch, job.state.next_sequence = header.epoch, header.sequence + 1
            job.state.time_s = header.time_s
    return outputs


def is_unapplied(header: Header, state: StageState) -> bool:
    return header.sequence >= state.next_sequence and header.epoch >= state.epoch


def compact_states(states: MutableMapping[str, StageState]) -> None:
    """Replace each state with a copy, because a protobuf arena is freed only with its message."""
    for run_id, state in states.items():
        states[run_id] = deepcopy(state)


def is_source_gap(gap: Gap) -> bool:
    """Whether the source delivers no usable frames. Such a gap ends the `looking` state at once."""
    return gap.cause in (GAP_CAUSE_OUTAGE, GAP_CAUSE_DAMAGED)


def convert_to_gap(segment: Segment, cause: GapCause.ValueType, detail: str, since_s: float) -> None:
    """Replace the segment's frames and results with a gap that starts at `since_s`. The header is kept."""
    if not segment.HasField("gap"):
        segment.gap.start_s = since_s
    segment.gap.cause, segment.gap.detail = cause, detail
    segment.gap.end_s = segment.header.time_s
    segment.gap.frames += len(segment.frames)
    for descriptor, _ in segment.ListFields():
        if descriptor.name not in ("header", "gap", "end"):
            segment.ClearField(descriptor.name)  # type: ignore[arg-type]


def _fetch_frames(
    segment: Segment, requirement: FrameRequirement, store: FrameStore, since_s: float
) -> list[FrameBuffer]:
    if requirement is FrameRequirement.NONE or not segment.frames:
        return []
    references = segment.frames if requirement is FrameRequirement.ALL_FRAMES else segment.frames[-1:]
    frames = [frame for frame in store.get([reference.key for reference in references]) if frame]
    if len(frames) < len(references):
        convert_to_gap(segment, GAP_CAUSE_LOST, "the frames are missing from the frame store", since_s)
        return []
    return frames
