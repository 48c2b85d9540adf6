"""Cross-checks a log's heading and scale against the image's motion, in a few seconds of the video."""

import math
import statistics
from contextlib import closing
from itertools import islice

from masthead_ingest.frame import SourceInfo
from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.conversion import compute_height_m
from masthead_ingest.telemetry.ground_motion import ItemReader
from masthead_ingest.telemetry.heading_estimation import SURFACE_SPEED_M_S, HeadingEstimate, HeadingEstimator
from masthead_ingest.telemetry.reading import TelemetryLog, compute_covering_sigma
from masthead_ingest.telemetry.timeline import TelemetryTimeline
from masthead_shared.geolocation.earth import compute_angle_difference_deg

_PROBE_INTERVAL_S, _MAX_PROBE_COUNT = 2, 4
_MAX_SEARCH_S = 1800
_MIN_CONFLICT_COUNT = 2
_CONFLICT_SIGMAS = 3
_MAX_SCALE_FACTOR = 1.4
_MIN_HEADING_CONFLICT_DEG = 30.0


def check_against_image(
    log: TelemetryLog,
    timeline: TelemetryTimeline,
    info: SourceInfo,
    read_items: ItemReader,
    settings: IngestSettings,
) -> bool:
    """Widen the errors of `log` if every probe contradicts it, and return whether they were widened.

    `timeline` has the readings of `log`. One probe that agrees ends the check.
    """
    warning_count = len(log.warnings)
    mismatches_deg, scale_conflicts = [], []
    with closing(HeadingEstimator(timeline, info, read_items)) as estimator:
        duration_s = min(log.readings[-1].time_s, _MAX_SEARCH_S)
        times_s = filter(estimator.is_measurable, range(1, math.ceil(duration_s), _PROBE_INTERVAL_S))
        for time_s in islice(times_s, _MAX_PROBE_COUNT):
            if not (estimate := estimator.estimate_heading(time_s)):
                continue
            if _has_scale_conflict(estimate):
                scale_conflicts.append(estimate)
            if mismatch_deg := _get_heading_conflict_deg(estimate, timeline.interpolate(time_s).heading_deg):
                mismatches_deg.append(mismatch_deg)
            elif not _has_scale_conflict(estimate):
                return False

    if len(mismatches_deg) >= _MIN_CONFLICT_COUNT and settings.heading_source == "auto":
        mismatch_deg = statistics.median(mismatches_deg)
        error_deg = compute_covering_sigma(mismatch_deg)
        log.readings = [reading.add_errors(heading_error_deg=error_deg) for reading in log.readings]
        log.warnings.append(
            f"its camera heading differs by {mismatch_deg:.0f}° from the heading that the image's motion "
            "implies, so error radii are wider. To trust the file, set ingest.heading_source to gimbal."
        )
    if len(scale_conflicts) >= _MIN_CONFLICT_COUNT:
        ratio = statistics.median(each.speed_ratio for each in scale_conflicts)
        speed_m_s = statistics.median(each.speed_m_s for each in scale_conflicts)
        fraction = compute_covering_sigma(1 / ratio - 1) + SURFACE_SPEED_M_S / speed_m_s / ratio
        log.readings = [
            reading.add_errors(height_error_m=fraction * (compute_height_m(reading, settings) or 0))
            for reading in log.readings
        ]
        log.warnings.append(
            f"the image moves {ratio:.1f} times as fast as its GPS track, height, pitch and lens predict, "
            "so error radii are wider. Check --takeoff-height, --pitch and --lens."
        )
    return len(log.warnings) > warning_count


def _has_scale_conflict(estimate: HeadingEstimate) -> bool:
    excess_m_s = abs(estimate.speed_ratio - 1) * estimate.speed_m_s
    is_large = not 1 / _MAX_SCALE_FACTOR < estimate.speed_ratio < _MAX_SCALE_FACTOR
    return is_large and excess_m_s > _CONFLICT_SIGMAS * SURFACE_SPEED_M_S


def _get_heading_conflict_deg(estimate: HeadingEstimate, heading_deg: float | None) -> float | None:
    if heading_deg is None:
        return None
    mismatch_deg = abs(compute_angle_difference_deg(heading_deg, estimate.heading_deg))
    threshold_deg = max(_MIN_HEADING_CONFLICT_DEG, _CONFLICT_SIGMAS * estimate.error_deg)
    return mismatch_deg if mismatch_deg > threshold_deg else None
