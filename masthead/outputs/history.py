"""The per-track statistics that the output files need, in memory that does not grow with track length."""

from collections import Counter
from dataclasses import dataclass, field

from masthead.outputs.clock import Clock
from masthead.outputs.labels import Priority, get_priority
from masthead.outputs.observations import Fix, Observation
from masthead.positions import Position
from masthead_shared.geometry.boxes import BoxTuple, to_tuple
from masthead_shared.tracks.enum_names import EVIDENCE, EVIDENCE_KINDS, LOSS_CAUSES
from masthead_shared.tracks.state import TrackState, Transition
from masthead_shared.v1.tracks_pb2 import (
    EVIDENCE_PREDICTED,
    TRACK_EVENT_KIND_END,
    TRACK_EVENT_KIND_LOST,
    TrackEvent,
)

MAX_SPANS = 48
MAX_PATH_POINTS = 256
MIN_GAP_S = 0.5
"""A shorter interval without observations does not split a track's span on the timeline."""


@dataclass
class TrackHistory(TrackState):
    has_person_label: bool = False
    person_alert_reasons: set[str] = field(default_factory=set)
    thumbnail_jpeg: bytes = b""
    evidence_counts: Counter[str] = field(default_factory=Counter)
    spans_s: list[list[float]] = field(default_factory=list)
    """The start and end of each interval in which the object was observed."""
    first_frame: int = 0
    last_frame: int = 0
    first_box: BoxTuple = (0, 0, 0, 0)
    last_box: BoxTuple = (0, 0, 0, 0)
    reacquisition_count: int = 0
    ending: str = "open"
    """The loss cause, or `open` while the object is tracked."""
    rounded_position: Position | None = None
    """`position` at the precision of the output files."""
    path: list[Fix] = field(default_factory=list)
    """Fixes about `path_step_s` apart. The last is the latest position."""
    path_step_s: float = 1
    next_path_time_s: float = 0

    @property
    def priority(self) -> Priority:
        """A track that raised a person alert keeps person priority even if its label changes."""
        is_person = self.has_person_label or bool(self.person_alert_reasons)
        return get_priority(self.label, is_person=is_person, is_watched=self.is_watched)

    @property
    def is_missing_person(self) -> bool:
        """Whether the track raised a `person_lost` alert and has not been observed since."""
        return "person_lost" in self.person_alert_reasons and self.ending == "vanished"

    @property
    def first_seen_s(self) -> float:
        return self.spans_s[0][0] if self.spans_s else 0

    @property
    def last_seen_s(self) -> float:
        return self.spans_s[-1][1] if self.spans_s else 0

    @property
    def evidence_fractions(self) -> dict[str, float]:
        total = max(self.evidence_counts.total(), 1)
        return {kind: self.evidence_counts[kind] / total for kind in EVIDENCE_KINDS}

    def apply_event(self, event: TrackEvent) -> list[Transition]:
        follows_loss, last_point = self.is_lost, None
        transitions = super().apply_event(event)
        self.thumbnail_jpeg = event.picture_jpeg or self.thumbnail_jpeg
        if (position := Position.from_message(event.position)) and position != self.rounded_position:
            self.rounded_position = position
            if position.basis == "ray":
                self._extend_path(position)
        for point in event.points:
            self.evidence_counts[EVIDENCE[point.evidence]] += 1
            if point.evidence != EVIDENCE_PREDICTED:
                if not self.spans_s:
                    self.first_box = to_tuple(point.box)
                self._extend_spans(point.frame, point.time_s, follows_loss)
                follows_loss, last_point = False, point
        if last_point is not None:
            self.last_box = to_tuple(last_point.box)
        if "found" in transitions:
            self.reacquisition_count += 1
            self.ending = "open"
        # `vanished` is kept when the camera later turns away or the run ends.
        if event.kind in (TRACK_EVENT_KIND_LOST, TRACK_EVENT_KIND_END) and self.ending != "vanished":
            self.ending = LOSS_CAUSES[event.loss_cause]
        return transitions

    def to_observation(self, source: str, clock: Clock, source_duration_s: float) -> Observation:
        return Observation(
            source=source,
            number=self.number,
            label=self.label,
            score=self.score,
            priority=self.priority,
            box=self.last_box,
            position=self.rounded_position,
            clock=clock,
            track_id=self.track_id,
            first_seen_s=self.first_seen_s,
            last_seen_s=self.last_seen_s,
            source_duration_s=source_duration_s,
            path=self.path,
            ending=self.ending,
            is_missing_person=self.is_missing_person,
            thumbnail_jpeg=self.thumbnail_jpeg,
            anchor=f"track-{self.number}",
        )

    def _extend_path(self, position: Position) -> None:
        if len(self.path) > 1 and position.time_s < self.next_path_time_s:
            self.path.pop()
        else:
            self.next_path_time_s = position.time_s + self.path_step_s
        self.path.append(Fix.from_position(position))
        if len(self.path) > MAX_PATH_POINTS:
            self.path, self.path_step_s = self.path[::2], 2 * self.path_step_s

    def _extend_spans(self, frame: int, time_s: float, follows_loss: bool) -> None:
        spans = self.spans_s
        if not spans:
            self.first_frame = frame
            spans.append([time_s, time_s])
        elif (follows_loss or frame > self.last_frame + 1) and time_s - spans[-1][1] > MIN_GAP_S:
            spans.append([time_s, time_s])
            if len(spans) > MAX_SPANS:
                closest = min(range(1, len(spans)), key=lambda index: spans[index][0] - spans[index - 1][1])
                spans[closest - 1][1] = spans.pop(closest)[1]
        else:
            spans[-1][1] = time_s
        self.last_frame = frame
