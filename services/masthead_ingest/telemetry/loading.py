"""Selects, aligns and merges the logs of one source."""

from collections.abc import Callable
from pathlib import Path

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.alignment import VideoTiming, align_flight_log
from masthead_ingest.telemetry.consistency import reconcile_log
from masthead_ingest.telemetry.discovery import list_sidecar_entries, read_log
from masthead_ingest.telemetry.merging import merge_logs, shift_to_video_time
from masthead_ingest.telemetry.reading import TelemetryLog
from masthead_shared.errors import MastheadError

type SourceLogReader = Callable[[], list[TelemetryLog]]
"""Returns the non-empty logs that are inside the source, in order of preference."""


def load_telemetry(
    source: Path,
    read_source_logs: SourceLogReader,
    timing: VideoTiming,
    settings: IngestSettings,
    telemetry_path: Path | None = None,
) -> tuple[Path, TelemetryLog] | None:
    """Return the source's reconciled log, in the video's time, and the path of its main file.

    An error in `telemetry_path` is raised. Errors in discovered files become warnings, unless no log is left.
    """
    logs = [(telemetry_path, read_log(telemetry_path, settings))] if telemetry_path else []
    errors: list[MastheadError] = []
    if settings.find_telemetry and all(log.is_flight_log for _, log in logs):
        for path in list_sidecar_entries(source):
            try:
                logs.append((path, read_log(path, settings)))
            except MastheadError as error:
                errors.append(error)
    flight = next((each for each in logs if each[1].is_flight_log), None)
    video_logs = [each for each in logs if not each[1].is_flight_log]
    is_override = bool(logs) and not logs[0][1].is_flight_log and (telemetry_path or _is_table(logs[0][0]))
    if not is_override and settings.find_telemetry and not (video_logs and _has_angles(video_logs[0][1])):
        try:
            video_logs += [(source, log) for log in read_source_logs()]
        except MastheadError as error:
            errors.append(error)

    result = _combine_video_logs(video_logs[:1] if is_override else video_logs, source, settings)
    if flight and not is_override:
        try:
            result = flight[0], apply_flight_log(*flight, result and result[1], timing, settings)
        except MastheadError as error:
            if telemetry_path:
                raise
            errors.append(error)
    if result:
        result[1].warnings[:0] = [f"is used instead of {error}" for error in errors]
    elif errors:
        raise MastheadError(" ".join(map(str, errors)))
    return result


def apply_flight_log(
    path: Path,
    flight_log: TelemetryLog,
    video_log: TelemetryLog | None,
    timing: VideoTiming,
    settings: IngestSettings,
) -> TelemetryLog:
    """Return the part of `flight_log` during the video, merged with the video's own reconciled log."""
    alignment = align_flight_log(path, flight_log, video_log, timing, settings)
    log = shift_to_video_time(flight_log, alignment, timing.duration_s, settings)
    if not log.readings:
        raise MastheadError(
            f"{path}: has no readings during a video that starts at {alignment.offset_s:g} s. "
            "Check ingest.telemetry_offset_s."
        )
    log.warnings.insert(
        0, f"the video starts at {alignment.offset_s:.1f} s of this log, according to {alignment.method}."
    )
    return merge_logs(video_log, log, settings) if video_log else log


def _combine_video_logs(
    logs: list[tuple[Path, TelemetryLog]], source: Path, settings: IngestSettings
) -> tuple[Path, TelemetryLog] | None:
    """Use the first log. Subtitles have the lens but often no angles, which an embedded track supplies."""
    if not logs:
        return None
    path, log = logs[0]
    reconcile_log(log, settings)
    embedded = next((each for origin, each in logs[1:] if origin is source and _has_angles(each)), None)
    if embedded and not _has_angles(log):
        reconcile_log(embedded, settings)
        log = merge_logs(log, embedded, settings)
    return path, log


def _has_angles(log: TelemetryLog) -> bool:
    return any(reading.heading_deg or reading.aircraft_heading_deg for reading in log.readings)


def _is_table(path: Path) -> bool:
    return path.suffix.lower() == ".csv"
