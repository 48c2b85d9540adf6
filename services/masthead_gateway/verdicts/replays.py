"""Recognizes the alerts of a recording that is played again, so that their verdicts carry over."""

from collections.abc import Hashable

from masthead_gateway.state.store import GatewayState
from masthead_gateway.verdicts.decisions import get_decision, select_primary_alert
from masthead_shared.geolocation.coverage import COORDINATE_DECIMALS
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.console_pb2 import DECISION_ACKNOWLEDGED, JournalEntry, Verdict


class ReplayMatcher:
    """Matches by content, never by stream name. An earlier alert that is not raised again is retained."""

    def __init__(self, state: GatewayState) -> None:
        """Index the recordings' alerts that `state` holds now."""
        self._state = state
        alerts = (alert for record in state.list_records() for alert in record.alerts)
        self._earlier_alerts = {_build_key(alert): alert for alert in alerts if alert.header.replay}

    def find_earlier_alert(self, alert: Alert) -> Alert | None:
        earlier = self._earlier_alerts.get(_build_key(alert)) if alert.header.replay else None
        return earlier if earlier and earlier.id != alert.id and self._state.get_alert(earlier.id) else None

    def list_replacement_entries(self, alert: Alert) -> list[JournalEntry]:
        """Return the entries that replace an earlier copy of `alert` with it, or none if it is new."""
        earlier = self.find_earlier_alert(alert)
        if earlier is None or (record := self._state.get_record(earlier)) is None:
            return []
        entry = JournalEntry(format_version=FORMAT_VERSION, alert=alert)
        primary_alert = select_primary_alert(record.alerts, record.verdicts) or earlier
        if verdict := record.verdicts.get(earlier.id):
            entry.verdict.CopyFrom(verdict)
            entry.verdict.alert.CopyFrom(alert)
        elif (answer := record.verdicts.get(primary_alert.id)) and get_decision(answer) != "new":
            # The operator answered this object's more urgent alert, which the replay has yet to raise.
            entry.verdict.CopyFrom(
                Verdict(
                    alert=alert, decision=DECISION_ACKNOWLEDGED, operator=answer.operator, time=answer.time
                )
            )
        return [entry, JournalEntry(format_version=FORMAT_VERSION, withdrawn_alert_id=earlier.id)]


def _build_key(alert: Alert) -> Hashable:
    """Values are rounded as in `events.jsonl`, from which a reviewed alert is read."""
    box, position = alert.point.box, alert.position
    return (
        alert.reason,
        alert.text,
        alert.point.frame,
        *(round(value, 2) for value in (box.x, box.y, box.width, box.height)),
        *(round(value, COORDINATE_DECIMALS) for value in (position.latitude, position.longitude)),
    )
