import json
import re
from fractions import Fraction

import av
import pytest
from typer.testing import CliRunner

from masthead.cli.main import app
from masthead_ingest.segmenter import segment_recording
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import list_source_files, open_source
from masthead_shared.errors import MastheadError
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.v1.header_pb2 import Header
from tests.ingest.telemetry.log_writers import encode_packet, format_cue, format_subtitles
from tests.support.clips import write_frames, write_video

CLIMB_CUES = [format_cue(up=50 + 10 * second) for second in range(3)]


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "DJI.0001.MP4", 21, fps=10)


def read_headers(source):
    segments = segment_recording(source, Header(run_id="run"), MemoryFrameStore(), IngestSettings())
    return [segment.header for segment in segments if segment.frames]


def assert_climb_heights(source):
    headers = read_headers(source)
    assert len(headers) > 5
    assert [header.telemetry.height_m for header in headers] == pytest.approx(
        [50 + 10 * header.time_s for header in headers]
    )


def copy_with_track(video, target, codec, payloads):
    """Copy `video` to `target` with an additional track that has one packet per second."""
    with av.open(video) as source, av.open(target, "w") as copy:
        video_stream = copy.add_stream_from_template(source.streams.video[0])
        track = copy.add_data_stream(codec) if codec == "klv" else copy.add_mux_stream(codec)
        packets = [packet for packet in source.demux() if packet.size]
        for packet in packets:
            packet.stream = video_stream
        for second, payload in enumerate(payloads):
            packet = av.Packet(payload)
            packet.stream, packet.time_base, packet.duration = track, Fraction(1, 1000), 1000
            packet.pts = packet.dts = 1000 * second
            packets.append(packet)
        copy.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return target


@pytest.mark.parametrize("suffix", [".SRT", ".srt"])
def test_sidecar_subtitles_are_read(video, suffix):
    video.with_suffix(suffix).write_text(format_subtitles(CLIMB_CUES), encoding="utf-8-sig", newline="\r\n")
    assert_climb_heights(open_source(video, IngestSettings()))


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mov_text"), ("a.mkv", "subrip")])
def test_embedded_subtitles_are_read(video, name, codec):
    payloads = [len(text).to_bytes(2) * (codec == "mov_text") + text.encode() for text in CLIMB_CUES]
    assert_climb_heights(
        open_source(copy_with_track(video, video.with_name(name), codec, payloads), IngestSettings())
    )


def test_embedded_klv_provides_utc(video):
    payloads = [encode_packet(1000 + second, north=54 + second / 1000) for second in range(3)]
    stream = copy_with_track(video, video.with_name("a.ts"), "klv", payloads)
    middle = read_headers(open_source(stream, IngestSettings()))[5]
    assert middle.telemetry.latitude == pytest.approx(54 + middle.time_s / 1000, abs=3e-4)
    assert middle.capture_time.ToMilliseconds() / 1000 == pytest.approx(1000 + middle.time_s, abs=0.3)


def test_explicit_file_takes_precedence_and_must_be_readable(video, tmp_path):
    video.with_suffix(".SRT").write_text(format_subtitles([format_cue(up=1)]))
    (tmp_path / "log.csv").write_text("time_s,height_m\n0,50\n2,70\n")
    assert_climb_heights(open_source(video, IngestSettings(), tmp_path / "log.csv"))
    with pytest.raises(MastheadError, match=r"other\.csv: No such file"):
        open_source(video, IngestSettings(), tmp_path / "other.csv")


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        (".SRT", b"", "is empty"),
        (".SRT", format_subtitles(["Hello"]).encode(), "contains no telemetry"),
        (".SRT", format_subtitles(CLIMB_CUES).encode("utf-16"), "is not UTF-8"),
        (".csv", b"name,age\n", "has no header row"),
        (".klv", bytes(2000), "exceeds 0.001 MB"),
    ],
)
def test_invalid_sidecar_gives_one_warning_and_the_run_continues(video, suffix, content, cause):
    video.with_suffix(suffix).write_bytes(content)
    source = open_source(video, IngestSettings(max_telemetry_megabytes=0.001 if suffix == ".klv" else 1))
    (warning,) = source.info.warnings
    assert f"DJI.0001{suffix}: {cause}" in warning
    assert not any(header.HasField("telemetry") for header in read_headers(source))


def test_unrelated_csv_does_not_shadow_the_subtitles(video):
    video.with_suffix(".csv").write_text("name,age\nAda,36\n")
    video.with_suffix(".SRT").write_text(format_subtitles(CLIMB_CUES))
    source = open_source(video, IngestSettings())
    assert_climb_heights(source)
    assert re.search(r"0001\.SRT: is used instead of .*0001\.csv: has no header row", source.info.warnings[0])
    assert video.with_suffix(".SRT") in list_source_files(video)
    assert len(CliRunner().invoke(app, ["telemetry", str(video)]).stdout.splitlines()) == 1 + len(CLIMB_CUES)


def test_unrelated_csv_does_not_shadow_the_embedded_track(video):
    copy = copy_with_track(video, video.with_name("a.mkv"), "subrip", [text.encode() for text in CLIMB_CUES])
    copy.with_suffix(".csv").write_text("name,age\n")
    assert_climb_heights(open_source(copy, IngestSettings()))


def test_concatenated_subtitles_do_not_mix_two_flights(video):
    video.with_suffix(".SRT").write_text(
        format_subtitles(CLIMB_CUES) + format_subtitles([format_cue(up=1)] * 3)
    )
    source = open_source(video, IngestSettings())
    assert "timestamps restart" in source.info.warnings[0]
    assert_climb_heights(source)


def test_frame_directory_with_seadronessee_annotations(tmp_path):
    names = [f"{index}.png" for index in range(7)]
    write_frames(tmp_path, names)
    images = [{"file_name": name, "meta": {"altitude": 50 + 2 * index}} for index, name in enumerate(names)]
    (tmp_path / "annotations.json").write_text(json.dumps({"images": images}))
    assert_climb_heights(open_source(tmp_path, IngestSettings(fps=5)))


def test_command_prints_parsed_values_and_warns_of_missing_fields(video):
    video.with_suffix(".SRT").write_text(format_subtitles([format_cue("phantom")]))
    result = CliRunner().invoke(app, ["telemetry", str(video), "--pitch", "90", "--takeoff-height", "12"])
    assert result.stdout.splitlines()[1:] == ["0,54.3,7.2,62,,90,,,,2017-08-05T14:11:51.000"]
    assert "has no camera heading, no lens (set --lens)" in result.stderr
    assert "--utc-offset" in result.stderr


def test_command_output_can_be_redirected_to_the_sidecar_csv(video):
    video.with_suffix(".SRT").write_text(format_subtitles([format_cue("phantom")]))
    table = video.with_suffix(".csv")
    table.touch()
    table.write_text(CliRunner().invoke(app, ["telemetry", str(video)]).stdout)
    result = CliRunner().invoke(app, ["telemetry", str(video), "--takeoff-height", "12"])
    assert result.stdout.splitlines()[1].startswith("0,54.3,7.2,50,")
    assert f"{table}: has no heights relative to take-off" in result.stderr
