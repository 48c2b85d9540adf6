"""Combines two logs of one flight."""

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.alignment import Alignment
from masthead_ingest.telemetry.consistency import reconcile_log
from masthead_ingest.telemetry.reading import Reading, TelemetryLog, compute_covering_sigma
from masthead_ingest.telemetry.timeline import TelemetryTimeline
from masthead_shared.geolocation.earth import compute_angle_difference_deg, convert_to_distance_m

_FIELD_GROUPS = {
    # The fields of a group are taken from one log: the one in which the key, their error, is smaller.
    "position_error_m": ("latitude", "longitude"),
    "height_error_m": ("height_m", "above_takeoff_m", "altitude_m"),
    "heading_error_deg": ("heading_deg",),
    "tilt_error_deg": ("pitch_deg", "roll_deg"),
    "lens_error_fraction": ("horizontal_fov_deg", "focal_length_mm", "zoom"),
}
_MIN_INTERVAL_S = 0.05
_MARGIN_S = 1.0


def shift_to_video_time(
    log: TelemetryLog, alignment: Alignment, duration_s: float, settings: IngestSettings
) -> TelemetryLog:
    """Return the reconciled readings during the video, with errors that cover the alignment's error."""
    shifted = [reading._replace(time_s=reading.time_s - alignment.offset_s) for reading in log.readings]
    log = TelemetryLog(
        log.format_name,
        _crop_readings(shifted, duration_s, _MARGIN_S + 2 * alignment.error_s),
        [*log.warnings],
    )
    reconcile_log(log, settings)
    timeline = TelemetryTimeline(settings, log.readings)
    steps_s = [factor * alignment.error_s for factor in (-2, -1, 1, 2)]
    log.readings = [
        _add_timing_errors(reading, [timeline.interpolate(reading.time_s + step_s) for step_s in steps_s])
        for reading in _crop_readings(log.readings, duration_s, _MARGIN_S)
    ]
    return log


def merge_logs(primary: TelemetryLog, secondary: TelemetryLog, settings: IngestSettings) -> TelemetryLog:
    """Both logs are in the video's time. `primary` takes precedence where their errors are equal."""
    timelines = [TelemetryTimeline(settings, log.readings) for log in (primary, secondary)]
    readings: list[Reading] = []
    for time_s in sorted(reading.time_s for reading in (*primary.readings, *secondary.readings)):
        if not readings or time_s - readings[-1].time_s >= _MIN_INTERVAL_S:
            readings.append(_merge_readings(*(timeline.sample(time_s) for timeline in timelines)))
    return TelemetryLog(
        f"{primary.format_name} and {secondary.format_name}",
        readings,
        [*secondary.warnings, *primary.warnings],
    )


def _crop_readings(readings: list[Reading], duration_s: float, margin_s: float) -> list[Reading]:
    return [reading for reading in readings if -margin_s <= reading.time_s <= duration_s + margin_s]


def _merge_readings(primary: Reading, secondary: Reading) -> Reading:
    values = {name: getattr(primary, name) or getattr(secondary, name) for name in ("utc_s", "local_s")}
    for error_name, names in _FIELD_GROUPS.items():
        defining_names = set(names) - {"roll_deg"}
        sources = [
            each
            for each in (primary, secondary)
            if any(getattr(each, name) is not None for name in defining_names)
        ]
        errors = [getattr(source, error_name) or 0 for source in sources or (primary, secondary)]
        if sources:
            best = sources[errors.index(min(errors))]
            values |= {name: getattr(best, name) for name in (error_name, *names)}
        else:  # the error still applies to a value from the settings
            values[error_name] = max(errors) or None
    return Reading(primary.time_s, **values)


def _add_timing_errors(reading: Reading, neighbors: list[Reading]) -> Reading:
    """`neighbors` are the readings that could be the true one, up to two standard deviations away."""

    def compute_sigma(name: str, *, is_angle: bool = True) -> float:
        pairs = [(getattr(reading, name), getattr(neighbor, name)) for neighbor in neighbors]
        changes = [
            compute_angle_difference_deg(start, end) if is_angle else end - start
            for start, end in pairs
            if start is not None and end is not None
        ]
        return compute_covering_sigma(max(map(abs, changes), default=0))

    return reading.add_errors(
        position_error_m=convert_to_distance_m(
            reading.latitude or 0, compute_sigma("latitude"), compute_sigma("longitude")
        ),
        height_error_m=compute_sigma("above_takeoff_m", is_angle=False),
        heading_error_deg=compute_sigma("heading_deg"),
        tilt_error_deg=compute_sigma("pitch_deg"),
    )
