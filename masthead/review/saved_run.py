"""Reads the directory that `masthead run` wrote for one source."""

import csv
import json
from collections.abc import Collection, Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from masthead.outputs.directory import FORMAT_VERSION
from masthead.outputs.event_log import EVENTS_FILE
from masthead.outputs.summary import SUMMARY_FILE, RunSummary
from masthead.outputs.tables import TRACKS_FILE
from masthead.review.results import SavedResults, parse_position
from masthead.settings import Settings
from masthead_ingest.sources.factory import open_source
from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.geometry.boxes import to_message
from masthead_shared.v1.alerts_pb2 import Alert, AlertReason
from masthead_shared.v1.header_pb2 import End, Gap, Header
from masthead_shared.v1.tracks_pb2 import (
    TRACK_EVENT_KIND_END,
    Evidence,
    LossCause,
    TrackEvent,
    TrackPoint,
    TrackUpdate,
)

_FIRST_SEQUENCE = 2**32
"""Saved results have no sequence numbers. A frame's is its index plus this, above any of the original run."""
_FINAL_SEQUENCE = 2**33
_SKIP_MARGIN_S = 0.01


def read_summary(directory: Path) -> RunSummary:
    path = directory / SUMMARY_FILE
    try:
        summary = RunSummary.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise MastheadError(f"{path}: is not a summary of `masthead run`. Run it again.") from error
    if summary.format_version != FORMAT_VERSION:
        raise MastheadError(
            f"{path}: has format_version {summary.format_version}; expected {FORMAT_VERSION}. "
            "Use the Masthead version that wrote it."
        )
    return summary


def read_saved_run(directory: Path, settings: Settings, source_path: Path | None = None) -> SavedResults:
    """`source_path` replaces the location of the video that the summary records."""
    summary = read_summary(directory)
    reader = _RunReader(summary, (directory / SUMMARY_FILE).stat().st_mtime)
    path = directory / EVENTS_FILE
    try:
        # A killed run's last line can be incomplete.
        for line in path.read_text(encoding="utf-8-sig").split("\n")[:-1]:
            reader.add_event(json.loads(line))
        path = directory / TRACKS_FILE
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                reader.add_row(row)
    except (OSError, LookupError, TypeError, ValueError, AttributeError, csv.Error) as error:
        raise MastheadError(f"{path}: is not valid output of `masthead run`. Run it again.") from error
    results = reader.finish()
    candidates = [source_path] if source_path else _list_source_candidates(directory, summary)
    if video_path := next((candidate for candidate in candidates if candidate.exists()), None):
        results.read_images = partial(_read_frames, video_path, summary, settings, results.frames)
    else:
        results.warning = f"{source_path or summary.source}: not found. Specify the video with --source."
    return results


def _list_source_candidates(directory: Path, summary: RunSummary) -> list[Path]:
    """A relative source is relative to the run's working directory, which is often an ancestor."""
    return (
        [base / summary.source for base in (Path(), *directory.absolute().parents)] if summary.replay else []
    )


def _read_frames(
    path: Path,
    summary: RunSummary,
    settings: Settings,
    frames: dict[int, TrackUpdate],
    sequences: Collection[int],
) -> Generator[tuple[int, Pixels]]:
    source, remaining = open_source(str(path), settings.ingest), set(sequences)
    if (source.info.width, source.info.height) != (summary.width, summary.height):
        raise MastheadError(
            f"{path}: is {source.info.width}x{source.info.height}, but the run's video was "
            f"{summary.width}x{summary.height}. Specify that video with --source."
        )
    start_s = min(frames[sequence].header.time_s for sequence in remaining) - _SKIP_MARGIN_S
    with closing(source.read(max(start_s, 0))) as items:
        for item in items:
            if not isinstance(item, Gap | End) and (sequence := _FIRST_SEQUENCE + item.index) in remaining:
                remaining.remove(sequence)
                yield sequence, item.to_buffer().rgb
                if not remaining:
                    return


