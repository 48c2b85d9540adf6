import os

import av
import numpy as np
import pytest

from masthead_ingest.frame import Frame
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import iterate_frames, open_source
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer, downsample_image
from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED, GAP_CAUSE_OUTAGE
from tests.support.clips import (
    corrupt_file,
    list_frames,
    list_gaps,
    render_frame,
    segment_source,
    truncate_file,
    write_video,
)

INDEX_FIRST = {"container_options": {"movflags": "faststart"}}
CONTAINERS = {
    "indexed.mp4": INDEX_FIRST,
    "fragmented.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mov": {"codec": "libx265", **INDEX_FIRST},
    "plain.mkv": {},
    "longer-sound.mkv": {"audio_s": 4},
    "plain.ts": {},
    "reordered.avi": {},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
    "longer-sound.flv": {"audio_s": 4},
    "raw.h264": {},
}
PIXEL_FORMATS = {
    "h264": {},
    "hevc": {"codec": "libx265"},
    "hevc 10-bit": {"codec": "libx265", "pixel_format": "yuv420p10le"},
    "full range": {"pixel_format": "yuvj420p"},
    "full range 4:2:2": {"pixel_format": "yuvj422p"},
    "4:2:2 10-bit": {"pixel_format": "yuv422p10le"},
    "rgb": {"codec": "ffv1", "pixel_format": "bgr0"},
}


def read_frames(path, **settings) -> list[Frame]:
    return list(iterate_frames(open_source(path, IngestSettings(**settings))))


