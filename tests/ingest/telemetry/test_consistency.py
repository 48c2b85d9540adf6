import logging

import pytest

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.attach import ImageTelemetryStamper
from masthead_ingest.telemetry.consistency import Conflict, reconcile_log
from masthead_ingest.telemetry.conversion import populate_header
from masthead_ingest.telemetry.diagnostics import list_pose_warnings
from masthead_ingest.telemetry.export import format_csv_rows
from masthead_ingest.telemetry.formats.csv_table import parse_csv
from masthead_ingest.telemetry.formats.dji_subtitles import parse_subtitles
from masthead_ingest.telemetry.formats.klv import parse_klv
from masthead_ingest.telemetry.live_reconciler import LiveReconciler
from masthead_ingest.telemetry.reading import Reading, TelemetryLog
from masthead_shared.v1.header_pb2 import Header, Telemetry, TelemetryErrors
from tests.ingest.telemetry.log_writers import (
    encode_extended_height,
    encode_packet,
    encode_unsigned,
    format_cue,
    format_subtitles,
    write_photo,
)

SETTINGS = IngestSettings()


def stamp_photo(directory, gimbal_deg, aircraft_deg, zoom=1.0, **settings):
    """Return the telemetry and the joined warnings. `gimbal_deg` is DJI's yaw, pitch and roll."""
    angles = dict(zip(("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree"), gimbal_deg, strict=True))
    path = write_photo(
        directory / "a.jpg", zoom=zoom, RelativeAltitude=40, FlightYawDegree=aircraft_deg, **angles
    )
    header = Header(width=64, height=48)
    warnings = ImageTelemetryStamper(IngestSettings(takeoff_height_m=0, **settings)).stamp_header(
        path, header
    )
    return header.telemetry, " ".join(warnings)


def test_zero_gimbal_angles_are_replaced_by_the_aircraft_heading(tmp_path):
    telemetry, warnings = stamp_photo(tmp_path, (0, 0, 0), -70)
    assert (telemetry.heading_deg, telemetry.HasField("pitch_deg")) == (290, False)
    assert Conflict.ZERO_ANGLES in warnings
    assert "set --pitch" in warnings


def test_constant_zero_pitch_is_treated_as_absent(tmp_path):
    telemetry, warnings = stamp_photo(tmp_path, (70, 0, 0), 70)
    assert (telemetry.heading_deg, telemetry.HasField("pitch_deg")) == (70, False)
    assert "always exactly zero" in warnings


@pytest.mark.parametrize("gimbal_deg", [(-170, -90, 0), (10, -90, 180), (100, -45, 0)])
def test_heading_far_from_the_aircraft_heading_is_omitted(tmp_path, gimbal_deg):
    telemetry, warnings = stamp_photo(tmp_path, gimbal_deg, 10)
    assert not telemetry.HasField("heading_deg")
    assert Conflict.HEADING_MISMATCH in warnings


@pytest.mark.parametrize("gimbal_deg", [(12, -90, 0), (-170, -90, 180), (8, -30, 0)])
def test_consistent_angles_give_no_warning(tmp_path, gimbal_deg):
    telemetry, warnings = stamp_photo(tmp_path, gimbal_deg, 10)
    assert (telemetry.heading_deg, telemetry.errors.heading_deg, warnings) == (gimbal_deg[0] % 360, 3, "")


def test_oblique_gimbal_on_its_side_is_ignored(tmp_path):
    telemetry, warnings = stamp_photo(tmp_path, (10, -30, 180), 10)
    assert not telemetry.HasField("pitch_deg")
    assert Conflict.IMPLAUSIBLE_ANGLES in warnings


@pytest.mark.parametrize(("source", "expected_deg"), [("gimbal", 190), ("aircraft", 10)])
def test_heading_source_resolves_a_mismatch(tmp_path, source, expected_deg):
    telemetry, warnings = stamp_photo(tmp_path, (-170, -90, 0), 10, heading_source=source)
    assert (telemetry.heading_deg, warnings) == (expected_deg, "")


