import contextlib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.export import format_csv_rows
from masthead_ingest.telemetry.formats.csv_table import parse_csv
from masthead_ingest.telemetry.formats.dji_subtitles import parse_subtitles
from masthead_ingest.telemetry.formats.image_metadata import ImageMetadataReader
from masthead_ingest.telemetry.formats.klv import UNIVERSAL_KEY, parse_klv
from masthead_ingest.telemetry.reading import Reading, TelemetryLog
from masthead_shared.errors import MastheadError
from tests.ingest.telemetry.log_writers import DIALECTS, encode_packet, format_cue, format_subtitles

latitudes = st.floats(-89, 89).filter(lambda degrees: abs(degrees) > 0.01)
longitudes = st.floats(-180, 180)


@given(st.sampled_from(list(DIALECTS)), latitudes, longitudes, st.floats(-50, 500))
def test_subtitles_round_trip(dialect, north, east, up):
    (reading,) = parse_subtitles(format_subtitles([format_cue(dialect, north, east, up)])).readings
    assert (reading.latitude, reading.longitude) == pytest.approx((north, east), abs=1e-6)
    assert reading.above_takeoff_m == pytest.approx(up, abs=0.051)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_truncated_subtitles_yield_no_wrong_value(dialect):
    text = format_subtitles([format_cue(dialect, 54.345678, -17.234567, 123.4)] * 2)
    for length in range(len(text)):
        for reading in parse_subtitles(text[:length]).readings:
            assert (reading.latitude, reading.longitude) in [(54.345678, -17.234567), (None, None)]
            assert reading.above_takeoff_m in (123.4, None)


@given(
    st.lists(
        st.sampled_from([*format_subtitles(map(format_cue, DIALECTS)).split(" "), "\n\n", "9" * 400, "nan"])
        | st.text()
    )
)
def test_arbitrary_text_yields_only_valid_values(pieces):
    for reading in parse_subtitles(" ".join(pieces)).readings:
        assert reading == reading.drop_invalid_values()


@pytest.mark.parametrize(
    ("lenses", "expected_mm"),
    [
        ([("240", "10000"), ("240", "20000")], [24, 48]),
        ([("24.00", "1.00"), ("48.00", "2.00")], [24, 48]),
        ([("24.00", "1.00"), ("162.00", "1.00")], [24, 162]),
    ],
)
def test_zoom_is_applied_once(lenses, expected_mm):
    log = parse_subtitles(
        format_subtitles(f"[focal_len : {mm}] [dzoom_ratio: {zoom}, delta:0]" for mm, zoom in lenses)
    )
    assert [reading.focal_length_mm * (reading.zoom or 1) for reading in log.readings] == expected_mm


@given(latitudes, longitudes, st.binary(max_size=40))
@example(1.0, 0.0, b"\x1e")  # a stray key whose length covers the start of the next packet
def test_klv_round_trips_among_other_bytes(north, east, padding):
    data = (
        padding
        + encode_packet(100, north, east)
        + padding
        + UNIVERSAL_KEY
        + padding
        + encode_packet(101.5, north, east)
    )
    readings = parse_klv([(None, data)]).readings
    assert [reading.time_s for reading in readings] == [0, 1.5]
    assert (readings[1].latitude, readings[1].longitude) == pytest.approx((north, east), abs=1e-6)


@given(st.integers(0, len(encode_packet()) - 1), st.integers(1, 255))
def test_corrupt_klv_packet_is_dropped_and_the_next_is_read(index, xor_mask):
    corrupt = bytearray(encode_packet(101, north=10))
    corrupt[index] ^= xor_mask
    readings = parse_klv([(None, encode_packet(100) + corrupt + encode_packet(102))]).readings
    assert [reading.time_s for reading in readings] == [0, 2]


