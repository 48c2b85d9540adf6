"""Searches current and archived alerts by time, area and class."""

from collections.abc import Iterable
from heapq import nlargest
from operator import attrgetter

from masthead_gateway.schemas import AlertQuery, AlertSchema, PositionSchema, to_position_schema
from masthead_gateway.state.archive import TrackRecord
from masthead_gateway.timestamps import to_epoch_s
from masthead_gateway.verdicts.decisions import to_alert_schemas


def list_alert_schemas(record: TrackRecord) -> list[AlertSchema]:
    event, position_time_s = record.last_known.update.events[0], to_epoch_s(record.last_known.position_time)
    position = to_position_schema(event.position, position_time_s) if event.HasField("position") else None
    return to_alert_schemas(record.alerts, record.verdicts, last_position=position)


def search_alerts(records: Iterable[TrackRecord], query: AlertQuery) -> list[AlertSchema]:
    """Return the latest `query.limit` matching alerts, newest first."""
    alerts = (alert for record in records for alert in list_alert_schemas(record))
    return nlargest(query.limit, (alert for alert in alerts if _matches(alert, query)), attrgetter("time"))


def _matches(alert: AlertSchema, query: AlertQuery) -> bool:
    if (query.since and alert.time < query.since) or (query.until and alert.time >= query.until):
        return False
    if query.label and query.label != (alert.operator_label or alert.label):
        return False
    bounds, positions = query.get_bounds(), filter(None, [alert.position, alert.last_position])
    return bounds is None or any(_is_inside(position, *bounds) for position in positions)


def _is_inside(position: PositionSchema, west: float, south: float, east: float, north: float) -> bool:
    span_deg = east - west if west <= east else east - west + 360
    return south <= position.latitude <= north and (position.longitude - west) % 360 <= span_deg
