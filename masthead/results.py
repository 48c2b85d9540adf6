"""The result types of the Python API: plain values instead of protobuf messages."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from masthead.outputs.labels import LabelScheme
from masthead.positions import Position, geolocate_results
from masthead_shared.geometry.boxes import to_tuple
from masthead_shared.tracks.enum_names import EVENT_KINDS, EVIDENCE
from masthead_shared.tracks.state import TrackState
from masthead_shared.v1 import geometry_pb2
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.tracks_pb2 import TrackEvent, TrackPoint


class NotAnalysedWarning(UserWarning):
    """Part of a source was not analyzed, so the absence of tracks in that part is not evidence."""


class Box(NamedTuple):
    """In source pixels, from the top left corner."""

    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Point:
    frame: int
    time_s: float
    box: Box
    evidence: str
    """detected, motion, stillness or predicted."""


@dataclass(frozen=True)
class Track:
    """An update of one track. Each later update has the same `id`."""

    id: str
    number: int
    event: str
    """start, update, lost or end."""
    label: str
    score: float
    latest: Point
    """The newest point. For a lost or ended track, the last observed point."""
    points: tuple[Point, ...]
    """All points since this track was last yielded, oldest first."""
    position: Position | None = None
    """The last known geographic position. None without sufficient telemetry."""

    @property
    def box(self) -> Box:
        return self.latest.box

    @classmethod
    def from_event(cls, event: TrackEvent, state: TrackState) -> Self:
        """`event` must already have been applied to `state`."""
        assert state.latest_point is not None  # A track's first event always has points.
        latest, points = _to_point(state.latest_point), tuple(map(_to_point, event.points))
        kind, position = EVENT_KINDS[event.kind], Position.from_message(event.position)
        return cls(event.track_id, event.number, kind, event.label, event.score, latest, points, position)


@dataclass(frozen=True)
class Anomaly:
    box: Box
    peak: tuple[float, float]
    score: float
    position: Position | None = None


@dataclass(frozen=True)
class Detection:
    box: Box
    label: str
    score: float
    position: Position | None = None


@dataclass(frozen=True)
class Still:
    path: Path
    anomalies: tuple[Anomaly, ...]
    """In descending order of score."""
    detections: tuple[Detection, ...]

    @classmethod
    def from_segment(cls, path: Path, segment: Segment, person_labels: Iterable[str] = ()) -> Self:
        header, label_scheme = segment.header, LabelScheme(person_labels)
        regions = zip(segment.regions, geolocate_results(header, segment.regions, label_scheme), strict=True)
        detections = zip(
            segment.detections, geolocate_results(header, segment.detections, label_scheme), strict=True
        )
        return cls(
            path,
            tuple(
                Anomaly(_to_box(item.box), (item.peak.x, item.peak.y), item.score, position)
                for item, position in regions
            ),
            tuple(
                Detection(_to_box(item.box), item.label, item.score, position)
                for item, position in detections
            ),
        )


def _to_box(box: geometry_pb2.Box) -> Box:
    return Box(*to_tuple(box))


def _to_point(point: TrackPoint) -> Point:
    return Point(point.frame, point.time_s, _to_box(point.box), EVIDENCE[point.evidence])
