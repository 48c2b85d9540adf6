"""Exports verdicts as a CSV table."""

from collections.abc import Iterable

from masthead_gateway.schemas import AlertSchema, VerdictSchema
from masthead_gateway.state.archive import TrackRecord
from masthead_gateway.state.history import list_alert_schemas
from masthead_gateway.verdicts.decisions import is_person, list_history
from masthead_shared.security.spreadsheet import escape_csv_cell

COLUMNS = (
    "decision,person,operator,decision_time,stream,track,label,reason,text,time_s,"
    "latitude,longitude,error_radius_m,replay,simulated,alert_id,operator_label,latest"
)


def export_verdict_table(records: Iterable[TrackRecord]) -> str:
    """Return one row for each verdict, including replaced ones. An alert's rows are in order of time."""
    rows = [COLUMNS]
    for record in filter(lambda record: record.verdicts, records):
        for alert, schema in zip(record.alerts, list_alert_schemas(record), strict=True):
            history = list_history(record.verdicts.get(alert.id))
            for verdict, verdict_schema in zip(history, schema.verdicts, strict=True):
                rows.append(_format_row(schema, verdict_schema, is_person=is_person(alert, verdict)))
    return "\n".join(rows) + "\n"


def _format_row(alert: AlertSchema, verdict: VerdictSchema, *, is_person: bool) -> str:
    position = alert.position
    cells = [
        verdict.decision,
        int(is_person),
        escape_csv_cell(verdict.operator),
        verdict.time.isoformat(timespec="seconds"),
        escape_csv_cell(alert.stream),
        alert.track_number,
        escape_csv_cell(alert.label),
        alert.reason,
        escape_csv_cell(alert.text),
        alert.time_s,
        *((position.latitude, position.longitude, position.error_radius_m) if position else ("", "", "")),
        int(alert.replay),
        int(alert.simulated),
        escape_csv_cell(alert.id),
        escape_csv_cell(verdict.label or ""),
        int(verdict is alert.verdicts[-1]),
    ]
    return ",".join(map(str, cells))
