"""Creates verdicts and applies them to alerts."""

from collections.abc import Collection, Mapping
from typing import cast

from masthead_gateway.schemas import (
    AlertSchema,
    Decision,
    PositionSchema,
    VerdictRequest,
    VerdictSchema,
    to_box_schema,
    to_position_schema,
)
from masthead_gateway.timestamps import to_datetime, to_epoch_s, to_wall_time_s
from masthead_shared.geometry.boxes import Box
from masthead_shared.tracks.enum_names import ALERT_REASONS, PERSON_REASONS, EnumNames
from masthead_shared.v1 import console_pb2
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_ZONE_ENTERED, Alert
from masthead_shared.v1.console_pb2 import Verdict

RESOLVED_DECISIONS: frozenset[Decision] = frozenset({"dismissed", "closed"})
OPERATOR_PERSON_RANK = 3.0
"""The rank of an object that an operator classified as a person: the fuser's lowest person rank."""
MAX_EARLIER_VERDICT_COUNT = 100
_DECISION_NAMES = EnumNames(console_pb2.Decision.DESCRIPTOR)


def create_verdict(
    alert: Alert, request: VerdictRequest, operator: str, person_labels: Collection[str] = ()
) -> Verdict:
    name = "unspecified" if request.decision == "new" else request.decision
    decision = console_pb2.Decision.Value(f"DECISION_{name.upper()}")
    verdict = Verdict(alert=alert, decision=decision, operator=operator)
    if request.decision != "dismissed":
        verdict.person, verdict.label = request.person or request.label in person_labels, request.label or ""
    verdict.time.GetCurrentTime()
    return verdict


def append_verdict(previous: Verdict | None, verdict: Verdict) -> Verdict:
    """Return `verdict` with `previous` and its history among its earlier verdicts. It is idempotent."""
    if previous is None:
        return verdict
    history = {get_verdict_id(item): item for item in [*list_history(previous), *verdict.earlier_verdicts]}
    history.pop(get_verdict_id(verdict), None)
    merged = Verdict()
    merged.CopyFrom(verdict)
    del merged.earlier_verdicts[:]
    merged.earlier_verdicts.extend(list(history.values())[-MAX_EARLIER_VERDICT_COUNT:])
    for earlier in merged.earlier_verdicts:
        earlier.ClearField("alert")
        earlier.ClearField("earlier_verdicts")
    # Cleared fields stay in a message's arena until it is copied.
    return Verdict.FromString(merged.SerializeToString())


def list_history(verdict: Verdict | None) -> list[Verdict]:
    """Return all verdicts on an alert, oldest first."""
    return [*verdict.earlier_verdicts, verdict] if verdict else []


def get_verdict_id(verdict: Verdict | None) -> str:
    return f"{verdict.time.seconds}.{verdict.time.nanos:09}" if verdict else ""


def get_decision(verdict: Verdict | None) -> Decision:
    name = _DECISION_NAMES[verdict.decision if verdict else 0]
    return "new" if name == "unspecified" else cast(Decision, name)


def find_assessment(verdict: Verdict | None) -> Verdict | None:
    """Return the verdict that states what the object is. Closing an alert does not change it."""
    return next((item for item in reversed(list_history(verdict)) if get_decision(item) != "closed"), None)


def is_person(alert: Alert, verdict: Verdict | None) -> bool:
    """A class that an operator assigned overrides the alert's reason."""
    if verdict and (verdict.person or verdict.label):
        return verdict.person
    return alert.reason in PERSON_REASONS


def select_primary_alert(alerts: Collection[Alert], verdicts: Mapping[str, Verdict]) -> Alert | None:
    """Return the alert that represents a track. Its verdict is the track's verdict."""

    def get_urgency(alert: Alert) -> tuple[bool, bool, int, int]:
        is_person_alert = is_person(alert, verdicts.get(alert.id))
        # A repeated loss must replace the earlier, answered one, whatever the fractions of their ranks.
        return (
            is_person_alert,
            alert.reason != ALERT_REASON_ZONE_ENTERED,
            int(alert.rank),
            alert.header.sequence,
        )

    return max(alerts, key=get_urgency, default=None)


def compute_frame_box(alert: Alert) -> Box:
    """Return the object's box in the alert's keyframe. `alert.point` can be from an earlier frame."""
    box = Box.from_message(alert.point.box)
    if not alert.picture_window.width:
        return box
    return Box(Box.from_message(alert.picture_window).center, box.size)


def to_alert_schemas(
    alerts: Collection[Alert],
    verdicts: Mapping[str, Verdict],
    *,
    lowered_priority: float | None = None,
    last_position: PositionSchema | None = None,
) -> list[AlertSchema]:
    """Convert one track's `alerts`. `lowered_priority` is set if it is similar to a dismissed object."""
    primary_alert = select_primary_alert(alerts, verdicts)
    return [
        to_alert_schema(
            alert,
            verdicts.get(alert.id),
            superseded=alert is not primary_alert and alert.reason != ALERT_REASON_ZONE_ENTERED,
            lowered_priority=lowered_priority if alert is primary_alert else None,
            last_position=last_position,
        )
        for alert in alerts
    ]


def to_alert_schema(
    alert: Alert,
    verdict: Verdict | None,
    *,
    superseded: bool = False,
    lowered_priority: float | None = None,
    last_position: PositionSchema | None = None,
) -> AlertSchema:
    person, position, header = is_person(alert, verdict), alert.position, alert.header
    priority = (
        max(alert.rank, OPERATOR_PERSON_RANK) if person else min(alert.rank, OPERATOR_PERSON_RANK - 0.01)
    )
    return AlertSchema(
        id=alert.id,
        flight_id=header.run_id,
        stream=header.stream,
        track_id=alert.track_id,
        track_number=alert.track_number,
        label=alert.label,
        operator_label=verdict.label or None if verdict else None,
        reason=ALERT_REASONS[alert.reason],
        text=alert.text,
        person=person,
        priority=round(priority if lowered_priority is None else lowered_priority, 3),
        look_alike=lowered_priority is not None,
        superseded=superseded,
        time=to_datetime(to_epoch_s(alert.publish_time)),
        time_s=round(alert.point.time_s, 2),
        replay=header.replay,
        simulated=header.simulated,
        still=header.still,
        position=to_position_schema(position, to_wall_time_s(alert, position.time_s))
        if alert.HasField("position")
        else None,
        last_position=last_position,
        has_picture=bool(alert.picture_jpeg),
        sequence=header.sequence,
        box=to_box_schema(compute_frame_box(alert).to_message()),
        decision=get_decision(verdict),
        operator=verdict.operator if verdict else None,
        decision_time=to_datetime(to_epoch_s(verdict.time)) if verdict else None,
        verdict_id=get_verdict_id(verdict),
        verdicts=[_to_verdict_schema(item) for item in list_history(verdict)],
    )


def _to_verdict_schema(verdict: Verdict) -> VerdictSchema:
    return VerdictSchema(
        decision=get_decision(verdict),
        person=verdict.person,
        label=verdict.label or None,
        operator=verdict.operator,
        time=to_datetime(to_epoch_s(verdict.time)),
    )