def compute_mean_difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("variant", PIXEL_FORMATS)
def test_every_pixel_format_decodes_to_the_same_frame(tmp_path, variant):
    frame = read_frames(write_video(tmp_path / "clip.mkv", 4, **PIXEL_FORMATS[variant]))[2]
    expected = FrameBuffer.from_rgb(render_frame(2))
    assert compute_mean_difference(frame.get_luma(2), downsample_image(expected.luma, 2)) < 1.5
    assert compute_mean_difference(frame.to_buffer().planes, expected.planes) < 1.5


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotation_metadata_is_applied(tmp_path, rotation):
    stored = [np.ascontiguousarray(np.rot90(render_frame(index), -rotation // 90)) for index in range(3)]
    frame = read_frames(write_video(tmp_path / "clip.mp4", stored, rotation=rotation))[1]
    expected = FrameBuffer.from_rgb(render_frame(1))
    assert compute_mean_difference(frame.to_buffer().planes, expected.planes) < 1.5
    assert compute_mean_difference(frame.get_luma(2), downsample_image(expected.luma, 2)) < 1.5


@pytest.mark.parametrize("variant", [{"pixel_format": "yuv444p"}, {"codec": "ffv1"}])
def test_odd_size_loses_only_the_last_row_and_column(tmp_path, variant):
    images = [render_frame(index)[:95, :159].copy() for index in range(3)]
    segments, store = segment_source(write_video(tmp_path / "clip.mkv", images, **variant))
    assert (segments[0].header.width, segments[0].header.height) == (158, 94)
    assert (
        compute_mean_difference(
            store.get([segments[0].frames[0].key])[0].luma, FrameBuffer.from_rgb(images[0]).luma
        )
        < 1.5
    )


def test_grayscale_has_neutral_chroma(tmp_path):
    buffer = read_frames(write_video(tmp_path / "clip.mkv", 2, codec="ffv1", pixel_format="gray"))[
        0
    ].to_buffer()
    assert (buffer.chroma == 128).all()
    assert compute_mean_difference(buffer.luma, FrameBuffer.from_rgb(render_frame(0)).luma) < 1.5


def test_thermal_values_are_stretched_to_the_full_range(tmp_path):
    counts = np.full((96, 160), 7000, np.uint16)
    counts[20:30, 20:30] = 7100
    luma = read_frames(write_video(tmp_path / "clip.mkv", [counts], codec="ffv1", pixel_format="gray16le"))[
        0
    ].get_luma(1)
    assert (luma[0, 0], luma[25, 25]) == (16, 235)


def test_size_change_and_clock_reset_keep_one_size_and_increasing_times(tmp_path):
    first = write_video(tmp_path / "first.ts", 30)
    second = write_video(tmp_path / "second.ts", [render_frame(index, 320, 192) for index in range(30, 60)])
    (tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    frames = read_frames(tmp_path / "both.ts")
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(60) / 30, abs=1e-3)
    assert (
        compute_mean_difference(frames[45].to_buffer().planes, FrameBuffer.from_rgb(render_frame(45)).planes)
        < 2
    )


def test_no_frame_is_lost_where_short_recordings_were_joined(tmp_path):
    part = write_video(tmp_path / "part.ts", 15).read_bytes()
    (tmp_path / "both.ts").write_bytes(part + part)
    assert len(read_frames(tmp_path / "both.ts")) == 30


def test_variable_frame_rate_keeps_its_times_and_has_no_gaps(tmp_path):
    stamps_ms = np.cumsum([0] + [20] * 20 + [100] * 10 + [33] * 9).tolist()
    segments, _ = segment_source(write_video(tmp_path / "clip.mp4", 40, timestamps_ms=stamps_ms))
    assert [round(frame.time_s * 1000) for frame in list_frames(segments)] == stamps_ms
    assert not list_gaps(segments)
    assert not segments[-1].end.partial


def test_pause_in_a_recording_is_a_gap(tmp_path):
    stamps_ms = [index * 40 + 3000 * (index >= 20) for index in range(40)]
    (gap,) = list_gaps(
        segment_source(write_video(tmp_path / "clip.mkv", 40, fps=25, timestamps_ms=stamps_ms))[0]
    )
    assert (gap.cause, gap.start_s, gap.end_s) == (GAP_CAUSE_OUTAGE, 0.76, 3.8)


@pytest.mark.parametrize("name", CONTAINERS)
def test_only_a_truncated_file_ends_as_partial(tmp_path, name):
    path = write_video(tmp_path / name, 90, **CONTAINERS[name])
    complete, _ = segment_source(path)
    assert [frame.time_s for frame in list_frames(complete)] == pytest.approx(np.arange(90) / 30, abs=1e-3)
    assert not complete[-1].end.partial
    assert not list_gaps(complete)

    truncated, _ = segment_source(truncate_file(path, 0.617))
    assert 30 < len(list_frames(truncated)) < 70
    assert truncated[-1].end.partial


@pytest.mark.parametrize("name", ["indexed.mp4", "hevc.mov", "plain.mkv", "plain.ts"])
def test_corrupt_range_is_a_gap_and_later_frames_keep_their_indices(tmp_path, name):
    segments, _ = segment_source(
        corrupt_file(write_video(tmp_path / name, 120, **CONTAINERS[name]), 0.4, 0.55)
    )
    frames, gaps = list_frames(segments), list_gaps(segments)
    assert {gap.cause for gap in gaps} == {GAP_CAUSE_DAMAGED}
    assert len(frames) + sum(gap.frames for gap in gaps) == 120
    assert [frame.index for frame in frames] == [round(frame.time_s * 30) for frame in frames]
    assert not any(gap.start_s < frame.time_s < gap.end_s for gap in gaps for frame in frames)
    assert not segments[-1].end.partial


def test_corrupt_start_is_a_gap_and_shifts_no_time(tmp_path):
    segments, _ = segment_source(corrupt_file(write_video(tmp_path / "clip.mp4", 90), 0.01, 0.1))
    assert list_gaps(segments)[0].start_s == 0
    assert list_frames(segments)[-1].index == 89


@pytest.mark.parametrize("name", ["CLIP.MP4", "a:b.mp4", "frame%03d.mp4", "-é 海 'x'[1]?#.mp4", "\udcff.mp4"])
def test_file_name_is_not_parsed_as_url_or_pattern(tmp_path, monkeypatch, name):
    write_video(tmp_path / "clip.mp4", 3).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(read_frames(name)) == 3


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_playlist_does_not_open_the_file_that_it_names(tmp_path, name, text):
    write_video(tmp_path / "other.ts", 3)
    (tmp_path / name).write_text(text)
    with pytest.raises(MastheadError, match="is not a video"):
        read_frames(tmp_path / name)


def test_mp4_truncated_before_its_index_has_a_specific_error(tmp_path):
    with pytest.raises(MastheadError, match="without its index"):
        read_frames(truncate_file(write_video(tmp_path / "clip.mp4"), 0.5))


def test_audio_only_file_is_rejected(tmp_path):
    with av.open(tmp_path / "sound.mp4", "w") as file:
        stream = file.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        file.mux([*stream.encode(silence), *stream.encode()])
    with pytest.raises(MastheadError, match="holds no video"):
        read_frames(tmp_path / "sound.mp4")


def test_pipe_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    with pytest.raises(MastheadError, match="pipe"):
        read_frames(tmp_path / "pipe.mp4")


def test_oversized_frame_is_rejected(tmp_path):
    with pytest.raises(MastheadError, match="160x96 is over the limit"):
        read_frames(write_video(tmp_path / "clip.mp4", 2), max_frame_megapixels=0.01)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_simulated_flight_is_flagged(tmp_path, name):
    assert segment_source(write_video(tmp_path / name, 2, comment="Simulated by masthead simulate"))[0][
        0
    ].header.simulated
    assert not segment_source(write_video(tmp_path / name, 2, comment="Harbour"))[0][0].header.simulated
