import csv
import io
import math
import struct

import av
import pytest
from pymavlink.dialects.v20 import ardupilotmega as dialect
from typer.testing import CliRunner

from masthead.cli.main import app
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import open_source
from masthead_ingest.telemetry.alignment import VideoTiming, align_flight_log
from masthead_ingest.telemetry.formats.csv_table import parse_csv
from masthead_ingest.telemetry.formats.dji_subtitles import parse_subtitles
from masthead_ingest.telemetry.formats.djmd import parse_djmd
from masthead_ingest.telemetry.formats.mavlink import parse_tlog
from masthead_ingest.telemetry.loading import load_telemetry
from masthead_ingest.telemetry.reading import Reading, TelemetryLog
from masthead_shared.errors import MastheadError
from tests.ingest.telemetry.log_writers import format_airdata, format_cue, format_subtitles
from tests.ingest.telemetry.synthetic_flight import stamp_header
from tests.support.clips import write_video

SETTINGS = IngestSettings()
START_UTC_S = 1_700_000_000


def format_flight(recordings_s=(), speed_deg_s=1e-4):
    """A flight of 60 s to the north. The heading in degrees equals the log's time in seconds."""
    return format_airdata(
        (
            time_s,
            54 + speed_deg_s * time_s,
            7,
            50,
            time_s,
            time_s,
            80,
            any(a <= time_s <= b for a, b in recordings_s),
        )
        for time_s in (n / 5 for n in range(301))
    )


def format_video_subtitles(start_s, speed_deg_s=1e-4):
    return format_subtitles(format_cue("mini", 54 + speed_deg_s * (start_s + n), 7) for n in range(6))


def find_offset_s(flight_text, video_log=None, creation_utc_s=None, **settings):
    timing = VideoTiming(5, creation_utc_s)
    flight_log = parse_csv(flight_text, "a.csv")
    return align_flight_log("a.csv", flight_log, video_log, timing, IngestSettings(**settings)).offset_s


def test_log_is_aligned_by_path():
    assert find_offset_s(format_flight(), parse_subtitles(format_video_subtitles(21.3))) == pytest.approx(
        21.3
    )


def test_log_of_another_flight_is_refused():
    with pytest.raises(MastheadError, match="Use the log of the same flight"):
        find_offset_s(format_flight([(10, 15)]), parse_subtitles(format_video_subtitles(200)))


def test_hover_is_aligned_by_the_recording_flag():
    flight = format_flight([(2, 20), (30, 35)], speed_deg_s=0)
    assert find_offset_s(flight, parse_subtitles(format_video_subtitles(0, speed_deg_s=0))) == 30


@pytest.mark.parametrize("time_zone_h", [0, -8, 5.5])
def test_clock_selects_among_equal_recordings_in_any_time_zone(time_zone_h):
    creation_utc_s = START_UTC_S + 41 + 3600 * time_zone_h
    assert find_offset_s(format_flight([(10, 15), (40, 45)]), creation_utc_s=creation_utc_s) == 40


def test_local_clock_is_used_with_its_offset():
    video_log = TelemetryLog("", [Reading(0, local_s=START_UTC_S + 7200 + 33)])
    assert find_offset_s(format_flight(), video_log, utc_offset_h=2) == pytest.approx(33)


def test_ambiguous_alignment_is_refused_unless_the_offset_is_set():
    flight = format_flight([(10, 15), (40, 45)])
    with pytest.raises(MastheadError, match=r"telemetry_offset_s .* start at 10\.0 s, 40\.0 s"):
        find_offset_s(flight)
    assert find_offset_s(flight, telemetry_offset_s=40) == 40


@pytest.mark.parametrize("name", ["a.csv", "elsewhere.csv"])
def test_flight_log_supplies_the_angles_and_the_subtitles_the_zoom(tmp_path, name):
    video = write_video(tmp_path / "a.mp4", 51, fps=10)
    video.with_suffix(".SRT").write_text(format_video_subtitles(20).replace("F/2.8,", "DZOOM 2.000,"))
    (tmp_path / name).write_text(format_flight())
    info = open_source(video, IngestSettings(lens_mm=8.75), None if name == "a.csv" else tmp_path / name).info
    header = stamp_header(info, 2)
    actual = header.telemetry.heading_deg, header.telemetry.pitch_deg, header.telemetry.horizontal_fov_deg
    assert actual == pytest.approx((22, 80, 90))
    assert header.capture_time.ToMilliseconds() == 1000 * (START_UTC_S + 22)
    assert "the video starts at 20.0 s of this log" in info.warnings[0]