@pytest.mark.parametrize(
    ("angles", "expected"),
    [
        ({"heading": 350, "azimuth": 30, "elevation": -20}, (20, 20, 0)),
        ({"roll": 10, "azimuth": 90, "elevation": -20}, (90, 30, 0)),  # banked toward the viewing direction
        ({"roll": 10, "elevation": 0}, (0, 0, 10)),
        ({"heading": 120, "elevation": -90}, (120, 90, 0)),
    ],
)
def test_klv_sensor_angles_compose_with_the_airframe_attitude(angles, expected):
    (reading,) = parse_klv([(0, encode_packet(**angles))]).readings
    assert (reading.heading_deg, reading.pitch_deg, reading.roll_deg) == pytest.approx(expected, abs=0.01)


def test_omitted_klv_values_are_retained_for_thirty_seconds():
    chunks = [
        (0, encode_packet()),
        (5, encode_packet(tags=[2, 13, 14])),
        (40, encode_packet(tags=[2, 13, 14])),
    ]
    assert [reading.pitch_deg for reading in parse_klv(chunks).readings] == pytest.approx([45, 45, None])


@given(latitudes, longitudes, st.none() | st.floats(0, 359), st.floats(0, 90), st.integers(0, 2**31))
def test_exported_csv_round_trips(north, east, heading, pitch, utc_s):
    written = Reading(1.5, north, east, 40, heading_deg=heading, pitch_deg=pitch, utc_s=utc_s)
    text = "".join(format_csv_rows(TelemetryLog("", [written]), (16, 9), IngestSettings()))
    assert parse_csv(text, "a.csv").readings == [pytest.approx(written, abs=1e-3)]


@pytest.mark.parametrize(
    "text",
    [
        "time_s;latitude;longitude;height_m\n0,5;54,3;-7,2;50\n;;;\n",
        'Flight 3,,,\n\n"Time (s)", Lat ,Lon,Height (m),remark\n"0.5",54.3,-7.2,5E+01,"calm, sunny"\n',
        "height_m\tlongitude\tlatitude\ttime_s\tpitch_deg\n50\t\N{MINUS SIGN}7.2\t54.3°\t.5\tN/A\n",
    ],
)
def test_spreadsheet_dialects_are_parsed(text):
    assert parse_csv(text, "a.csv").readings == [Reading(0.5, 54.3, -7.2, 50)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,54.3,7.2,-90", "line 3: pitch_deg is -90. Positive is down"),
        ("1,154.3,7.2,90", "line 3: latitude is 154.3"),
        ("1,54.3N,7.2,90", "line 3: latitude is '54.3N'"),
        ("1,54,3,7,2,90", "line 3: has more cells"),
        (",54.3,7.2,90", "line 3: has no time_s"),
    ],
)
def test_invalid_row_is_reported_with_its_line_number(row, message):
    with pytest.raises(MastheadError, match=message):
        parse_csv(f"time_s,latitude,longitude,pitch_deg\n0,54.3,7.2,90\n{row}\n", "a.csv")


@given(st.text(st.sampled_from('0123456789.,;-e"\n\r# Z:T')))
def test_arbitrary_csv_is_parsed_or_raises_masthead_error(rows):
    with contextlib.suppress(MastheadError):
        assert all(
            reading == reading.drop_invalid_values()
            for reading in parse_csv("time_s,lat,lon,utc\n" + rows, "a").readings
        )


def test_exif_with_southern_latitude_and_time_zone(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (151.0, 15.0, 0.0)}
    exif[ExifTags.IFD.Exif] = {36867: "1970:01:02 10:00:00", 36881: "+10:00"}
    xmp = b"<drone-dji:GimbalYawDegree>-90.5</drone-dji:GimbalYawDegree>"
    Image.new("RGB", (64, 48)).save(tmp_path / "a.jpg", exif=exif, xmp=xmp)
    reading = ImageMetadataReader().read(tmp_path / "a.jpg")
    assert (reading.latitude, reading.longitude, reading.heading_deg, reading.utc_s) == (
        -33.5,
        151.25,
        -90.5,
        86_400,
    )
