"""Over seeded flights with each kind of unreliable telemetry, the radius contains the truth 95 times in 100.

Each scenario writes a flight's telemetry file, and returns its path and the user's settings.
`pytest -s` prints the rates.
"""

import math

import numpy as np
import pytest

from tests.ingest.telemetry.log_writers import (
    encode_extended_height,
    encode_packet,
    encode_unsigned,
    format_airdata,
    format_subtitles,
)
from tests.ingest.telemetry.synthetic_flight import DURATION_S, SyntheticFlight, stamp_header, write_csv

FLIGHT_COUNT, VIDEO_FLIGHT_COUNT, TARGET_COUNT = 200, 60, 5


def write_subtitles(directory, flight, fields, cue="[latitude: {:.7f}] [longitude: {:.7f}]"):
    cues = [f"{cue.format(north, east)} {fields} " for _, north, east in flight.list_fixes(interval_s=1)]
    path = directory / "flight.srt"
    path.write_text(format_subtitles(cues))
    return path


def write_gimbal_subtitles(directory, flight, gimbal_yaw_deg, gimbal_pitch_deg, lens="[focal_len: 24.00]"):
    fields = (
        f"[rel_alt: {flight.measured_height_m:.2f}] [drone_yaw: {flight.measured_heading_deg:.1f}] "
        f"[gb_yaw: {gimbal_yaw_deg % 360:.1f} gb_pitch: {-gimbal_pitch_deg:.1f} gb_roll: 0.0] {lens}"
    )
    return write_subtitles(directory, flight, fields)


def write_klv(directory, flight, heights):
    fov = encode_unsigned(math.degrees(2 * math.atan(17.5 / flight.focal_length_mm)), 180)
    packets = [
        encode_packet(
            1000 + time_s,
            north,
            east,
            heading=flight.measured_heading_deg,
            elevation=-flight.measured_pitch_deg,
            overrides={15: None, 16: fov} | heights,
        )
        for time_s, north, east in flight.list_fixes()
    ]
    path = directory / "flight.klv"
    path.write_bytes(b"".join(packets))
    return path


def write_zero_gimbal(directory, flight):
    return write_gimbal_subtitles(directory, flight, 0, 0), {}


def write_zero_gimbal_with_pitch_flag(directory, flight):
    return write_gimbal_subtitles(directory, flight, 0, 0), {"pitch_deg": flight.measured_pitch_deg}


def write_reversed_gimbal(directory, flight):
    return write_gimbal_subtitles(directory, flight, flight.heading_deg + 180, flight.measured_pitch_deg), {}


def write_biased_gimbal(directory, flight):
    yaw_deg = flight.heading_deg + flight.rng.uniform(-60, 60)
    return write_gimbal_subtitles(directory, flight, yaw_deg, flight.measured_pitch_deg), {}


def write_panned_gimbal(directory, flight):
    yaw_deg = flight.measured_heading_deg
    flight.measured_heading_deg = (yaw_deg + flight.rng.uniform(-120, 120)) % 360
    return write_gimbal_subtitles(directory, flight, yaw_deg, flight.measured_pitch_deg), {}


def write_ambiguous_zoom(directory, flight):
    zoom = flight.rng.uniform(1.2, 4)
    flight.focal_length_mm = 52 * flight.rng.choice([1, zoom])
    lens = f"[focal_len: 52.00] [dzoom: {zoom:.2f}]\n\n0\n[dzoom_ratio: {zoom * 10_000:.0f}, delta:0]"
    angles_deg = flight.measured_heading_deg, flight.measured_pitch_deg
    return write_gimbal_subtitles(directory, flight, *angles_deg, lens), {}


def write_negative_pitch(directory, flight):
    return write_csv(directory, flight, pitch_deg=-flight.measured_pitch_deg), {}


def write_ellipsoid_heights(directory, flight):
    geoid_m = flight.rng.uniform(-60, 60)
    heights = {104: encode_extended_height(flight.measured_height_m + geoid_m)}
    return write_klv(directory, flight, heights | {78: encode_unsigned(geoid_m + 900, 19_900)}), {}


