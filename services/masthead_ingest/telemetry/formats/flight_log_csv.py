"""The CSV exports of Airdata, of Litchi, and of the converters of DJI's flight records."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from masthead_ingest.telemetry.formats.csv_rows import CsvRow, find_header, read_rows
from masthead_ingest.telemetry.reading import (
    METERS_PER_FOOT,
    Reading,
    TelemetryLog,
    parse_iso_timestamp_s,
    to_timestamp_s,
)
from masthead_shared.errors import MastheadError

_RECORDING_VALUES = ("1", "1.0", "true", "recording")
_MILLISECONDS = re.compile(r"\+?\d+([.,]0{1,2})?|\d[.,]\d+[eE]\+?\d+")
_TIMESTAMP_FORMATS = (
    "%Y-%m-%d %I:%M:%S.%f %p",
    "%Y-%m-%d %I:%M:%S %p",
    "%m-%d-%Y %I:%M:%S.%f %p",
    "%m-%d-%Y %I:%M:%S %p",
)


class _Dialect(NamedTuple):
    name: str
    signature: set[str]
    """The columns that identify it."""
    fields: dict[str, tuple[str, float]]
    """Maps a column to a field of `Reading` and a scale factor. Without `time_s`, the clock is used."""
    clock_field: str
    clock_columns: tuple[str, ...]
    """Joined by spaces, their cells form a timestamp."""
    recording_columns: tuple[str, ...]


_COMMON_FIELDS = {
    "time_millisecond": ("time_s", 0.001),
    "latitude": ("latitude", 1),
    "longitude": ("longitude", 1),
}
_AIRDATA_FIELDS = _COMMON_FIELDS | {
    "height_above_takeoff_feet": ("above_takeoff_m", METERS_PER_FOOT),
    "height_above_takeoff_meters": ("above_takeoff_m", 1),
    "compass_heading_degrees": ("aircraft_heading_deg", 1),
    "gimbal_heading_degrees": ("heading_deg", 1),
    "gimbal_pitch_degrees": ("pitch_deg", -1),
    "gimbal_roll_degrees": ("roll_deg", 1),
}
_LITCHI_FIELDS = _COMMON_FIELDS | {
    "altitude_feet": ("above_takeoff_m", METERS_PER_FOOT),
    "altitude_m": ("above_takeoff_m", 1),
    "altitude_meters": ("above_takeoff_m", 1),
    "yaw_deg": ("aircraft_heading_deg", 1),
    "gimbalyawraw": ("heading_deg", 0.1),
    "gimbalpitchraw": ("pitch_deg", -0.1),
    "gimbalrollraw": ("roll_deg", 0.1),
}
_DJI_FIELDS: dict[str, tuple[str, float]] = {
    "osd_latitude": ("latitude", 1),
    "osd_longitude": ("longitude", 1),
    "osd_height_ft": ("above_takeoff_m", METERS_PER_FOOT),
    "osd_height_m": ("above_takeoff_m", 1),
    "osd_height": ("above_takeoff_m", 1),
    "osd_yaw": ("aircraft_heading_deg", 1),
    "gimbal_yaw": ("heading_deg", 1),
    "gimbal_pitch": ("pitch_deg", -1),
    "gimbal_roll": ("roll_deg", 1),
}
_DIALECTS = (
    _Dialect(
        "Airdata CSV",
        {"time_millisecond", "latitude", "compass_heading_degrees"},
        _AIRDATA_FIELDS,
        "utc_s",
        ("datetime_utc",),
        ("isvideo",),
    ),
    _Dialect(
        "Litchi CSV",
        {"time_millisecond", "latitude", "gimbalpitchraw"},
        _LITCHI_FIELDS,
        "utc_s",
        ("datetime_utc",),
        ("istakingvideo",),
    ),
    *(
        _Dialect(
            "DJI flight record CSV",
            {"osd_latitude", *clock_columns},
            _DJI_FIELDS,
            clock_field,
            clock_columns,
            ("custom_isvideo", "camera_isvideo"),
        )
        for clock_field, clock_columns in (
            ("utc_s", ("custom_updatetime",)),
            ("utc_s", ("custom_datetime",)),
            ("local_s", ("custom_date_local", "custom_updatetime_local")),
        )
    ),
)


def parse_flight_log_csv(text: str, source_name: object) -> TelemetryLog | None:
    """Return None if `text` has no header of a known dialect. Raises csv.Error."""
    header = find_header(text, lambda columns: any(each.signature <= columns for each in _DIALECTS))
    if header is None:
        return None
    dialect = next(each for each in _DIALECTS if each.signature <= set(header.columns))
    log = TelemetryLog(dialect.name, is_flight_log=True)
    used_columns = {*dialect.fields, *dialect.clock_columns, *dialect.recording_columns}
    rows = list(read_rows(text, header, used_columns, source_name))
    if len(rows) > 1 and rows[-1].extra_cell_count < min(row.extra_cell_count for row in rows[:-1]):
        rows.pop()
        log.warnings.append("its last row is truncated, and is ignored.")
    samples = sorted(
        ((_parse_row(row, dialect), _is_recording(row, dialect)) for row in rows),
        key=lambda sample: sample[0].time_s,
    )
    if not samples:
        return log

    # Airdata truncates its clock to whole seconds, so the largest difference is the exact one.
    clock_offset_s = max(
        (value - each.time_s for each, _ in samples if (value := getattr(each, dialect.clock_field))),
        default=None,
    )
    if clock_offset_s is None:
        log.warnings.append(f"its {dialect.clock_columns[0]} is not a timestamp such as 2026-05-17 08:28:30.")
    origin_s = 0 if "time_millisecond" in dialect.fields else samples[0][0].time_s
    for is_recording, group in groupby(samples, key=lambda sample: sample[1]):
        readings = [
            each._replace(
                time_s=each.time_s - origin_s,
                **{dialect.clock_field: None if clock_offset_s is None else each.time_s + clock_offset_s},
            ).drop_invalid_values()
            for each, _ in group
        ]
        log.readings += readings
        if is_recording:
            log.recordings_s.append((readings[0].time_s, readings[-1].time_s))
    return log


def _parse_row(row: CsvRow, dialect: _Dialect) -> Reading:
    values = {
        name: value * scale + 0  # adding zero turns -0.0 into 0.0
        for column, (name, scale) in dialect.fields.items()
        if (value := row.parse_number(column)) is not None
    }
    clock = " ".join(row.cells.get(column, "") for column in dialect.clock_columns)
    if (timestamp_s := _parse_timestamp_s(clock)) is not None:
        values[dialect.clock_field] = timestamp_s
    if "time_millisecond" in dialect.fields:
        if not _MILLISECONDS.fullmatch(cell := row.cells.get("time_millisecond", "")):
            raise MastheadError(
                f"{row.location}: time(millisecond) is {cell[:40]!r}. Expected an integer without separators."
            )
        return Reading(**values)
    if timestamp_s is None:
        raise MastheadError(
            f"{row.location}: the time is {clock[:40]!r}. Expected one such as 2026/05/17 08:28:30.250. "
            "Export the log again, without saving it from a spreadsheet."
        )
    return Reading(timestamp_s, **values)


def _is_recording(row: CsvRow, dialect: _Dialect) -> bool:
    return any(row.cells.get(column, "").lower() in _RECORDING_VALUES for column in dialect.recording_columns)


def _parse_timestamp_s(text: str) -> float | None:
    text = text.replace("/", "-")
    if (timestamp_s := parse_iso_timestamp_s(text)) is not None:
        return timestamp_s
    for timestamp_format in _TIMESTAMP_FORMATS:
        with suppress(ValueError):
            return to_timestamp_s(datetime.strptime(text, timestamp_format))
    return None
