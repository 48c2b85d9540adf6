"""The gateway's in-memory state. It is thread-safe, and no method performs I/O."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from threading import Lock
from typing import Any

from masthead_gateway.schemas import AreaSchema, ChangesSchema
from masthead_gateway.settings import GatewaySettings
from masthead_gateway.state.archive import TrackArchive, TrackRecord
from masthead_gateway.state.revisions import RevisionLog
from masthead_gateway.state.run import RunState
from masthead_gateway.state.track import MonitoredTrack
from masthead_gateway.state.validation import remove_invalid_fields
from masthead_gateway.timestamps import to_datetime, to_epoch_s
from masthead_gateway.verdicts.decisions import append_verdict, to_alert_schemas
from masthead_gateway.verdicts.similarity import SimilarityRanker
from masthead_shared.geolocation.coverage import to_geojson_geometry
from masthead_shared.geolocation.zones import Zone
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.console_pb2 import JournalEntry, Verdict
from masthead_shared.v1.streams_pb2 import StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

SWEEP_INTERVAL_S = 0.5
"""Interval between track updates and timeout checks. Alerts and verdicts are published immediately."""
SAVE_INTERVAL_S = 5.0
"""Interval at which a tracked person's position is saved."""
LATE_ALERT_TIMEOUT_S = 60.0
"""Retention of an ended track without alerts. Alerts arrive on another topic, so they can be late."""


