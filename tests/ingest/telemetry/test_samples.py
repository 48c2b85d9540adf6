"""Real files. Each expected value is copied from the file's own text, or is stated elsewhere in the file."""

from datetime import UTC, datetime

import pytest

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.conversion import populate_header
from masthead_ingest.telemetry.discovery import read_log
from masthead_ingest.telemetry.formats import klv
from masthead_shared.errors import MastheadError
from masthead_shared.geolocation import earth
from masthead_shared.geolocation.locate import locate_boxes
from masthead_shared.v1.geometry_pb2 import Box
from masthead_shared.v1.header_pb2 import Header

SETTINGS = IngestSettings()
SUBTITLES = {
    # readings; the first one's time, latitude, longitude, height above take-off and clock; its other values
    "air2s.srt": (
        17,
        0,
        41.424724,
        2.234156,
        None,
        "2022-08-07 13:40:40.774",
        {"altitude_m": 117, "focal_length_mm": 24},
    ),
    "air3s.SRT": (5, 0, 34.270373, -84.17616, 0, "2026-05-17 08:28:30.219", {"focal_length_mm": 24}),
    "broken_incomplete.SRT": (19, 1, -34.7383, -58.4563, 20.1, "2017-07-03 10:15:03", {}),
    "enterprise_gimbal.SRT": (
        455,
        0,
        47.774885,
        14.183127,
        58.277,
        "2024-08-22 07:47:45.379",
        {"heading_deg": 0, "pitch_deg": 89.1, "roll_deg": 0, "focal_length_mm": 40, "zoom": 1},
    ),
    "matrice_300.srt": (381, 0, 36.6146, -6.112, 0.3, "2022-06-21 16:06:17", {}),
    "mavic_2_style.SRT": (468, 0, -20.2533, 149.0251, None, "2017-08-05 14:11:51.393", {}),
    "mavic_2pro_new.SRT": (
        8952,
        0,
        -35.080155,
        -60.286702,
        None,
        "2019-09-27 10:28:08.438",
        {"focal_length_mm": 28},
    ),
    "mavic_mini.SRT": (117, 0, 48.0771, -121.7458, 200.7, None, {}),
    "mavic_pro.SRT": (468, 1, -20.2533, 149.0251, 1.9, "2017-08-05 14:11:51", {}),
    "mini4pro.SRT": (2, 0, 59, 18, 1, None, {}),
    "neo2_no_gps.SRT": (6, 0, None, None, 0.4, "2026-05-31 16:15:29.797", {}),
    "old_format.SRT": (468, 1, -20.2533, 149.0251, 1.9, "2017-08-05 14:11:51", {}),
    "p4_rtk.SRT": (
        55,
        0,
        -34.237922,
        -58.851745,
        85.8,
        None,
        {"heading_deg": 110.4, "pitch_deg": 24.4, "roll_deg": 0, "aircraft_heading_deg": 110.1},
    ),
}


