"""Cross-checks telemetry against itself. A conflict widens the error or removes the value."""

from collections import Counter
from enum import StrEnum

import numpy as np

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.formats.dji_subtitles import ALTITUDE_ERROR_M
from masthead_ingest.telemetry.reading import MIN_PITCH_DEG, Reading, TelemetryLog, compute_covering_sigma
from masthead_shared.geolocation import earth

MAX_HEADING_MISMATCH_DEG = 5.0
"""A gimbal that follows the aircraft stays within this angle of the aircraft's heading."""
_NADIR_PITCH_DEG = 80.0
"""Above this pitch, roll and heading rotate the image about nearly the same axis."""
_MAX_GIMBAL_ROLL_DEG = 45.0
_MAX_DRONE_HEIGHT_M = 150.0
_MIN_REPORTED_FRACTION = 0.05
"""A gimbal lags briefly in every fast turn, so rarer conflicts widen the error without a warning."""
_MAX_SPEED_M_S, _MAX_POSITION_OUTLIER_M, _MEDIAN_WINDOW_S = 100.0, 30.0, 3.0


class Conflict(StrEnum):
    """Each value is a warning, printed after the name of the file or stream."""

    ZERO_ANGLES = (
        "its gimbal angles are all zero, which aircraft write when they record none, so they are ignored."
    )
    IMPLAUSIBLE_ANGLES = (
        "its gimbal angles put the camera on its side or point it at the sky, so they are ignored."
    )
    HEADING_MISMATCH = (
        "its gimbal heading differs from the aircraft's heading, so error radii cover both. "
        "If you know which is right, set ingest.heading_source to gimbal or aircraft."
    )


def reconcile_reading(reading: Reading, settings: IngestSettings) -> tuple[Reading, Conflict | None]:
    """Return the reading with the camera angles that can be used, and the conflict that it had, if any."""
    conflict = _find_invalid_angles(reading)
    if conflict:
        reading = reading._replace(heading_deg=None, pitch_deg=None, roll_deg=None)
    aircraft_deg = reading.aircraft_heading_deg
    if aircraft_deg is None:
        return reading, conflict
    roll_deg = (reading.roll_deg or 0) if (reading.pitch_deg or 0) > _NADIR_PITCH_DEG else 0
    if reading.heading_deg is None or settings.heading_source == "aircraft":
        reading = reading._replace(heading_deg=earth.compute_angle_difference_deg(roll_deg, aircraft_deg))
        return reading.add_errors(heading_error_deg=MAX_HEADING_MISMATCH_DEG), conflict
    mismatch_deg = abs(earth.compute_angle_difference_deg(aircraft_deg, reading.heading_deg + roll_deg))
    if mismatch_deg <= MAX_HEADING_MISMATCH_DEG or settings.heading_source == "gimbal":
        return reading, None
    reading = reading.add_errors(heading_error_deg=compute_covering_sigma(mismatch_deg))
    return reading, Conflict.HEADING_MISMATCH if mismatch_deg > 2 * MAX_HEADING_MISMATCH_DEG else None


def reconcile_log(log: TelemetryLog, settings: IngestSettings) -> None:
    """Reconcile each reading, apply the checks that need the whole log, and append the warnings."""
    results = [reconcile_reading(reading, settings) for reading in log.readings]
    log.readings = [reading for reading, _ in results]
    for conflict, count in Counter(conflict for _, conflict in results).items():
        if conflict and count >= _MIN_REPORTED_FRACTION * len(results):
            log.warnings.append(conflict.value)
    if {reading.pitch_deg for reading in log.readings} - {None} == {0}:
        log.readings = [reading._replace(pitch_deg=None) for reading in log.readings]
        log.warnings.append("its gimbal pitch is always exactly zero, so it is treated as not recorded.")
    if settings.water_level_m is None:
        _cover_unknown_water_level(log)
    _drop_position_outliers(log)


def _find_invalid_angles(reading: Reading) -> Conflict | None:
    if reading.pitch_deg is None:
        return None
    if reading.pitch_deg == 0 and reading.heading_deg == 0 and not reading.roll_deg:
        return Conflict.ZERO_ANGLES
    # Only formats with a stabilized gimbal have the aircraft's heading. A KLV sensor can roll freely.
    is_rolled = (
        reading.aircraft_heading_deg is not None
        and reading.pitch_deg <= _NADIR_PITCH_DEG
        and abs(earth.compute_angle_difference_deg(0, reading.roll_deg or 0)) > _MAX_GIMBAL_ROLL_DEG
    )
    return Conflict.IMPLAUSIBLE_ANGLES if is_rolled or reading.pitch_deg < MIN_PITCH_DEG else None


def _cover_unknown_water_level(log: TelemetryLog) -> None:
    """A drone that reports an altitude above the usual ceiling may be flying low over a lake."""
    indices = [
        index
        for index, reading in enumerate(log.readings)
        if reading.height_m is None
        and (reading.altitude_m or 0) > _MAX_DRONE_HEIGHT_M
        and (reading.height_error_m or 0) >= ALTITUDE_ERROR_M
    ]
    for index in indices:
        reading = log.readings[index]
        log.readings[index] = reading.add_errors(height_error_m=(reading.altitude_m or 0) / 2)
    if indices:
        log.warnings.append(
            f"its altitude exceeds {_MAX_DRONE_HEIGHT_M:g} m, so error radii cover any water level below it."
        )


def _drop_position_outliers(log: TelemetryLog) -> None:
    """Remove the fixes that are far from the running median, if the track has an impossible jump."""
    indices = [index for index, reading in enumerate(log.readings) if reading.latitude is not None]
    if len(indices) < 5:
        return
    times_s, latitudes, longitudes = np.array([log.readings[index][:3] for index in indices]).T
    track_m = earth.compute_offsets(
        np.median(latitudes), longitudes[len(indices) // 2], latitudes, longitudes
    )
    intervals_s = np.diff(times_s)
    max_steps_m = np.maximum(_MAX_SPEED_M_S * intervals_s, _MAX_POSITION_OUTLIER_M)
    if not (np.abs(np.diff(track_m)) > max_steps_m).any():
        return
    from scipy.ndimage import median_filter  # lazy: slow to import, and most tracks have no jump

    size = 2 * round(_MEDIAN_WINDOW_S / 2 / max(float(np.median(intervals_s)), 0.01)) + 1
    east_m, north_m = (median_filter(part, size, mode="nearest") for part in (track_m.real, track_m.imag))
    outliers = np.flatnonzero(np.abs(track_m - east_m - 1j * north_m) > _MAX_POSITION_OUTLIER_M)
    for index in np.take(indices, outliers).tolist():
        log.readings[index] = log.readings[index]._replace(latitude=None, longitude=None)
    if len(outliers):
        log.warnings.append(f"{len(outliers)} of its GPS fixes jump away from the track, and are ignored.")