def write_ellipsoid_height_without_surface(directory, flight):
    height_m = flight.measured_height_m + flight.rng.uniform(-60, 60)
    return write_klv(directory, flight, {75: encode_unsigned(height_m + 900, 19_900)}), {}


def write_autel_subtitles(directory, flight):
    """Half of the flights are over a lake."""
    water_level_m = flight.rng.choice([0, flight.rng.uniform(150, 800)])
    altitude_m = water_level_m + flight.height_m + flight.rng.normal(0, 10)
    attitude = f"G.PRY ({-flight.measured_pitch_deg:.1f}°, 0.0°, {flight.measured_heading_deg:.1f}°)"
    cue = f"GPS(E: {{1:.7f}}, N: {{0:.7f}}, {altitude_m:.2f}m)"
    return write_subtitles(directory, flight, attitude, cue), {"lens_mm": flight.focal_length_mm}


def write_delayed_flight_log(directory, flight):
    """The recording flag rises up to a second early or late."""
    start_s, heading_deg = flight.rng.uniform(-1, 1), flight.measured_heading_deg
    pose = flight.measured_height_m, heading_deg, heading_deg, flight.measured_pitch_deg
    rows = [
        (time_s + 8, north, east, *pose, 0 <= time_s - start_s <= DURATION_S)
        for time_s, north, east in flight.list_fixes(-4, DURATION_S + 4)
    ]
    path = directory / "flight.csv"
    path.write_text(format_airdata(rows))
    return path, {"lens_mm": flight.focal_length_mm}


def write_missing_heading(directory, flight):
    return write_csv(directory, flight, heading_deg=None), {}


def write_missing_heading_over_fast_waves(directory, flight):
    flight.surface_velocity_m_s *= 1.5
    return write_missing_heading(directory, flight)


def write_reversed_heading(directory, flight):
    return write_csv(directory, flight, heading_deg=(flight.measured_heading_deg + 180) % 360), {}


def write_takeoff_from_cliff(directory, flight):
    flight.velocity_m_s *= 10 / abs(flight.velocity_m_s)
    return write_csv(directory, flight, above_takeoff_m=flight.measured_height_m / 2), {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write_telemetry", "has_video", "max_median_radius_m"),
    [
        (write_zero_gimbal, False, 400),
        (write_zero_gimbal_with_pitch_flag, False, 12),
        (write_reversed_gimbal, False, 60),
        (write_biased_gimbal, False, 40),
        (write_panned_gimbal, False, 45),
        (write_ambiguous_zoom, False, 25),
        (write_negative_pitch, False, 9),
        (write_ellipsoid_heights, False, 12),
        (write_ellipsoid_height_without_surface, False, 80),
        (write_autel_subtitles, False, 100),
        (write_delayed_flight_log, False, 20),
        (write_missing_heading, True, 25),
        (write_missing_heading_over_fast_waves, True, 30),
        (write_reversed_heading, True, 25),
        (write_takeoff_from_cliff, True, 45),
    ],
)
def test_radius_contains_the_truth(tmp_path, write_telemetry, has_video, max_median_radius_m):
    results = []
    for seed in range(VIDEO_FLIGHT_COUNT if has_video else FLIGHT_COUNT):
        flight = SyntheticFlight(seed, has_video=has_video)
        path, settings = write_telemetry(tmp_path, flight)
        results += flight.locate_targets(stamp_header(flight.open_source(path, **settings), 3), TARGET_COUNT)
    errors_m, radii_m = np.transpose(results)
    rate = np.mean(errors_m <= radii_m)  # a target without a position is a miss
    print(f"{write_telemetry.__name__}: {rate:.1%} inside, median radius {np.nanmedian(radii_m):.0f} m")
    assert rate >= 0.95
    assert np.nanmedian(radii_m) <= max_median_radius_m