def parse_timestamp_s(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def get_present_fields(reading):
    return {
        name: value for name, value in reading._asdict().items() if value is not None and "error" not in name
    }


def assert_fields_equal(reading, **expected):
    assert get_present_fields(reading) == pytest.approx(
        {name: value for name, value in expected.items() if value is not None}, abs=1e-6
    )


@pytest.mark.parametrize("name", SUBTITLES)
def test_every_subtitle_dialect_is_parsed(data, name):
    count, time_s, latitude, longitude, height_m, clock, other_fields = SUBTITLES[name]
    readings = read_log(data / "telemetry/srt" / name, SETTINGS).readings
    position = {"latitude": latitude, "longitude": longitude, "above_takeoff_m": height_m}
    assert len(readings) == count
    assert_fields_equal(
        readings[0], time_s=time_s, local_s=parse_timestamp_s(clock), **position, **other_fields
    )
    assert all(
        get_present_fields(reading).keys() >= get_present_fields(readings[0]).keys() for reading in readings
    )


def test_subtitles_without_timing_lines_use_their_timestamps(data):
    last = read_log(data / "telemetry/srt/mavic_2_style.SRT", SETTINGS).readings[-1]
    assert last.time_s == pytest.approx(7 * 60 + 48)  # 14:11:51 to 14:19:39


def test_late_gps_fix_is_used_from_then_on(data):
    readings = read_log(data / "telemetry/srt/neo2_no_gps.SRT", SETTINGS).readings
    assert [reading.latitude for reading in readings] == [None] * 3 + [32.848932] * 3


def test_corrupt_subtitles_are_reported(data):
    assert read_log(data / "telemetry/srt/broken_incomplete.SRT", SETTINGS).warnings == [
        "1 of its 20 subtitles could not be parsed."
    ]
    with pytest.raises(MastheadError, match=r"broken_empty\.SRT: is empty"):
        read_log(data / "telemetry/srt/broken_empty.SRT", SETTINGS)


def test_misb_example_packet_is_parsed(data):
    (reading,) = read_log(data / "telemetry/klv/one_packet.bin", SETTINGS).readings
    assert (reading.latitude, reading.longitude) == pytest.approx((60.1768229669783, 128.426759042045))
    assert (reading.altitude_m, reading.horizontal_fov_deg) == pytest.approx((14190.72, 144.5713))
    assert reading.utc_s == parse_timestamp_s("2009-01-12 22:08:22")


def test_klv_rays_hit_the_frame_centers_that_the_aircraft_computed(data):
    path = data / "telemetry/klv/cheyenne.bin"
    readings, packets = read_log(path, SETTINGS).readings, list(klv.parse_packets(path.read_bytes()))
    assert len(readings) == 407
    relative_errors = []
    for reading, packet in zip(readings, packets, strict=True):
        header = Header(width=1280, height=720)
        populate_header(header, reading, SETTINGS)
        (actual,) = locate_boxes(header, [Box(x=639, y=359, width=2, height=2)], [False])
        center = [
            int.from_bytes(packet.items[tag], signed=True) * maximum / (2**31 - 1)
            for tag, maximum in ((23, 90), (24, 180))
        ]
        error_m, range_m = abs(
            earth.compute_offsets(
                *center, [actual.latitude, reading.latitude], [actual.longitude, reading.longitude]
            )
        )
        relative_errors.append(error_m / range_m)
        assert error_m < actual.error_radius_m
    assert sorted(relative_errors)[len(relative_errors) // 2] < 0.01


def test_klv_inside_a_transport_stream(data):
    readings = read_log(data / "telemetry/klv/h264_klv.ts", SETTINGS).readings
    assert len(readings) == 30
    assert readings[-1].time_s == pytest.approx(1, abs=0.15)
    assert readings[0].utc_s == pytest.approx(0x000459F4A6AA4AA8 / 1e6, abs=1e-3)
    assert (readings[0].latitude, readings[0].longitude) == pytest.approx(
        (60.1768229669783, 128.426759042045)
    )


def test_dji_photo(data):
    (reading,) = read_log(data / "telemetry/photos/DJI_0018.JPG", SETTINGS).readings
    position = {"latitude": 46 + 50 / 60 + 33.3855 / 3600, "longitude": -(91 + 59 / 60 + 40.4156 / 3600)}
    camera = {
        "heading_deg": 45,
        "pitch_deg": 89.9,
        "roll_deg": 0,
        "focal_length_mm": 20,
        "aircraft_heading_deg": 46,
    }
    clock = parse_timestamp_s("2016-06-23 16:31:59")
    assert_fields_equal(reading, time_s=0, above_takeoff_m=39.8, local_s=clock, **position, **camera)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("high/48.jpg", (47.67192569444444, 9.270509758333334, 226.819, 90, None, None)),
        ("low/460.jpg", (53.7219727472222, 7.16098848333333, 81.28, 90, None, None)),
        (
            "oblique/15971.jpg",
            (47.672256, 9.270402, 49.9975617, 29.1, 284, parse_timestamp_s("2020-08-27 12:02:21")),
        ),
    ],
)
def test_seadronessee_labels(data, image, expected):
    (reading,) = read_log(data / "seadronessee" / image, SETTINGS).readings
    actual = (
        reading.latitude,
        reading.longitude,
        reading.above_takeoff_m,
        reading.pitch_deg,
        reading.heading_deg,
        reading.utc_s,
    )
    assert actual == pytest.approx(expected, abs=1e-6)
