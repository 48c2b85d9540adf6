"""A tracker's output in columnar form, built from rows or from the public topics' messages."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from masthead_shared.arrays import Array, Floats
from masthead_shared.errors import MastheadError
from masthead_shared.geometry.boxes import to_tuple
from masthead_shared.tracks.state import TrackState, find_observed_point
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.tracks_pb2 import TRACK_EVENT_KIND_START, TrackEvent, TrackUpdate

_MAX_MAGNITUDE = 1e15


class TrackRow(NamedTuple):
    """One track in one frame."""

    frame_index: int
    track_number: int
    x: float
    y: float
    width: float
    height: float
    evidence: int = 0
    """A value of the `Evidence` enum."""


class Publication(NamedTuple):
    """The publication of a track's start event or of an alert."""

    track_number: int
    frame_index: int
    """A frame in which the track was observed."""
    delay_s: float
    """Stream time from that frame to the publication."""
    reason: int = 0
    """An alert's value of the `AlertReason` enum."""
    label: str = ""
    """An alert's label."""


@dataclass
class TrackTable:
    """Parallel arrays with one entry per track position, and the run's metadata."""

    frames: Array
    """0-based frame indices."""
    ids: Array
    boxes: Floats
    evidence: Array
    labels: dict[int, str] = field(default_factory=dict)
    """Each track's last label."""
    starts: list[Publication] | None = None
    alerts: list[Publication] | None = None
    """None if the output format has no alerts."""
    frame_rate: float = 0
    """0 if unknown, like `analyzed_s`."""
    analyzed_s: float = 0
    partial_reason: str = ""
    simulated: bool = False


def build_track_table(rows: Iterable[TrackRow], source_name: str = "the result") -> TrackTable:
    return _to_track_table(array("d", chain.from_iterable(rows)), source_name)


class TrackCollector:
    """Accumulates one run's messages, dropping duplicates. An alert may arrive before its track."""

    def __init__(self) -> None:
        self._has_ended = False
        self._values = array("d")
        self._message_keys: set[tuple[type, str]] = set()
        self._states: defaultdict[int, TrackState] = defaultdict(TrackState)
        self._starts: list[Publication] = []
        self._alerts: list[Publication] = []
        self._last_update = TrackUpdate()
        self._run_id: str | None = None

    @property
    def position_count(self) -> int:
        return len(self._values) // len(TrackRow._fields)

    def add(self, message: TrackUpdate | Alert) -> None:
        header = message.header
        if self._run_id not in (None, header.run_id):
            raise MastheadError(
                f"The messages belong to more than one run ({self._run_id} and {header.run_id}). "
                "Score each run separately."
            )
        self._run_id = header.run_id
        if message.id and (type(message), message.id) in self._message_keys:
            return
        self._message_keys.add((type(message), message.id))
        if isinstance(message, TrackUpdate):
            self._last_update = message
            self._has_ended |= message.HasField("end")
            for event in message.events:
                self._add_event(event, header.time_s)
        else:
            frame, delay_s = message.point.frame, header.time_s - message.point.time_s
            self._alerts.append(
                Publication(message.track_number, frame, delay_s, message.reason, message.label)
            )

    def build_table(self) -> TrackTable:
        """Returns a snapshot of the messages added so far."""
        update, tracks = self._last_update, _to_track_table(self._values, "the messages")
        tracks.labels = {number: state.label for number, state in self._states.items()}
        tracks.starts, tracks.alerts = list(self._starts), list(self._alerts)
        tracks.frame_rate, tracks.simulated = update.header.frame_rate, update.header.simulated
        if tracks.frame_rate:
            tracks.analyzed_s = update.frames_analysed / tracks.frame_rate
        if update.end.partial or not self._has_ended:
            tracks.partial_reason = update.end.detail or "the run has not ended"
        return tracks

    def _add_event(self, event: TrackEvent, time_s: float) -> None:
        self._states[event.number].apply_event(event)
        for point in event.points:
            self._values.extend(TrackRow(point.frame, event.number, *to_tuple(point.box), point.evidence))
        if event.kind == TRACK_EVENT_KIND_START and (observed := find_observed_point(event.points)):
            self._starts.append(Publication(event.number, observed.frame, time_s - observed.time_s))


def check_track_rows(table: Floats, source_name: str) -> None:
    """Rejects rows that would silently corrupt the metrics. `table` starts with frame, id and box columns."""
    frames, ids = table[:, :2].T
    is_in_range = (np.abs(table[:, :6]) < _MAX_MAGNITUDE).all(axis=1)
    is_invalid = ~is_in_range | (table[:, 4:6] < 0).any(axis=1) | (frames < 0)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise MastheadError(
            f"{source_name}: id {ids[row]:g} in frame {frames[row]:g} has a negative size or a value "
            "out of range. Specify left, top, width and height in pixels."
        )
    order = np.lexsort((ids, frames))
    is_duplicate = (np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0)
    if is_duplicate.any():
        row = order[is_duplicate.argmax()]
        raise MastheadError(
            f"{source_name}: id {ids[row]:g} occurs twice in frame {frames[row]:g}. Use one id per track."
        )


def _to_track_table(values: array[float], source_name: str) -> TrackTable:
    table = np.array(values).reshape(-1, len(TrackRow._fields))
    check_track_rows(table, source_name)
    frames, ids, evidence = table[:, [0, 1, 6]].astype(np.int64).T
    return TrackTable(frames, ids, table[:, 2:6], evidence)