def test_flags_override_the_file(tmp_path):
    telemetry, warnings = stamp_photo(tmp_path, (10, -30, 0), 10, zoom=2.0, pitch_deg=90, lens_mm=8.75)
    assert (telemetry.pitch_deg, telemetry.horizontal_fov_deg) == pytest.approx((90, 90))
    assert telemetry.errors.lens_share == pytest.approx(0.04)
    assert "--pitch overrides" in warnings
    assert "--lens overrides" in warnings


def test_digital_zoom_of_a_photo_is_reported(tmp_path):
    telemetry, warnings = stamp_photo(tmp_path, (10, -90, 0), 10, zoom=2.0)
    assert telemetry.errors.lens_share > 0.5
    assert "may include the digital zoom" in warnings


def test_lens_flag_keeps_a_zoom_that_the_focal_length_includes():
    log = parse_subtitles(format_subtitles(f"[focal_len: {24 * n}.00] [dzoom: {n}.00]" for n in (1, 2)))
    populate_header(header := Header(width=16, height=9), log.readings[1], IngestSettings(lens_mm=8.75))
    assert header.telemetry.horizontal_fov_deg == pytest.approx(90)


@pytest.mark.parametrize("zoom", ["[dzoom: 1.79] ", "\n\n0\n[dzoom_ratio: 17900, delta:0]\n</font>"])
def test_zoom_is_read_from_either_key_and_after_a_blank_line(zoom):
    log = parse_subtitles(format_subtitles([format_cue() + zoom] * 2))
    assert [(reading.time_s, reading.zoom) for reading in log.readings] == [(0, 1.79), (1, 1.79)]
    assert log.warnings == []


def test_cue_without_a_timing_line_does_not_overwrite_the_previous_cue():
    text = format_subtitles([format_cue(north=10), format_cue(north=20)]).replace("00:00:01,000 -->", "")
    log = parse_subtitles(text)
    assert [reading.latitude for reading in log.readings] == [10]
    assert log.warnings == ["1 of its 2 subtitles could not be parsed."]


@pytest.mark.parametrize(
    ("gps", "expected"),
    [
        ("W: 97.1, N: 32.5, 74.2m", (32.5, -97.1, 74.2)),
        ("E: 151.2, S: 33.5, 100ft", (-33.5, 151.2, 30.48)),
        ("S: -33.5, W: -70.5", (-33.5, -70.5, None)),
    ],
)
def test_autel_hemispheres_and_units(gps, expected):
    (reading,) = parse_subtitles(format_subtitles([f"HOME(W: 1.5, N: 2.5)\nGPS({gps})"])).readings
    assert (reading.latitude, reading.longitude, reading.altitude_m) == pytest.approx(expected)


@pytest.mark.parametrize(("water_level_m", "expected_m"), [(None, 200), (380, 20)])
def test_high_altitude_covers_a_lake_unless_the_water_level_is_set(water_level_m, expected_m):
    log = TelemetryLog("", [Reading(0, 54, 7, altitude_m=400, height_error_m=20)])
    reconcile_log(log, IngestSettings(water_level_m=water_level_m))
    assert log.readings[0].height_error_m == pytest.approx(expected_m, abs=1)


@pytest.mark.parametrize(
    ("pitches", "expected", "warning"),
    [
        ([-28.7, -90, 5], [28.7, 90, -5], "DJI's sign: -90 is down"),
        ([-3, -6, -3], [-3, -6, -3], "cover both"),
        ([30, 90, -20], [30, 90, -20], None),
    ],
)
def test_sign_of_pitch_in_a_csv(pitches, expected, warning):
    log = parse_csv("time_s,pitch_deg\n" + "".join(f"{n},{each}\n" for n, each in enumerate(pitches)), "a")
    assert [reading.pitch_deg for reading in log.readings] == expected
    assert [warning in each for each in log.warnings] == ([True] if warning else [])


