"""Reorders per-track events, whose points may lie in the past, into complete frames in order."""

from collections import defaultdict
from typing import NamedTuple

from masthead.positions import Position
from masthead_shared.geometry.boxes import BoxTuple, to_tuple
from masthead_shared.tracks.enum_names import EVIDENCE
from masthead_shared.v1.tracks_pb2 import TrackEvent

MAX_POSITION_AGE_S = 0.5
"""A point whose time differs from the geolocation time by more than this gets no coordinates."""


class TrackedBox(NamedTuple):
    number: int
    track_id: str
    label: str
    """The label at the time when the point was published."""
    score: float
    time_s: float
    box: BoxTuple
    evidence: str
    position: Position | None = None


SettledFrames = dict[int, list[TrackedBox]]
"""Boxes by frame index, sorted by frame and then by track number."""


class PendingFrames:
    def __init__(self) -> None:
        self._frames: defaultdict[int, list[TrackedBox]] = defaultdict(list)

    def add_event(self, event: TrackEvent) -> None:
        number, track_id, label, score = event.number, event.track_id, event.label, event.score
        position = Position.from_message(event.position)
        for point in event.points:
            time_s, box, evidence = point.time_s, to_tuple(point.box), EVIDENCE[point.evidence]
            recent_position = (
                position if position and abs(position.time_s - time_s) <= MAX_POSITION_AGE_S else None
            )
            tracked = TrackedBox(number, track_id, label, score, time_s, box, evidence, recent_position)
            self._frames[point.frame].append(tracked)

    def pop_frames_before(self, frame: float) -> SettledFrames:
        indices = sorted(index for index in self._frames if index < frame)
        return {index: sorted(self._frames.pop(index)) for index in indices}
