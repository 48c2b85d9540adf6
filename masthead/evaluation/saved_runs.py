"""Reads the output directory that `masthead run` wrote."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from masthead.outputs.directory import FORMAT_VERSION
from masthead.outputs.event_log import EVENTS_FILE
from masthead.outputs.summary import SUMMARY_FILE, RunSummary
from masthead.outputs.tables import TRACKS_FILE
from masthead_evaluation.tracks import Publication, TrackRow, TrackTable, build_track_table
from masthead_shared.errors import MastheadError
from masthead_shared.tracks.enum_names import ALERT_REASONS, EVIDENCE

_EVIDENCE_VALUES = {name: value for value, name in EVIDENCE.items()}
_REASON_VALUES = {name: value for value, name in ALERT_REASONS.items()}


def find_run_directory(directory: Path) -> Path:
    """Returns `directory` if it is a run directory, or else its only run subdirectory."""
    runs = (
        [directory]
        if (directory / TRACKS_FILE).is_file()
        else [file.parent for file in directory.glob(f"*/{TRACKS_FILE}")]
    )
    if len(runs) != 1:
        raise MastheadError(
            f"{directory}: contains {len(runs) or 'no'} runs. Specify one run directory or a mot.txt."
        )
    return runs[0]


def read_run(directory: Path) -> tuple[TrackTable, RunSummary]:
    file = directory / SUMMARY_FILE
    try:
        summary = RunSummary.model_validate_json(file.read_text(encoding="utf-8-sig"))
        if summary.format_version != FORMAT_VERSION:
            raise MastheadError(
                f"{file}: has format_version {summary.format_version}; expected {FORMAT_VERSION}. "
                "Use the Masthead version that wrote it."
            )
        file = directory / TRACKS_FILE
        labels: dict[int, str] = {}
        tracks = build_track_table(_read_track_rows(file, labels), str(file))
        file = directory / EVENTS_FILE
        tracks.starts, tracks.alerts = _read_publications(file)
    except (LookupError, TypeError, ValueError, csv.Error) as error:
        raise MastheadError(
            f"{file}: is not valid output of `masthead run`. Run again, or specify the run's mot.txt."
        ) from error
    tracks.labels, tracks.frame_rate, tracks.simulated = labels, summary.frame_rate, summary.simulated
    tracks.analyzed_s = summary.frames / summary.frame_rate if summary.frame_rate else 0
    tracks.partial_reason = summary.partial_reason if summary.partial else ""
    return tracks, summary


def _read_track_rows(file: Path, labels: dict[int, str]) -> Iterator[TrackRow]:
    """Also stores each track's latest label in `labels`."""
    with file.open(encoding="utf-8-sig", newline="") as lines:
        for row in csv.DictReader(lines):
            if any(row.values()):
                labels[int(row["track"])] = row["label"]
                x, y, width, height = (float(row[key]) for key in ("x", "y", "width", "height"))
                evidence = _EVIDENCE_VALUES[row["evidence"]]
                yield TrackRow(int(row["frame"]), int(row["track"]), x, y, width, height, evidence)


def _read_publications(file: Path) -> tuple[list[Publication], list[Publication]]:
    publications: dict[str, list[Publication]] = {"start": [], "alert": []}
    with file.open(encoding="utf-8-sig") as lines:
        for event in map(json.loads, filter(str.strip, lines)):
            if event["event"] in publications and "seen" in event:
                delay_s = event["time_s"] - event["seen"]["time_s"]
                reason, label = _REASON_VALUES.get(event.get("reason"), 0), event.get("label", "")
                publications[event["event"]].append(
                    Publication(event["track"], event["seen"]["frame"], delay_s, reason, label)
                )
    return publications["start"], publications["alert"]
