"""Attaches telemetry to a recording or an image."""

from dataclasses import replace
from pathlib import Path

from masthead_ingest.frame import SourceInfo
from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.alignment import VideoTiming
from masthead_ingest.telemetry.consistency import reconcile_log
from masthead_ingest.telemetry.conversion import populate_header
from masthead_ingest.telemetry.diagnostics import list_pose_warnings
from masthead_ingest.telemetry.formats.image_metadata import ImageMetadataReader
from masthead_ingest.telemetry.ground_motion import ItemReader
from masthead_ingest.telemetry.heading_estimation import HeadingEstimator, is_estimation_useful
from masthead_ingest.telemetry.image_check import check_against_image
from masthead_ingest.telemetry.loading import SourceLogReader, load_telemetry
from masthead_ingest.telemetry.reading import TelemetryLog
from masthead_ingest.telemetry.timeline import TelemetryTimeline
from masthead_shared.errors import MastheadError
from masthead_shared.v1.header_pb2 import Header

_COVERAGE_TOLERANCE_S = 3.0


def attach_telemetry(
    info: SourceInfo,
    source: Path,
    read_source_logs: SourceLogReader,
    read_items: ItemReader,
    settings: IngestSettings,
    telemetry_path: Path | None = None,
) -> SourceInfo:
    """An error in `telemetry_path` is raised. An error in a discovered file becomes a warning."""
    timing = get_video_timing(info)
    try:
        result = load_telemetry(source, read_source_logs, timing, settings, telemetry_path)
    except MastheadError as error:
        if telemetry_path:
            raise
        return replace(info, warnings=(*info.warnings, f"{error} Continuing without coordinates."))
    if not result:
        return info

    log_path, log = result
    timeline = TelemetryTimeline(settings, log.readings)
    if check_against_image(log, timeline, info, read_items, settings):
        timeline = TelemetryTimeline(settings, log.readings)
    if estimates_heading := is_estimation_useful(log, settings):
        estimator = HeadingEstimator(timeline, info, read_items)
        timeline = TelemetryTimeline(settings, log.readings, estimator.refine_heading)
    warnings = list_pose_warnings(log, settings, estimates_heading=estimates_heading)
    first_s, last_s = log.readings[0].time_s, log.readings[-1].time_s
    if first_s > _COVERAGE_TOLERANCE_S or last_s < timing.duration_s - _COVERAGE_TOLERANCE_S:
        warnings.append(
            f"covers only {first_s:.1f} s to {last_s:.1f} s, so the other frames have no coordinates."
        )
    all_warnings = (*info.warnings, *(f"{log_path}: {warning}" for warning in warnings))
    return replace(info, telemetry=timeline, warnings=all_warnings)


def get_video_timing(info: SourceInfo) -> VideoTiming:
    return VideoTiming(((info.expected_frame_count or 1) - 1) / info.frame_rate, info.creation_utc_s)


class ImageTelemetryStamper:
    """Reports each distinct warning once, for the first image to which it applies."""

    def __init__(self, settings: IngestSettings) -> None:
        self._settings, self._reader = settings, ImageMetadataReader()
        self._reported_warnings: set[str] = set()

    def stamp_header(self, path: Path, header: Header) -> list[str]:
        """Populate `header` from the image's metadata, and return the new warnings."""
        try:
            reading = self._reader.read(path) if self._settings.find_telemetry else None
        except MastheadError as error:
            return [f"{error} Continuing without coordinates."]
        if reading is None:
            return []
        log = TelemetryLog("", [reading])
        reconcile_log(log, self._settings)
        populate_header(header, log.readings[0], self._settings)
        warnings = [
            warning
            for warning in list_pose_warnings(log, self._settings)
            if warning not in self._reported_warnings
        ]
        self._reported_warnings.update(warnings)
        return [f"{path}: {warning}" for warning in warnings]
