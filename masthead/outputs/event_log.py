"""`events.jsonl`: the events of a run, one JSON object per line."""

import json

from masthead.outputs.directory import FORMAT_VERSION, ResultDirectory, encode_text
from masthead.outputs.summary import RunSummary
from masthead.positions import Position, to_json_fields
from masthead_shared.geometry.boxes import to_tuple
from masthead_shared.tracks.enum_names import ALERT_REASONS, GAP_CAUSES, LOSS_CAUSES
from masthead_shared.tracks.state import Transition, find_observed_point
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.header_pb2 import Gap
from masthead_shared.v1.tracks_pb2 import TrackEvent, TrackPoint

EVENTS_FILE = "events.jsonl"


class EventLog:
    def __init__(self, directory: ResultDirectory, source: str) -> None:
        self._file = directory.create_file(EVENTS_FILE)
        self._write_line("run_start", 0, format_version=FORMAT_VERSION, source=source)

    def write_transition(self, transition: Transition, event: TrackEvent, time_s: float) -> None:
        fields: dict[str, object] = {"track": event.number, "label": event.label}
        if transition in ("start", "found") and (point := find_observed_point(event.points)):
            fields["seen"] = _serialize_point(point)
        if transition in ("lost", "end"):
            fields["cause"] = LOSS_CAUSES[event.loss_cause]
            if event.HasField("last_seen"):
                fields["seen"] = _serialize_point(event.last_seen)
        fields |= to_json_fields(Position.from_message(event.position))
        self._write_line(transition, time_s, **fields, track_id=event.track_id)

    def write_alert(self, alert: Alert) -> None:
        self._write_line(
            "alert",
            alert.header.time_s,
            track=alert.track_number,
            label=alert.label,
            reason=ALERT_REASONS[alert.reason],
            text=alert.text,
            rank=round(alert.rank, 3),
            seen=_serialize_point(alert.point),
            **to_json_fields(Position.from_message(alert.position)),
            track_id=alert.track_id,
            alert_id=alert.id,
        )

    def write_gap(self, gap: Gap, time_s: float) -> None:
        interval = {"start_s": round(gap.start_s, 3), "end_s": round(gap.end_s, 3), "frames": gap.frames}
        self._write_line("gap", time_s, **interval, cause=GAP_CAUSES[gap.cause], detail=gap.detail)

    def write_end(self, summary: RunSummary) -> None:
        result = {"partial": summary.partial, "partial_reason": summary.partial_reason}
        self._write_line("run_end", summary.duration_s, frames=summary.frames, **result)

    def close(self) -> None:
        self._file.close()

    def _write_line(self, event: str, time_s: float, **fields: object) -> None:
        self._file.write(
            encode_text(json.dumps({"event": event, "time_s": round(time_s, 3), **fields}) + "\n")
        )
        self._file.flush()


def _serialize_point(point: TrackPoint) -> dict[str, object]:
    box = [round(value, 2) for value in to_tuple(point.box)]
    return {"frame": point.frame, "time_s": round(point.time_s, 3), "box": box}