def test_log_is_aligned_by_the_creation_time_of_the_video(tmp_path):
    with (
        av.open(write_video(tmp_path / "b.mp4", 21, fps=10)) as source,
        av.open(tmp_path / "a.mp4", "w") as copy,
    ):
        copy.metadata["creation_time"] = "2023-11-14T22:13:50Z"
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            copy.mux(packet)
    (tmp_path / "a.csv").write_text(format_flight())
    telemetry = stamp_header(open_source(tmp_path / "a.mp4", SETTINGS).info, 1).telemetry
    assert telemetry.heading_deg == pytest.approx(31)
    assert telemetry.errors.position_m > 4 * 11 / 1.96  # the clock may be 4 s wrong, at 11 m/s


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", format_flight(speed_deg_s=-1e-4), "does not contain the video's"),
        ("a.tlog", "text", "contains no telemetry"),
        ("a.Klv", "text", "contains no telemetry"),
        ("a.mp4.gpx", "<gpx/>", "not supported"),
        ("a.csv", None, "No such file"),
    ],
    ids=range(6),
)
def test_every_unreadable_sidecar_is_reported(tmp_path, name, content, cause):
    (tmp_path / "a.srt").write_text(format_video_subtitles(20))
    if content is None:
        (tmp_path / name).symlink_to("absent")
    else:
        (tmp_path / name).write_text(content)
    path, log = load_telemetry(tmp_path / "a.mp4", list, VideoTiming(5), SETTINGS)
    assert path.name == "a.srt"
    assert name in log.warnings[0]
    assert cause in log.warnings[0]


def test_truncated_last_row_is_ignored():
    log = parse_csv(format_flight()[:-15], "a.csv")
    assert (log.readings[-1].time_s, log.warnings) == (
        pytest.approx(59.8),
        ["its last row is truncated, and is ignored."],
    )


def test_thousands_separator_in_milliseconds_is_refused():
    with pytest.raises(MastheadError, match=r"line 7: time\(millisecond\) is '1\.000'"):
        parse_csv(format_flight().replace("\n1000,", "\n1.000,"), "a.csv")


def test_dji_flight_record_with_a_local_clock_and_feet():
    log = parse_csv(
        "sep=,\nCUSTOM.date [local],CUSTOM.updateTime [local],OSD.latitude,OSD.longitude,OSD.height [ft],"
        "OSD.yaw,GIMBAL.pitch,GIMBAL.yaw,CAMERA.isVideo\n"
        "1/2/1970,1:00:00.25 PM,54.3,7.2,100,-20,-45,-21,False\n"
        "1/2/1970,1:00:01 PM,54.3,7.2,100,-20,-45,-21,True\n",
        "a.csv",
    )
    expected = Reading(0.75, 54.3, 7.2, above_takeoff_m=30.48, heading_deg=-21, pitch_deg=45)
    assert log.readings[1] == expected._replace(local_s=37 * 3600 + 1, aircraft_heading_deg=-20)
    assert log.recordings_s == [(0.75, 0.75)]


def encode_record(message, system_id=1, **options):
    return (START_UTC_S * 10**6).to_bytes(8) + message.pack(dialect.MAVLink(None, system_id, 1), **options)


POSITION = dialect.MAVLink_global_position_int_message(
    0, -353_000_000, 1_491_000_000, 0, 40_000, 0, 0, 0, 35_000
)


def create_gimbal_status(flags, yaw_deg, pitch_deg):
    yaw, pitch = math.radians(yaw_deg) / 2, math.radians(pitch_deg) / 2
    quaternion = [
        math.cos(yaw) * math.cos(pitch),
        -math.sin(yaw) * math.sin(pitch),
        math.cos(yaw) * math.sin(pitch),
        math.sin(yaw) * math.cos(pitch),
    ]
    return dialect.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, flags, quaternion, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("gimbal", "expected"),
    [
        (dialect.MAVLink_mount_status_message(0, 0, -6000, 0, 3000), (20, 60)),
        (dialect.MAVLink_mount_status_message(0, 0, 0, 0, 0), (None, None)),
        (dialect.MAVLink_mount_orientation_message(0, 0, -60, 30), (20, 60)),
        (create_gimbal_status(0, 30, -60), (20, 60)),
        (create_gimbal_status(dialect.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME, 30, -60), (30, 60)),
        (create_gimbal_status(dialect.GIMBAL_DEVICE_FLAGS_YAW_LOCK, 30, -90), (30, 90)),
    ],
)
def test_mavlink_gimbal_messages(gimbal, expected):
    (reading,) = parse_tlog(encode_record(gimbal) + encode_record(POSITION)).readings
    assert (reading.latitude, reading.longitude, reading.above_takeoff_m) == (-35.3, 149.1, 40)
    assert (reading.heading_deg, reading.pitch_deg) == pytest.approx(expected, abs=0.01)


def test_corrupt_mavlink_record_loses_no_other_record():
    record = encode_record(POSITION, force_mavlink1=True)
    data = record + record[:20] + encode_record(POSITION) + record[:-1] + b"?" + record + record[:-3]
    assert [reading.latitude for reading in parse_tlog(data).readings] == [-35.3] * 3


def test_second_mavlink_vehicle_is_reported():
    log = parse_tlog(encode_record(POSITION) + 2 * encode_record(POSITION, system_id=2))
    assert (len(log.readings), log.warnings) == (2, ["has the vehicles [1, 2]. Only system 2 is used."])


