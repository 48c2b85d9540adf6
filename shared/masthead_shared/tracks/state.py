"""The `TrackEvent` reducer: folds the events of one track into its current state."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from masthead_shared.v1.position_pb2 import Position
from masthead_shared.v1.tracks_pb2 import (
    EVIDENCE_PREDICTED,
    LOSS_CAUSE_UNSPECIFIED,
    TRACK_EVENT_KIND_END,
    TRACK_EVENT_KIND_LOST,
    LossCause,
    TrackEvent,
    TrackPoint,
)

type Transition = Literal["start", "found", "label", "lost", "end"]
"""A change of a track's state. The values are the event names in `events.jsonl`."""


def find_observed_point(points: Iterable[TrackPoint]) -> TrackPoint | None:
    """Return the first of `points` that was observed in a frame rather than predicted."""
    for point in points:
        if point.evidence != EVIDENCE_PREDICTED:
            return point
    return None


@dataclass
class TrackState:
    """The current state of one track. Its size is constant: it references messages and copies none."""

    track_id: str = ""
    number: int = 0
    label: str = ""
    score: float = 0.0
    is_watched: bool = False
    is_lost: bool = False
    """True from a LOST or END event until the next observed point."""
    is_ended: bool = False
    loss_cause: LossCause.ValueType = LOSS_CAUSE_UNSPECIFIED
    """From the latest event; unspecified while the object is tracked."""
    latest_point: TrackPoint | None = None
    """The newest point, possibly predicted. For a lost or ended track, the last observed point."""
    last_observed_point: TrackPoint | None = None
    position: Position | None = None
    """The last known geographic position. An event without a position does not clear it."""

    def apply_event(self, event: TrackEvent) -> list[Transition]:
        """Apply `event` and return its transitions in order. The caller drops duplicate and stale events.

        "start" is returned for the first event applied, whatever its kind, because a consumer can subscribe
        in the middle of a run.
        """
        kind, label, points = event.kind, event.label, event.points
        transitions: list[Transition] = [] if self.number else ["start"]
        if points:
            self.latest_point = points[-1]
            if observed_point := find_observed_point(reversed(points)):
                self.last_observed_point = observed_point
                if self.is_lost:
                    self.is_lost = False
                    transitions.append("found")
        if event.HasField("last_seen"):
            self.latest_point = self.last_observed_point = event.last_seen
        if event.HasField("position"):
            self.position = event.position
        if self.number and label != self.label:
            transitions.append("label")

        self.is_ended = kind == TRACK_EVENT_KIND_END
        if self.is_ended or (kind == TRACK_EVENT_KIND_LOST and not self.is_lost):
            self.is_lost = True
            transitions.append("end" if self.is_ended else "lost")
        self.track_id, self.number, self.label = event.track_id, event.number, label
        self.score, self.is_watched, self.loss_cause = event.score, event.watched, event.loss_cause
        return transitions