class GatewayState:
    def __init__(
        self, settings: GatewaySettings, zones: Sequence[Zone] = (), clock: Callable[[], float] = time.time
    ) -> None:
        self._settings, self._clock = settings, clock
        self.catching_up = False
        self.cot_error: str | None = None
        self.webhook_error: str | None = None
        self._lock = Lock()
        self._runs: dict[str, RunState] = {}
        self._tracks: defaultdict[str, dict[str, MonitoredTrack]] = defaultdict(dict)
        """Keyed by run id, then by track id."""
        self._archive = TrackArchive(settings.history_size)
        self._alerts: dict[str, Alert] = {}
        """Includes the alerts of archived tracks, as `_verdicts` does."""
        self._verdicts: dict[str, Verdict] = {}
        self._unsaved_alerts: dict[str, Alert] = {}
        self._saved_updates: dict[str, TrackUpdate] = {}
        """The last saved update of each track, keyed by track id."""
        self._dirty_track_ids: defaultdict[str, set[str]] = defaultdict(set)
        """The tracks whose alerts or verdicts have changed, keyed by run id."""
        self._last_sweep_s = float("-inf")
        self._revisions = RevisionLog()
        for index, zone in enumerate(zones):
            area = AreaSchema(
                id=f"zone.{index}", kind="zone", name=zone.name, geometry=to_geojson_geometry(zone.area)
            )
            self._revisions.put(("areas", area.id), area)

    def apply(self, message: TrackUpdate | Alert | StreamStatus | JournalEntry) -> None:
        """Apply `message`. It is stored by reference, so the caller must not modify it afterwards."""
        message = remove_invalid_fields(message)
        with self._lock:
            match message:
                case TrackUpdate(header=header):
                    self._get_or_create_run(header.run_id, header.stream).apply_update(message, self._clock())
                    for event in message.events:
                        self._get_or_create_track(message, event.track_id).apply_event(event, message)
                case StreamStatus(run_id=run_id, stream=stream):
                    self._get_or_create_run(run_id, stream).apply_status(message, self._clock())
                case Alert() if message.id not in self._alerts:
                    self._apply_alert(message)
                    self._unsaved_alerts[message.id] = message
                case JournalEntry():
                    self._apply_entry(message)

    def get_changes(self, since: int | None = None) -> tuple[ChangesSchema, int]:
        """Return the changes after revision `since` (a full snapshot for None) and the latest revision."""
        with self._lock:
            now_s = self._refresh()
            reset = since is None or not self._revisions.has_history_since(since)
            items_by_kind: dict[str, list[Any]] = {"flights": [], "tracks": [], "alerts": [], "areas": []}
            removed = defaultdict(list)
            for kind, item in self._revisions.iterate_changes(0 if reset else since or 0):
                items_by_kind[kind].append(item)
            for kind, removed_id in () if reset else self._revisions.get_removed_keys(since or 0):
                removed[kind].append(removed_id)
            health = {
                "catching_up": self.catching_up,
                "cot_fault": self.cot_error,
                "webhook_fault": self.webhook_error,
            }
            changes = ChangesSchema.model_validate(
                {"time": to_datetime(now_s), "reset": reset, "removed": removed, **health, **items_by_kind}
            )
            return changes, self._revisions.latest_revision

    def get_alert(self, alert_id: str) -> Alert | None:
        with self._lock:
            return self._alerts.get(alert_id)

    def get_verdict(self, alert_id: str) -> Verdict | None:
        with self._lock:
            return self._verdicts.get(alert_id)

    def get_record(self, alert: Alert) -> TrackRecord | None:
        """Return the track of `alert`, whether it is current or archived."""
        with self._lock:
            track = self._tracks.get(alert.header.run_id, {}).get(alert.track_id)
            return track.to_record() if track else self._archive.get(alert.track_id)

    def list_records(self) -> list[TrackRecord]:
        """Return all current and archived tracks that have alerts."""
        with self._lock:
            tracks = (track for tracks in self._tracks.values() for track in tracks.values() if track.alerts)
            return [*self._archive.list_records(), *(track.to_record() for track in tracks)]

    def list_unsaved_entries(self) -> list[JournalEntry]:
        """Return the alerts and positions that are due to be saved. Each repeats until applied."""
        with self._lock:
            self._refresh()
            entries = [JournalEntry(alert=alert) for alert in self._unsaved_alerts.values()]
            for tracks in self._tracks.values():
                due_tracks = (track for track in tracks.values() if track.alerts and self._is_save_due(track))
                entries += [JournalEntry(last_known=track.to_last_known()) for track in due_tracks]
        for entry in entries:
            entry.format_version = FORMAT_VERSION
        return entries

    def _is_save_due(self, track: MonitoredTrack) -> bool:
        saved = self._saved_updates.get(track.state.track_id)
        if not track.is_person:
            return track.state.is_ended and (saved is None or saved.events[0].kind != track.event.kind)
        if saved is None:
            return True
        if track.update.header.sequence < saved.header.sequence:
            return False
        if track.event.kind != saved.events[0].kind:
            return True
        is_newer = track.update.header.sequence > saved.header.sequence
        return is_newer and self._clock() - to_epoch_s(saved.publish_time) > SAVE_INTERVAL_S

    def _get_or_create_run(self, run_id: str, stream: str) -> RunState:
        if run_id not in self._runs:
            ranker = SimilarityRanker(self._settings.look_alike_distance)
            self._runs[run_id] = RunState(run_id, stream, ranker)
        return self._runs[run_id]

    def _get_or_create_track(self, message: TrackUpdate | Alert, track_id: str) -> MonitoredTrack:
        header = message.header
        tracks = self._tracks[header.run_id]
        if track_id not in tracks:
            run = self._get_or_create_run(header.run_id, header.stream)
            tracks[track_id] = MonitoredTrack(run, self._verdicts)
            if record := self._archive.pop(track_id):
                tracks[track_id].apply_last_known(record.last_known)
                for alert in record.alerts:
                    self._apply_alert(alert)
        return tracks[track_id]

    def _apply_alert(self, alert: Alert) -> None:
        self._get_or_create_track(alert, alert.track_id).apply_alert(alert)
        self._alerts[alert.id] = alert
        self._dirty_track_ids[alert.header.run_id].add(alert.track_id)

    def _apply_entry(self, entry: JournalEntry) -> None:
        if entry.HasField("verdict"):
            alert = entry.verdict.alert
            self._verdicts[alert.id] = append_verdict(self._verdicts.get(alert.id), entry.verdict)
            self._apply_alert(self._alerts.get(alert.id, alert))
        elif entry.withdrawn_alert_id in self._alerts:
            self._withdraw_alert(self._alerts[entry.withdrawn_alert_id])
        elif entry.HasField("alert"):
            self._unsaved_alerts.pop(entry.alert.id, None)
            self._apply_alert(entry.alert)
        elif (update := entry.last_known.update).events:
            self._saved_updates[update.events[0].track_id] = update
            self._get_or_create_track(update, update.events[0].track_id).apply_last_known(entry.last_known)

    def _withdraw_alert(self, alert: Alert) -> None:
        track = self._get_or_create_track(alert, alert.track_id)
        del track.alerts[alert.id]
        self._delete_alert(alert.id)
        self._revisions.put(("alerts", alert.id), None)
        self._dirty_track_ids[track.run.id].add(alert.track_id)
        if not track.alerts:
            self._evict_track(track)

    def _delete_alert(self, alert_id: str) -> None:
        for mapping in self._alerts, self._verdicts, self._unsaved_alerts:
            mapping.pop(alert_id, None)

    def _refresh(self) -> float:
        now_s = self._clock()
        if not 0 <= now_s - self._last_sweep_s < SWEEP_INTERVAL_S:
            self._last_sweep_s = now_s
            self._sweep(now_s)
        while self._dirty_track_ids:
            run_id, track_ids = self._dirty_track_ids.popitem()
            if run := self._runs.get(run_id):
                self._publish_alerts(run, track_ids, now_s)
        return now_s

    def _sweep(self, now_s: float) -> None:
        oldest_s = now_s - self._settings.keep_h * 3600
        runs = list(self._runs.values())
        latest_runs = {run.stream: run for run in sorted(runs, key=attrgetter("last_message_s"))}
        for run in runs:
            tracks = self._tracks[run.id]
            for track in list(tracks.values()):
                self._sweep_track(track, now_s)
            is_recent = run.last_message_s > oldest_s
            is_listed = is_recent and (latest_runs[run.stream] is run or run.get_status(now_s) == "looking")
            self._revisions.put(("flights", run.id), run.to_schema(now_s) if is_listed else None)
            if is_recent:
                for area in run.coverage.pop_updated_areas(now_s):
                    self._revisions.put(("areas", area.id), area)
                continue
            for area_id in run.coverage.pop_published_ids():
                self._revisions.put(("areas", area_id), None)
            if not tracks:
                del self._runs[run.id], self._tracks[run.id]
        for record in self._archive.pop_excess_records():
            for alert in record.alerts:
                self._delete_alert(alert.id)

    def _sweep_track(self, track: MonitoredTrack, now_s: float) -> None:
        """An unresolved person always has a schema, so is never evicted."""
        schema = track.to_schema(now_s, self._settings.drift_m_s)
        self._revisions.put(("tracks", track.state.track_id), schema)
        if track.alerts and track.published_last_position != (None if schema else track.to_position_schema()):
            self._dirty_track_ids[track.run.id].add(track.state.track_id)
        retention_s = self._settings.keep_h * 3600 if track.alerts else LATE_ALERT_TIMEOUT_S
        # While catching up, the track's other alerts and its verdicts may be unread.
        if schema is None and not self.catching_up and self._get_last_activity_s(track) < now_s - retention_s:
            self._evict_track(track)

    def _get_last_activity_s(self, track: MonitoredTrack) -> float:
        """Verdicts count as activity, so that closing an old person track can be reverted."""
        verdicts = filter(None, map(self._verdicts.get, track.alerts))
        return max([track.last_message_s, *(to_epoch_s(verdict.time) for verdict in verdicts)])

    def _evict_track(self, track: MonitoredTrack) -> None:
        track_id = track.state.track_id
        del self._tracks[track.run.id][track_id]
        self._saved_updates.pop(track_id, None)
        self._dirty_track_ids[track.run.id].add(track_id)
        self._revisions.put(("tracks", track_id), None)
        for alert_id in track.alerts:
            self._revisions.put(("alerts", alert_id), None)
        if track.alerts:
            self._archive.add(track.to_record())

    def _publish_alerts(self, run: RunState, changed_ids: set[str], now_s: float) -> None:
        tracks = self._tracks[run.id]
        primary_alerts = {
            key: tracks[key].get_primary_alert() if key in tracks else None for key in changed_ids
        }
        reranked_ids = run.similarity_ranker.update(primary_alerts, self._verdicts)
        for track_id in sorted(filter(tracks.__contains__, changed_ids | reranked_ids)):
            track = tracks[track_id]
            track_schema = track.to_schema(now_s, self._settings.drift_m_s)
            self._revisions.put(("tracks", track_id), track_schema)
            track.published_last_position = None if track_schema else track.to_position_schema()
            for schema in to_alert_schemas(
                track.alerts.values(),
                self._verdicts,
                lowered_priority=run.similarity_ranker.lowered_priorities.get(track_id),
                last_position=track.published_last_position,
            ):
                self._revisions.put(("alerts", schema.id), schema)
