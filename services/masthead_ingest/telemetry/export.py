"""Exports any source's telemetry in the CSV format that Masthead also reads."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.directory import FrameDirectory
from masthead_ingest.sources.images import is_image_file, load_image
from masthead_ingest.sources.video_file import VideoFile
from masthead_ingest.telemetry.alignment import VideoTiming
from masthead_ingest.telemetry.attach import get_video_timing
from masthead_ingest.telemetry.consistency import reconcile_log
from masthead_ingest.telemetry.conversion import populate_header
from masthead_ingest.telemetry.discovery import (
    LOG_SUFFIXES,
    read_embedded_logs,
    read_image_metadata,
    read_log,
)
from masthead_ingest.telemetry.formats.csv_table import COLUMNS
from masthead_ingest.telemetry.image_check import check_against_image
from masthead_ingest.telemetry.loading import apply_flight_log, load_telemetry
from masthead_ingest.telemetry.reading import ERROR_FIELDS, MESSAGE_FIELDS, TelemetryLog, get_present_values
from masthead_ingest.telemetry.timeline import TelemetryTimeline
from masthead_shared.errors import MastheadError
from masthead_shared.geolocation.uncertainty import DEFAULT_ERRORS
from masthead_shared.v1.header_pb2 import Header

_DEFAULT_FRAME_SIZE = 16, 9


def load_source_telemetry(
    path: Path, settings: IngestSettings, telemetry_path: Path | None = None
) -> tuple[Path, TelemetryLog, tuple[int, int]]:
    """Return the file from which a run would read telemetry, its log, and the frame's width and height."""
    if path.suffix.lower() in LOG_SUFFIXES or not (path.is_file() or path.is_dir()):
        return *_read_file(path, settings, telemetry_path), _DEFAULT_FRAME_SIZE
    if is_image_file(path):
        height, width = load_image(path, settings.max_still_megapixels).shape[:2]
        return *_read_file(path, settings, telemetry_path), (width, height)

    probe_settings = settings.model_copy(update={"find_telemetry": False})
    source = FrameDirectory(path, probe_settings) if path.is_dir() else VideoFile(path, probe_settings)
    if isinstance(source, FrameDirectory):
        read_source_logs = partial(read_image_metadata, source.paths, source.info.frame_rate)
    else:
        read_source_logs = partial(read_embedded_logs, path)
    settings = settings.model_copy(update={"find_telemetry": True})
    result = load_telemetry(path, read_source_logs, get_video_timing(source.info), settings, telemetry_path)
    if not result:
        raise MastheadError(
            f"{path}: contains no telemetry. Put a .srt, .klv, .tlog or .csv file of that stem beside it."
        )
    log, info = result[1], source.info
    check_against_image(log, TelemetryTimeline(settings, log.readings), info, source.read, settings)
    return *result, (info.width, info.height)


def format_csv_rows(log: TelemetryLog, size: tuple[int, int], settings: IngestSettings) -> Iterator[str]:
    """An error column is added where the log's own error exceeds a consumer aircraft's."""
    error_names = [
        name
        for name, field in ERROR_FIELDS.items()
        if any((getattr(reading, name) or 0) > getattr(DEFAULT_ERRORS, field) for reading in log.readings)
    ]
    yield ",".join([*COLUMNS, *error_names]) + "\n"
    for reading in log.readings:
        header = Header(width=size[0], height=size[1])
        populate_header(header, reading, settings)
        cells = [_format_decimal(reading.time_s, 3)]
        values = get_present_values(header.telemetry)
        for name in MESSAGE_FIELDS:
            decimals = 8 if name in ("latitude", "longitude") else 3
            cells.append(_format_decimal(values[name], decimals) if name in values else "")
        cells.append(header.capture_time.ToJsonString() if header.HasField("capture_time") else "")
        cells.append("" if reading.local_s is None else _format_local_time(reading.local_s))
        cells += [_format_decimal(getattr(reading, name) or 0, 3) for name in error_names]
        yield ",".join(cells) + "\n"


def _read_file(
    path: Path, settings: IngestSettings, flight_log_path: Path | None
) -> tuple[Path, TelemetryLog]:
    log = read_log(path, settings)
    reconcile_log(log, settings)
    if flight_log_path is None:
        return path, log
    flight_log = read_log(flight_log_path, settings)
    if log.is_flight_log or not flight_log.is_flight_log:
        raise MastheadError(
            f"{flight_log_path}: cannot be combined with {path}. "
            "Pass a video or its subtitles as FILE, and a flight log as --telemetry."
        )
    timing = VideoTiming(log.readings[-1].time_s)
    return flight_log_path, apply_flight_log(flight_log_path, flight_log, log, timing, settings)


def _format_decimal(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}".rstrip("0").removesuffix(".")


def _format_local_time(local_s: float) -> str:
    return datetime.fromtimestamp(local_s, UTC).replace(tzinfo=None).isoformat(timespec="milliseconds")