class _RunReader:
    """Takes all lines of `events.jsonl`, and then all rows of `tracks.csv`."""

    def __init__(self, summary: RunSummary, end_epoch_s: float) -> None:
        self._summary, self._end_epoch_s = summary, end_epoch_s
        self._results = SavedResults(summary.run_id)
        self._final_events: dict[int, TrackEvent] = {}
        self._ended_numbers: set[int] = set()

    def add_event(self, fields: dict[str, Any]) -> None:
        if "track" not in fields:
            return
        number, position = fields["track"], parse_position(fields.get("position"))
        self._final_events[number] = TrackEvent(
            kind=TRACK_EVENT_KIND_END,
            track_id=fields["track_id"],
            number=number,
            label=fields["label"],
            loss_cause=LossCause.Value(f"LOSS_CAUSE_{fields.get('cause', 'not_looking').upper()}"),
            position=position,
        )
        if fields["event"] == "end":
            self._ended_numbers.add(number)
        if fields["event"] == "alert":
            seen = fields["seen"]
            frame = self._create_update(_FIRST_SEQUENCE + seen["frame"], seen["time_s"])
            self._results.frames[frame.header.sequence] = frame
            alert = Alert(
                id=fields["alert_id"],
                header=frame.header,
                publish_time=frame.publish_time,
                reason=AlertReason.Value(f"ALERT_REASON_{fields['reason'].upper()}"),
                text=fields["text"],
                rank=fields["rank"],
                track_id=fields["track_id"],
                track_number=number,
                label=fields["label"],
                point=TrackPoint(frame=seen["frame"], time_s=seen["time_s"], box=to_message(seen["box"])),
                position=position,
            )
            self._results.alerts.append(alert)

    def add_row(self, row: dict[str, str]) -> None:
        frame = self._results.frames.get(_FIRST_SEQUENCE + int(row["frame"]))
        final_event = self._final_events.get(int(row["track"]))
        # A killed run has no end events, so its last known positions are those of its last rows.
        if final_event is None or (frame is None and final_event.number in self._ended_numbers):
            return
        position = None
        if row["latitude"]:
            fields = {name: float(row[name]) for name in ("latitude", "longitude", "error_radius_m")}
            position = parse_position(
                fields | {"basis": row["position_basis"], "time_s": float(row["position_time_s"])}
            )
        if position and position.time_s > final_event.position.time_s:
            final_event.position.CopyFrom(position)
        if frame:
            point = TrackPoint(
                frame=int(row["frame"]),
                time_s=frame.header.time_s,
                box=to_message(float(row[name]) for name in ("x", "y", "width", "height")),
                evidence=Evidence.Value(f"EVIDENCE_{row['evidence'].upper()}"),
            )
            frame.events.add(
                track_id=final_event.track_id,
                number=final_event.number,
                label=final_event.label,
                points=[point],
                position=position,
            )

    def finish(self) -> SavedResults:
        summary, updates = self._summary, self._results.final_updates
        for index, gap in enumerate(summary.gaps):
            updates.append(self._create_update(_FINAL_SEQUENCE + index, gap.end_s))
            updates[-1].gap.CopyFrom(Gap(start_s=gap.start_s, end_s=gap.end_s, detail=gap.detail))
        updates.append(self._create_update(_FINAL_SEQUENCE + len(updates), summary.duration_s))
        updates[-1].events.extend(self._final_events.values())
        updates[-1].end.CopyFrom(End(partial=summary.partial, detail=summary.partial_reason))
        return self._results

    def _create_update(self, sequence: int, time_s: float) -> TrackUpdate:
        """Wall-clock times are estimated from the time at which the summary was written."""
        summary = self._summary
        header = Header(
            stream=summary.stream,
            run_id=summary.run_id,
            sequence=sequence,
            time_s=time_s,
            replay=summary.replay,
            simulated=summary.simulated,
            width=summary.width,
            height=summary.height,
        )
        update = TrackUpdate(id=f"{summary.run_id}.{sequence}", header=header)
        update.publish_time.FromMilliseconds(round(1000 * (self._end_epoch_s - summary.duration_s + time_s)))
        return update
