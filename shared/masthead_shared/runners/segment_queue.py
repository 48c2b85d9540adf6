"""Queues the segments that a replica has fetched, and schedules and sheds them."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from masthead_shared.stage import convert_to_gap
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED, Header
from masthead_shared.v1.segment_pb2 import Segment

_MAX_SEGMENTS_PER_RUN = 50
_MAX_KEYFRAME_INTERVAL_S = 1.05
_REQUIRED_KEYFRAME_FACTOR = 3
"""Multiplies the shed threshold of a keyframe whose loss would exceed `_MAX_KEYFRAME_INTERVAL_S`."""


def is_live(header: Header) -> bool:
    return header.paced or not header.replay


@dataclass
class SegmentRecord:
    partition: int
    offset: int
    segment: Segment
    is_oversized: bool = False


class SegmentQueue:
    def __init__(self) -> None:
        self._runs: dict[str, deque[SegmentRecord]] = {}
        """Ordered from the least to the most recently scheduled run."""
        self._keyframe_time_s: dict[str, float] = {}
        """Stream time of each run's most recently scheduled keyframe."""

    def __len__(self) -> int:
        return sum(map(len, self._runs.values()))

    def add(self, record: SegmentRecord) -> None:
        self._runs.setdefault(record.segment.header.run_id, deque()).append(record)

    def get_min_offsets(self) -> dict[int, int]:
        """Return the lowest queued offset by partition. Runs are reordered, so commits must stop there."""
        offsets: dict[int, int] = {}
        for first, *_ in self._runs.values():
            offsets[first.partition] = min(first.offset, offsets.get(first.partition, first.offset))
        return offsets

    def take_batch(self, max_runs: int, *, is_live_expected: bool = False) -> list[SegmentRecord]:
        """Dequeue one keyframe, and the gaps before it, from each scheduled run.

        Live runs have priority. While one is queued or `is_live_expected`, recordings get only one slot.
        """
        live_run_ids = [run_id for run_id, queue in self._runs.items() if is_live(queue[0].segment.header)]
        recording_run_ids = [run_id for run_id in self._runs if run_id not in live_run_ids]
        slot_count = 1 if live_run_ids or is_live_expected else max_runs
        batch = []
        for run_id in live_run_ids[:max_runs] + recording_run_ids[:slot_count]:
            queue = self._runs.pop(run_id)
            for _ in range(min(len(queue), _MAX_SEGMENTS_PER_RUN)):
                batch.append(queue.popleft())
                if batch[-1].segment.frames or batch[-1].segment.HasField("end"):
                    break
            last = batch[-1].segment
            if last.HasField("end"):
                self._keyframe_time_s.pop(run_id, None)
            elif last.frames:
                self._keyframe_time_s[run_id] = last.header.time_s
            if queue:
                self._runs[run_id] = queue
        return batch

    def shed_segments(self, max_age_s: float, checkpoints: Mapping[str, Checkpoint]) -> int:
        """Convert live segments that are `max_age_s` older than the newest to gaps. Return the frame count.

        Both times come from ingest's clock, so the machines' clocks need not be synchronized.
        """
        frame_count = 0
        for run_id, queue in self._runs.items():
            if len(queue) < 2 or not is_live(queue[0].segment.header):
                continue
            state = checkpoints.get(run_id, Checkpoint()).state
            segments = [each.segment for each in queue if each.segment.header.sequence >= state.next_sequence]
            keyframes = [segment for segment in segments if segment.frames]
            next_times_s = iter([segment.header.time_s for segment in keyframes[1:]])
            newest_s = max(map(_get_ingest_time_s, keyframes), default=0)
            since_s, keyframe_time_s = state.time_s, self._keyframe_time_s.get(run_id, state.time_s)
            for segment in segments:
                if segment.frames:
                    is_required = next(next_times_s, math.inf) - keyframe_time_s > _MAX_KEYFRAME_INTERVAL_S
                    if newest_s - _get_ingest_time_s(segment) >= max_age_s * (
                        _REQUIRED_KEYFRAME_FACTOR if is_required else 1
                    ):
                        frame_count += len(segment.frames)
                        convert_to_gap(segment, GAP_CAUSE_SHED, "a stage is overloaded", since_s)
                    else:
                        keyframe_time_s = segment.header.time_s
                since_s = segment.header.time_s
        return frame_count


def _get_ingest_time_s(segment: Segment) -> float:
    return segment.header.ingest_time.ToMilliseconds() / 1000
