"""Stores every track and alert of a run: active tracks in memory, everything else on disk."""

from collections import Counter
from collections.abc import Iterator

from masthead.outputs.history import TrackHistory
from masthead.outputs.labels import LabelScheme, Priority
from masthead.outputs.ranked_store import RankedStore
from masthead.outputs.summary import RunSummary
from masthead_shared.tracks.enum_names import ALERT_REASONS, PERSON_REASONS
from masthead_shared.tracks.state import Transition
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_IN_WATER, ALERT_REASON_PERSON_LOST, Alert
from masthead_shared.v1.tracks_pb2 import TrackEvent

PERSON_ALERT_RANK = 1e6
"""Added to the rank of a person alert, so that `report_max_objects` never excludes it."""


class TrackStore:
    def __init__(self, label_scheme: LabelScheme) -> None:
        self._label_scheme = label_scheme
        self._active_tracks: dict[str, TrackHistory] = {}
        self._tracks = RankedStore[TrackHistory]()
        self._alerts = RankedStore[bytes]()
        self._alert_count = 0

    def add_event(self, event: TrackEvent) -> list[Transition]:
        history = self._active_tracks.get(event.track_id) or self._add_track(event.track_id)
        transitions = history.apply_event(event)
        history.has_person_label = self._label_scheme.is_person(history.label)
        if history.is_ended:
            self._store_track(self._active_tracks.pop(event.track_id))
        return transitions

    def add_alert(self, alert: Alert) -> bool:
        """Return False if `alert` is a duplicate."""
        if self._alerts.get(alert.id) is not None:
            return False
        if alert.reason == ALERT_REASON_PERSON_IN_WATER:
            self._label_scheme.add_person_label(alert.label)  # A cluster's person labels are not known here.
        rank = alert.rank
        if alert.reason in PERSON_REASONS:
            rank += PERSON_ALERT_RANK
            self._record_person_alert(alert)
        self._alerts.put(alert.id, alert.SerializeToString(), rank=rank, number=self._alert_count)
        self._alert_count += 1
        return True

    def flush_active_tracks(self) -> None:
        """The methods below read only from disk, so call this first."""
        for history in self._active_tracks.values():
            self._store_track(history)

    def iterate_tracks(self) -> Iterator[TrackHistory]:
        return self._tracks.iterate_by_number()

    def iterate_top_tracks(self, limit: int) -> Iterator[TrackHistory]:
        return self._tracks.iterate_by_rank(limit, required_rank=Priority.PERSON)

    def iterate_top_alerts(self, limit: int) -> Iterator[Alert]:
        return map(Alert.FromString, self._alerts.iterate_by_rank(limit, required_rank=PERSON_ALERT_RANK))

    def update_summary(self, summary: RunSummary) -> None:
        label_counts: Counter[str] = Counter()
        summary.people = summary.people_lost_in_view = summary.tracks_with_position = 0
        for history in self.iterate_tracks():
            label_counts[history.label] += 1
            summary.people += history.priority == Priority.PERSON
            summary.people_lost_in_view += history.is_missing_person
            summary.tracks_with_position += history.rounded_position is not None
        summary.labels = self._label_scheme.sort_counts(label_counts)
        summary.tracks, summary.alerts = label_counts.total(), self._alert_count

    def close(self) -> None:
        self._tracks.close()
        self._alerts.close()

    def _add_track(self, track_id: str) -> TrackHistory:
        return self._active_tracks.setdefault(track_id, TrackHistory())

    def _record_person_alert(self, alert: Alert) -> None:
        """Alerts and tracks are separate topics, so `alert` may precede its track or follow its end."""
        track_id = alert.track_id
        history = self._active_tracks.get(track_id) or self._tracks.get(track_id) or self._add_track(track_id)
        history.person_alert_reasons.add(ALERT_REASONS[alert.reason])
        if (
            history.number
            and alert.reason == ALERT_REASON_PERSON_LOST
            and history.last_frame <= alert.point.frame
        ):
            history.ending = "vanished"  # No event says so if the person vanished while out of the frame.
        self._store_track(history)

    def _store_track(self, history: TrackHistory) -> None:
        if history.number:  # The number is 0 while only alerts have been received for the track.
            self._tracks.put(history.track_id, history, rank=history.priority, number=history.number)
