"""Combines a reading with the user's settings into the `Telemetry` message that the stages use."""

import math

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.reading import Reading
from masthead_shared.v1.header_pb2 import Header, Telemetry, TelemetryErrors

LONG_SIDE_MM = 35.0
"""Equivalent focal lengths match diagonals: the long side is 34.6 mm for a 4:3 sensor, 36 mm for 3:2."""
UNKNOWN_TAKEOFF_ERROR_M = 3.0
MAX_HEADING_ERROR_DEG = 30.0
"""With a larger error the heading is omitted: the aircraft's own position has the smaller radius."""


def populate_header(header: Header, reading: Reading, settings: IngestSettings) -> None:
    """Set `header.telemetry` and the header's clocks. The header's width and height must be set."""
    if (reading.heading_error_deg or 0) > MAX_HEADING_ERROR_DEG:
        reading = reading._replace(heading_deg=None, heading_error_deg=None)
    telemetry = Telemetry(
        latitude=reading.latitude,
        longitude=reading.longitude,
        height_m=compute_height_m(reading, settings),
        heading_deg=None if reading.heading_deg is None else reading.heading_deg % 360,
        pitch_deg=reading.pitch_deg if settings.pitch_deg is None else settings.pitch_deg,
        roll_deg=reading.roll_deg,
        horizontal_fov_deg=_compute_fov_deg(reading, settings, header),
    )
    if telemetry.ListFields():
        header.telemetry.CopyFrom(telemetry)
        header.telemetry.errors.CopyFrom(_compute_errors(reading, settings))
    if reading.local_s is not None:
        header.local_time.FromMilliseconds(round(reading.local_s * 1000))
    utc_s = reading.utc_s
    if utc_s is None and reading.local_s is not None and settings.utc_offset_h is not None:
        utc_s = reading.local_s - 3600 * settings.utc_offset_h
    if utc_s is not None:
        header.capture_time.FromMilliseconds(round(utc_s * 1000))


def compute_height_m(reading: Reading, settings: IngestSettings) -> float | None:
    if reading.height_m is not None:
        return reading.height_m
    if reading.above_takeoff_m is not None:
        return reading.above_takeoff_m + (settings.takeoff_height_m or 0)
    if reading.altitude_m is not None:
        return reading.altitude_m - (settings.water_level_m or 0)
    return None


def _compute_fov_deg(reading: Reading, settings: IngestSettings, header: Header) -> float | None:
    if reading.horizontal_fov_deg is not None and settings.lens_mm is None:
        return reading.horizontal_fov_deg
    if focal_length_mm := settings.lens_mm or reading.focal_length_mm:
        width_mm = LONG_SIDE_MM * (header.width / header.height if header.width < header.height else 1)
        return math.degrees(2 * math.atan(width_mm / 2 / focal_length_mm / (reading.zoom or 1)))
    return None


def _compute_errors(reading: Reading, settings: IngestSettings) -> TelemetryErrors:
    is_relative_to_takeoff = reading.height_m is None and reading.above_takeoff_m is not None
    takeoff_error_m = (
        UNKNOWN_TAKEOFF_ERROR_M if is_relative_to_takeoff and settings.takeoff_height_m is None else 0
    )
    lens_error_fraction = reading.lens_error_fraction if settings.lens_mm is None else None
    return TelemetryErrors(
        position_m=math.hypot(settings.position_error_m, reading.position_error_m or 0),
        height_m=math.hypot(settings.height_error_m, reading.height_error_m or 0, takeoff_error_m),
        heading_deg=math.hypot(settings.heading_error_deg, reading.heading_error_deg or 0),
        tilt_deg=math.hypot(settings.tilt_error_deg, reading.tilt_error_deg or 0),
        lens_share=math.hypot(settings.lens_error_share, lens_error_fraction or 0),
    )
