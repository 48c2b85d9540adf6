"""Finds the time in a flight log at which a video starts."""

import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.reading import TelemetryLog, compute_covering_sigma
from masthead_shared.arrays import Floats
from masthead_shared.errors import MastheadError
from masthead_shared.geolocation import earth

MIN_ERROR_S = 0.3
"""Standard deviation of any alignment, from the sampling interval and latency of the radio link."""
_RECORDING_FLAG_ERROR_S, _CLOCK_ERROR_S = 0.7, 2.0
_MATCH_TOLERANCE_S = 3.0
"""Two durations or two estimates of the offset match if they differ by less than this."""
_TIME_ZONE_STEP_S, _MAX_TIME_ZONE_S = 900, 14 * 3600
_SEARCH_STEP_S, _MAX_PATH_POINT_COUNT = 0.1, 100
_MAX_PATH_RESIDUAL_M = 10.0
"""Both paths come from one receiver, so they differ only by rounding (at most 8 m) and latency."""
_MIN_OVERLAP_FRACTION = 0.5


class VideoTiming(NamedTuple):
    duration_s: float
    creation_utc_s: float | None = None
    """The container's creation time. Some cameras write local time instead of UTC."""


class Alignment(NamedTuple):
    offset_s: float
    """The flight log's time at the video's first frame."""
    error_s: float
    method: str


def align_flight_log(
    path: Path,
    flight_log: TelemetryLog,
    video_log: TelemetryLog | None,
    timing: VideoTiming,
    settings: IngestSettings,
) -> Alignment:
    """`video_log` is the video's own telemetry. Raise MastheadError unless exactly one offset fits."""
    if settings.telemetry_offset_s is not None:
        return Alignment(settings.telemetry_offset_s, MIN_ERROR_S, "ingest.telemetry_offset_s")
    candidates = _list_candidates(flight_log, video_log, timing, settings)
    offsets_s = _match_path(flight_log, video_log) if video_log else None
    if offsets_s is not None:
        if not len(offsets_s):
            raise MastheadError(
                f"{path}: its GPS track does not contain the video's. Use the log of the same flight."
            )
        spread_s = float(np.abs(offsets_s - offsets_s[0]).max())
        if spread_s <= _MATCH_TOLERANCE_S:
            error_s = max(MIN_ERROR_S, compute_covering_sigma(spread_s))
            return Alignment(float(offsets_s[0]), error_s, "the GPS track")
        candidates = [each for each in candidates if np.abs(offsets_s - each.offset_s).min() < each.error_s]
    if candidates and np.ptp([each.offset_s for each in candidates]) <= _MATCH_TOLERANCE_S:
        return min(candidates, key=lambda candidate: candidate.error_s)
    starts = ", ".join(f"{start_s:.1f} s" for start_s, _ in flight_log.recordings_s[:10])
    raise MastheadError(
        f"{path}: cannot be aligned with the video by GPS track, clock or duration. Set "
        "ingest.telemetry_offset_s to the log's time_s at the video's first frame"
        + (f"; its recordings start at {starts}." if starts else ".")
    )


