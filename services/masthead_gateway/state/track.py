"""The state of one track, with its alerts."""

from collections import deque
from collections.abc import Mapping

from masthead_gateway.schemas import LonLat, PositionSchema, TrackSchema, TrackStatus, to_position_schema
from masthead_gateway.state.archive import TrackRecord
from masthead_gateway.state.run import RunState
from masthead_gateway.timestamps import to_datetime, to_epoch_s, to_wall_time_s
from masthead_gateway.verdicts.decisions import (
    RESOLVED_DECISIONS,
    get_decision,
    is_person,
    select_primary_alert,
)
from masthead_shared.tracks.enum_names import EVIDENCE, LOSS_CAUSES
from masthead_shared.tracks.state import TrackState
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_LOST, Alert
from masthead_shared.v1.console_pb2 import LastKnown, Verdict
from masthead_shared.v1.position_pb2 import POSITION_BASIS_RAY
from masthead_shared.v1.tracks_pb2 import LOSS_CAUSE_NOT_LOOKING, LOSS_CAUSE_VANISHED, TrackEvent, TrackUpdate

MAX_TRAIL_POINTS, TRAIL_INTERVAL_S = 30, 2.0
UPDATE_TIMEOUT_S = 5.0
"""Stream time without an event after which a track is reported as lost."""
END_TIMEOUT_S = 300.0
"""Wall-clock time without an event after which a track ends. A failed stream sends no end event."""


class MonitoredTrack:
    def __init__(self, run: RunState, verdicts: Mapping[str, Verdict]) -> None:
        """`verdicts` is keyed by alert id, and the caller keeps it current."""
        self.run, self._verdicts = run, verdicts
        self.alerts: dict[str, Alert] = {}
        self.state, self.update, self.event = TrackState(), TrackUpdate(), TrackEvent()
        self.last_message_s = 0.0
        self.published_last_position: PositionSchema | None = None
        """The `last_position` that the track's alerts were last published with."""
        self._position_time_s = 0.0
        self._trail: deque[LonLat] = deque(maxlen=MAX_TRAIL_POINTS)
        self._trail_time_s = float("-inf")

    def apply_event(self, event: TrackEvent, update: TrackUpdate) -> None:
        """Events can arrive in any order, because there is no ordering across topics and the journal."""
        position = event.position
        if position.basis == POSITION_BASIS_RAY and position.time_s >= self._trail_time_s + TRAIL_INTERVAL_S:
            self._trail.append((round(position.longitude, 6), round(position.latitude, 6)))
            self._trail_time_s = position.time_s
        if update.header.sequence < self.update.header.sequence:
            return
        self.update, self.event, self.last_message_s = update, event, to_epoch_s(update.publish_time)
        previous_position = self.state.position
        self.state.apply_event(event)
        if self.state.position != previous_position:
            self._position_time_s = to_wall_time_s(update, position.time_s)

    def apply_alert(self, alert: Alert) -> None:
        self.alerts[alert.id] = alert
        if self.state.track_id and alert.header.sequence <= self.update.header.sequence:
            return
        event = TrackEvent(
            track_id=alert.track_id,
            number=alert.track_number,
            label=alert.label,
            score=self.state.score,
            position=alert.position if alert.HasField("position") else None,
        )
        if alert.reason == ALERT_REASON_PERSON_LOST:
            event.loss_cause = LOSS_CAUSE_VANISHED
        self.apply_event(event, TrackUpdate(header=alert.header, publish_time=alert.publish_time))

    def get_primary_alert(self) -> Alert | None:
        return select_primary_alert(self.alerts.values(), self._verdicts)

    @property
    def is_person(self) -> bool:
        return any(is_person(alert, self._verdicts.get(alert.id)) for alert in self.alerts.values())

    def get_status(self, now_s: float) -> TrackStatus:
        run_status = self.run.get_status(now_s)
        has_timed_out = now_s - self.last_message_s > END_TIMEOUT_S
        if self.state.is_ended or run_status == "ended" or has_timed_out:
            return "ended"
        is_stale = self.run.time_s - self.update.header.time_s > UPDATE_TIMEOUT_S
        return "lost" if self.state.loss_cause or run_status != "looking" or is_stale else "tracked"

    def apply_last_known(self, saved: LastKnown) -> None:
        event = saved.update.events[0]
        self.apply_event(event, saved.update)
        if event.position == self.state.position:
            self._position_time_s = to_epoch_s(saved.position_time)

    def to_last_known(self) -> LastKnown:
        """Return the journal record from which a restarted gateway restores this track."""
        update = TrackUpdate(header=self.update.header, publish_time=self.update.publish_time)
        event = update.events.add()
        event.CopyFrom(self.event)
        event.ClearField("picture_jpeg")
        del event.points[:-1]
        if self.state.position is not None:
            event.position.CopyFrom(self.state.position)
        saved = LastKnown(update=update)
        saved.position_time.FromDatetime(to_datetime(self._position_time_s))
        return saved

    def to_record(self) -> TrackRecord:
        verdicts = {key: self._verdicts[key] for key in self.alerts if key in self._verdicts}
        return TrackRecord(list(self.alerts.values()), verdicts, self.to_last_known())

    def to_position_schema(self) -> PositionSchema | None:
        position = self.state.position
        return to_position_schema(position, self._position_time_s) if position else None

    def to_schema(self, now_s: float, drift_m_s: float) -> TrackSchema | None:
        """Return None for an ended track, or for a person who is resolved and no longer tracked."""
        status, state, header = self.get_status(now_s), self.state, self.update.header
        primary_alert, position, is_person_track = self.get_primary_alert(), state.position, self.is_person
        verdict = self._verdicts.get(primary_alert.id) if primary_alert else None
        decision = get_decision(verdict) if primary_alert else None
        if status != "tracked" and (decision in RESOLVED_DECISIONS if is_person_track else status == "ended"):
            return None
        # Telemetry can fail while the object is still tracked in the frame.
        is_current = status == "tracked" and position and header.time_s - position.time_s <= UPDATE_TIMEOUT_S
        loss_cause = LOSS_CAUSES[state.loss_cause or LOSS_CAUSE_NOT_LOOKING]
        return TrackSchema(
            id=state.track_id,
            flight_id=self.run.id,
            stream=self.run.stream,
            number=state.number,
            label=verdict.label if verdict and verdict.label else state.label,
            score=round(state.score, 2),
            person=is_person_track,
            state=status,
            loss_cause=None if status == "tracked" else loss_cause,
            evidence=EVIDENCE[self.event.points[-1].evidence] if self.event.points else None,
            decision=decision,
            replay=header.replay,
            simulated=header.simulated,
            position=self.to_position_schema(),
            drift_m_s=0 if is_current else drift_m_s,
            trail=list(self._trail) if primary_alert else [],
        )