def test_gps_spike_is_removed():
    log = TelemetryLog("", [Reading(n / 10, 54 + n * 1e-5 + 0.01 * (n in (20, 21)), 7) for n in range(50)])
    reconcile_log(log, SETTINGS)
    assert [n for n, reading in enumerate(log.readings) if reading.latitude is None] == [20, 21]
    assert "2 of its GPS fixes" in log.warnings[0]


def test_exported_csv_keeps_a_widened_error():
    log = TelemetryLog("", [Reading(0, 54, 7, heading_deg=40, aircraft_heading_deg=10)])
    reconcile_log(log, SETTINGS)
    (reading,) = parse_csv("".join(format_csv_rows(log, (16, 9), SETTINGS)), "a").readings
    assert (reading.heading_deg, reading.heading_error_deg) == (40, 20)


def test_pushed_sample_keeps_its_errors():
    reading = Reading.from_message(0, Telemetry(heading_deg=10, errors=TelemetryErrors(heading_deg=4)))
    populate_header(header := Header(), reading, SETTINGS)
    assert header.telemetry.errors.heading_deg == pytest.approx(5)


@pytest.mark.parametrize(
    ("items", "expected_m", "expected_error_m"),
    [
        ({104: bytes.fromhex("2f921e"), 78: encode_unsigned(900, 19_900)}, 23_456.24, 5),  # ST 0601's example
        ({104: encode_extended_height(140), 75: bytes(2), 78: encode_unsigned(940, 19_900)}, 100, 5),
        ({75: encode_unsigned(1040, 19_900), 78: encode_unsigned(940, 19_900)}, 100, 5),
        ({75: encode_unsigned(1040, 19_900), 104: b"\xd0\0\0"}, 140, 50),  # tag 104 is NaN
        ({104: encode_extended_height(540), 25: encode_unsigned(1300, 19_900)}, 140, 50),
    ],
)
def test_klv_ellipsoid_heights(items, expected_m, expected_error_m):
    log = parse_klv([(0, encode_packet(overrides={15: None} | items))])
    populate_header(header := Header(), log.readings[0], SETTINGS)
    assert header.telemetry.height_m == pytest.approx(expected_m, abs=0.3)
    assert log.readings[0].height_error_m == expected_error_m
    assert ("above the ellipsoid" in " ".join(list_pose_warnings(log, SETTINGS))) == (expected_error_m == 50)


def corrupt_checksum(packet):
    return packet[:-1] + bytes([packet[-1] ^ 1])


def test_live_klv_with_a_wrong_checksum_is_dropped_with_one_warning(caplog):
    data = encode_packet(north=10) + 9 * corrupt_checksum(encode_packet(north=20))
    readings = list(LiveReconciler("cam", SETTINGS).read_klv(0, data))
    assert [reading.latitude for reading in readings] == [pytest.approx(10)]
    assert [(record.levelno, record.message) for record in caplog.records] == [
        (logging.WARNING, "cam: KLV packets with a wrong checksum are dropped.")
    ]


def test_live_klv_is_used_if_no_checksum_is_ever_valid(caplog):
    readings = list(
        LiveReconciler("cam", SETTINGS).read_klv(0, 9 * corrupt_checksum(encode_packet(north=20)))
    )
    assert [reading.latitude for reading in readings] == pytest.approx([20] * 5)
    assert "no KLV packet has a valid checksum" in caplog.text


def test_pushed_pitch_with_the_wrong_sign_is_ignored_with_a_warning(caplog):
    reading = LiveReconciler("cam", SETTINGS).reconcile_reading(Reading(0, 54, 7, pitch_deg=-90))
    assert reading == Reading(0, 54, 7)
    assert Conflict.IMPLAUSIBLE_ANGLES in caplog.text