def _list_candidates(
    flight_log: TelemetryLog, video_log: TelemetryLog | None, timing: VideoTiming, settings: IngestSettings
) -> list[Alignment]:
    """Return the offsets that the clocks and the log's recording flag support."""
    first_s, last_s = flight_log.readings[0].time_s, flight_log.readings[-1].time_s
    recordings_s = flight_log.recordings_s or [(first_s, last_s)]
    candidates = [
        Alignment(start_s, _RECORDING_FLAG_ERROR_S, "the recording's duration")
        for start_s, end_s in recordings_s
        if abs(end_s - start_s - timing.duration_s) < _MATCH_TOLERANCE_S
    ]
    video_clocks = _get_start_timestamps_s(video_log, settings) if video_log else {}
    if not video_clocks and timing.creation_utc_s is not None:
        video_clocks = {"utc_s": timing.creation_utc_s}
    log_clocks = _get_start_timestamps_s(flight_log, settings)
    if not (video_clocks and log_clocks):
        return candidates

    common_name = next((name for name in video_clocks if name in log_clocks), None)
    offset_s = (
        video_clocks[common_name] - log_clocks[common_name]
        if common_name
        else max(video_clocks.values()) - max(log_clocks.values())
    )
    # The time zone may be unknown or wrong, so a recording may start any whole number of zones away.
    flagged = [
        Alignment(start_s, _RECORDING_FLAG_ERROR_S, "the clock and the recording's start")
        for start_s, end_s in flight_log.recordings_s
        if abs(offset_s - start_s) <= _MAX_TIME_ZONE_S + _MATCH_TOLERANCE_S
        and abs((offset_s - start_s + _MATCH_TOLERANCE_S) % _TIME_ZONE_STEP_S) <= 2 * _MATCH_TOLERANCE_S
        and timing.duration_s < end_s - start_s + _MATCH_TOLERANCE_S
    ]
    if flagged:
        return flagged
    if common_name and any(
        start_s - _MATCH_TOLERANCE_S <= offset_s < end_s for start_s, end_s in recordings_s
    ):
        method = f"the clocks, assumed to agree within {2 * _CLOCK_ERROR_S:g} s"
        candidates.append(Alignment(offset_s, _CLOCK_ERROR_S, method))
    return candidates


def _get_start_timestamps_s(log: TelemetryLog, settings: IngestSettings) -> dict[str, float]:
    """Return each clock's value at `time_s` 0, by field name, with UTC first."""
    timestamps_s = {
        name: statistics.median(differences)
        for name in ("utc_s", "local_s")
        if (differences := [value - each.time_s for each in log.readings if (value := getattr(each, name))])
    }
    if "local_s" in timestamps_s and settings.utc_offset_h is not None:
        return {"utc_s": timestamps_s["local_s"] - 3600 * settings.utc_offset_h} | timestamps_s
    return timestamps_s


def _match_path(flight_log: TelemetryLog, video_log: TelemetryLog) -> Floats | None:
    """Return the offsets at which the two paths agree, best first, or None if either log has no path."""
    flight, video = _get_path(flight_log), _get_path(video_log)
    if len(flight) < 2 or not len(video):
        return None
    video = video[:: -(-len(video) // _MAX_PATH_POINT_COUNT)]
    flight_m, video_m = (earth.compute_offsets(*video[0, 1:3], *path[:, 1:3].T) for path in (flight, video))
    # The grid follows the samples, so that a clock jump in the log does not enlarge it.
    seconds = np.unique(np.floor(flight[:, 0]))[:, None] - video[len(video) // 2, 0]
    offsets_s = (seconds + np.arange(0, 1, _SEARCH_STEP_S)).ravel()
    squared_sums, counts = np.zeros_like(offsets_s), np.zeros_like(offsets_s)
    for (time_s, _, _, height_m), point_m in zip(video, video_m, strict=True):
        times_s = offsets_s + time_s
        distances_m = np.abs(np.interp(times_s, flight[:, 0], flight_m) - point_m)
        climbs_m = np.nan_to_num(np.interp(times_s, flight[:, 0], flight[:, 3]) - height_m)
        is_inside = (flight[0, 0] <= times_s) & (times_s <= flight[-1, 0])
        squared_sums += is_inside * (distances_m**2 + climbs_m**2)
        counts += is_inside
    has_overlap = counts >= _MIN_OVERLAP_FRACTION * len(video)
    variances = np.where(has_overlap, squared_sums / np.maximum(counts, 1), np.inf)
    max_variance = min(1.5 * variances.min() + 1, _MAX_PATH_RESIDUAL_M**2)
    return np.asarray(offsets_s[np.argsort(variances)[: (variances <= max_variance).sum()]])


def _get_path(log: TelemetryLog) -> Floats:
    """Return rows of time, latitude, longitude and height above take-off, which may be NaN."""
    rows = [(*each[:3], each.above_takeoff_m) for each in log.readings if each.latitude is not None]
    return np.array(rows, float)