def encode_protobuf(fields):
    """An int is a varint, a float a double, a one-element tuple a float, and a dict a message."""

    def encode_varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)

    data = b""
    for number, value in fields.items():
        match value:
            case int():
                data += bytes([number << 3]) + encode_varint(value % 2**64)
            case float():
                data += struct.pack("<Bd", number << 3 | 1, value)
            case (single,):
                data += struct.pack("<Bf", number << 3 | 5, single)
            case _:
                body = value if isinstance(value, bytes) else encode_protobuf(value)
                data += bytes([number << 3 | 2]) + encode_varint(len(body)) + body
    return data


def encode_djmd(coordinates, protocol=b"dvtm_Mini4_Pro.proto"):
    aircraft = {3: {1: 20, 3: -1005}, 4: {1: coordinates, 2: 300_000}, 5: {1: (50_000,)}}
    frame = {2: {6: {1: (2,)}}, 3: aircraft, 4: {3: {1: -600, 3: -1000}}}
    return encode_protobuf({1: {1: {1: protocol}}, 3: frame})


@pytest.mark.parametrize(
    "coordinates",
    [{2: math.radians(54.3), 3: math.radians(-1.2)}, {1: 1, 2: 54.3, 3: -1.2}, {2: 54.3, 3: -1.2}],
)
def test_djmd_of_an_aircraft(coordinates):
    (reading,) = parse_djmd([(0, b"\xff\xff"), (1, encode_djmd(coordinates))]).readings
    angles = {"heading_deg": -100, "pitch_deg": 60, "roll_deg": 0, "aircraft_heading_deg": -100.5}
    assert reading == pytest.approx(Reading(1, 54.3, -1.2, above_takeoff_m=50, **angles))


def test_djmd_digital_zoom_is_read_where_the_protocol_has_it():
    assert parse_djmd([(0, encode_djmd({2: 54.3, 3: 7.2}, b"dvtm_pm320.proto"))]).readings[0].zoom == 2


def test_djmd_supplies_the_angles_that_the_subtitles_lack(tmp_path):
    cue = "[focal_len: 24.00] [latitude: 54.300000] [longitude: 7.200000] [rel_alt: 50.0]"
    (tmp_path / "a.srt").write_text(format_subtitles([cue] * 2))
    djmd = parse_djmd([(second, encode_djmd({2: 54.3, 3: 7.2})) for second in range(2)])
    _, log = load_telemetry(tmp_path / "a.mp4", lambda: [djmd], VideoTiming(1), SETTINGS)
    assert [(each.heading_deg, each.pitch_deg, each.focal_length_mm) for each in log.readings] == [
        (-100, 60, 24)
    ] * 2


def run_telemetry_command(*arguments):
    result = CliRunner().invoke(app, ["telemetry", *map(str, arguments)])
    return list(csv.DictReader(io.StringIO(result.stdout))), result.stderr


@pytest.mark.parametrize(
    ("name", "row_count", "index", "expected"),
    [
        (
            "flight-logs/airdata.csv",
            6074,
            0,
            {"latitude": 38.721526, "longitude": -121.169326, "heading_deg": 312.4},
        ),
        ("flight-logs/litchi.csv", 599, 598, {"height_m": 61.265, "pitch_deg": 69.5, "heading_deg": 93.5}),
        ("flight-logs/dji-flight-record.csv", 599, 598, {"height_m": 64.2, "pitch_deg": 89.9}),
        ("mavlink/gimbal.tlog", 2833, 149, {"latitude": -35.3623302, "longitude": 149.165751}),
        ("djmd/osmo-action5.MP4", 125, 0, {"latitude": 50.890765, "longitude": 6.6743936}),
        ("srt/autel_excerpt.srt", 2, 0, {"latitude": 32.593742, "longitude": -97.109543, "pitch_deg": 40.3}),
    ],
)
def test_command_prints_the_known_values_of_real_files(data, name, row_count, index, expected):
    rows, _ = run_telemetry_command(data / "telemetry" / name)
    assert len(rows) == row_count
    assert {column: float(rows[index][column]) for column in expected} == pytest.approx(expected, abs=5e-7)


def test_real_mavlink_2_log_without_a_fix(data):
    rows, stderr = run_telemetry_command(data / "telemetry/mavlink/v2-no-fix.tlog")
    assert [row["latitude"] for row in rows] == [""] * 36
    assert "has no GPS fix" in stderr


def test_real_airdata_log_supplies_the_heading_for_its_subtitles(data):
    directory = data / "telemetry/flight-logs"
    rows, stderr = run_telemetry_command(
        directory / "airdata-same-flight.srt", "--telemetry", directory / "airdata.csv"
    )
    # The log's isVideo column, which path matching does not use, rises at 228.3 s.
    assert float(stderr.partition("the video starts at ")[2].split()[0]) == pytest.approx(228.3, abs=1)
    first = next(row for row in rows if row["time_s"] == "0")
    assert (first["heading_deg"], first["pitch_deg"]) == ("352.3", "6.7")
    assert 1.96 * float(first["heading_error_deg"]) > 27.3  # the compass reads 19.6
