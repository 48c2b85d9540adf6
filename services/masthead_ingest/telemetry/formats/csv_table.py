"""Masthead's own telemetry CSV, whose times are relative to the video."""

import csv
import difflib

from masthead_ingest.telemetry.formats.csv_rows import CsvHeader, CsvRow, find_header, read_rows
from masthead_ingest.telemetry.formats.flight_log_csv import parse_flight_log_csv
from masthead_ingest.telemetry.reading import (
    ERROR_FIELDS,
    MESSAGE_FIELDS,
    MIN_PITCH_DEG,
    VALUE_RANGES,
    Reading,
    TelemetryLog,
    compute_covering_sigma,
    parse_iso_timestamp_s,
)
from masthead_shared.errors import MastheadError

COLUMNS = ("time_s", *MESSAGE_FIELDS, "utc", "local_time")
"""The columns that `masthead telemetry` always prints."""
_NUMERIC_COLUMNS = (
    "time_s",
    *MESSAGE_FIELDS,
    *ERROR_FIELDS,
    "above_takeoff_m",
    "altitude_m",
    "focal_length_mm",
    "zoom",
)
_TIMESTAMP_COLUMNS = {"utc": "utc_s", "local_time": "local_s"}
_KNOWN_COLUMNS = {*_NUMERIC_COLUMNS, *_TIMESTAMP_COLUMNS}
_MAX_AMBIGUOUS_PITCH_DEG = 10
"""A camera that searches the water may point above the horizon by up to this angle."""


def parse_csv(text: str, source_name: object) -> TelemetryLog:
    """Parse this format, or else a flight log's export."""
    try:
        if header := find_header(text, lambda names: "time_s" in names and len(names & _KNOWN_COLUMNS) > 1):
            return _parse_table(text, header, source_name)
        if log := parse_flight_log_csv(text, source_name):
            return log
    except csv.Error as error:
        raise MastheadError(f"{source_name}: is not CSV: {error}. Save it as CSV UTF-8.") from error
    raise MastheadError(
        f"{source_name}: has no header row with time_s, and is no Airdata, Litchi or DJI flight record. "
        f"Start it with {','.join(COLUMNS[:-2])}."
    )


def _parse_table(text: str, header: CsvHeader, source_name: object) -> TelemetryLog:
    log, absent_columns = TelemetryLog("CSV"), _KNOWN_COLUMNS - {*header.columns, *ERROR_FIELDS}
    for column in header.columns:
        suggestions = difflib.get_close_matches(column, absent_columns, n=1, cutoff=0.75)
        if column not in _KNOWN_COLUMNS and suggestions:
            log.warnings.append(f"the column {column} is ignored. Did you mean {suggestions[0]}?")
    rows = list(read_rows(text, header, _KNOWN_COLUMNS, source_name))
    log.readings = [_parse_row(row) for row in rows]
    _resolve_pitch_sign(log)
    for row, reading in zip(rows, log.readings, strict=True):
        if (reading.pitch_deg or 0) < MIN_PITCH_DEG:
            raise MastheadError(
                f"{row.location}: pitch_deg is {row.cells['pitch_deg'][:40]}. "
                "Positive is down: 90 is straight down. Use one sign in all rows."
            )
    log.readings = sorted(map(Reading.drop_invalid_values, log.readings), key=lambda each: each.time_s)
    return log


def _resolve_pitch_sign(log: TelemetryLog) -> None:
    """A camera points mostly at the water, so mostly negative values have DJI's sign."""
    pitches_deg = [reading.pitch_deg for reading in log.readings if reading.pitch_deg is not None]
    if sum(pitches_deg) >= 0:
        return
    if min(pitches_deg) < -_MAX_AMBIGUOUS_PITCH_DEG:
        log.warnings.append("its pitch_deg is mostly negative, so it is read with DJI's sign: -90 is down.")
        log.readings = [
            each if each.pitch_deg is None else each._replace(pitch_deg=0 - each.pitch_deg)
            for each in log.readings
        ]
    else:
        log.warnings.append(
            "its pitch_deg is slightly negative, which is either above the horizon or DJI's sign, "
            "so error radii cover both. Positive is down."
        )
        log.readings = [
            each.add_errors(tilt_error_deg=compute_covering_sigma(2 * (each.pitch_deg or 0)))
            for each in log.readings
        ]


def _parse_row(row: CsvRow) -> Reading:
    if row.extra_cell_count > 0:
        raise MastheadError(f"{row.location}: has more cells than there are columns. Use a decimal point.")
    values = {}
    for column, cell in row.cells.items():
        if column in _TIMESTAMP_COLUMNS:
            values[_TIMESTAMP_COLUMNS[column]] = _parse_timestamp_s(cell, f"{row.location}: {column}")
            continue
        values[column], (minimum, maximum) = row.parse_number(column) or 0.0, VALUE_RANGES[column]
        if column == "pitch_deg":
            minimum = -maximum  # DJI's sign
        if not minimum <= values[column] <= maximum:
            raise MastheadError(
                f"{row.location}: {column} is {cell[:40]}. Expected a value from {minimum:g} to {maximum:g}."
            )
    if "time_s" not in values:
        raise MastheadError(
            f"{row.location}: has no time_s. Set it to the seconds since the video's first frame."
        )
    return Reading(**values)


def _parse_timestamp_s(cell: str, location: str) -> float:
    if (timestamp_s := parse_iso_timestamp_s(cell)) is None:
        raise MastheadError(f"{location} is {cell[:40]!r}. Expected ISO 8601, such as 2026-05-17T08:28:30.")
    return timestamp_s
