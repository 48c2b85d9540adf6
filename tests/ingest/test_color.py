"""Every color encoding, pixel shape and scan type decodes to the same FrameBuffer format."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import iterate_frames, open_source
from masthead_shared.frames.buffer import downsample_image
from tests.support.clips import ORANGE, WATER, write_video
from tests.support.color_encodings import ENCODINGS, write_encoded_video

COLORS = np.array([[WATER, (210, 100, 30), (20, 20, 24), (128, 128, 128), (40, 170, 60), (205, 205, 205)]])
PATCHES = COLORS.repeat(32, axis=0).repeat(32, axis=1).astype(np.uint8)


def read_first_frame(path, **settings):
    return next(iterate_frames(open_source(path, IngestSettings(**settings))))


def compute_color_error(frame):
    return np.abs(frame.to_buffer().rgb[16, 16::32] - COLORS).max()


def write_subtitles(path, color_mode):
    fields = f"[color_md : {color_mode}] [latitude: 54.5] [longitude: 10.25] [rel_alt: 30.0]"
    path.write_text(f"1\n00:00:00,000 --> 00:00:00,033\n{fields}\n")


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_color_encoding_decodes_to_the_original_colors(tmp_path, name):
    path = write_encoded_video(tmp_path / "clip.mkv", PATCHES, name)
    frame = read_first_frame(path, color_mode="d-log" if "d-log" in name else "auto")
    assert compute_color_error(frame) <= (6 if name == "hlg full range 8-bit" else 3)
    for reduction in 1, 2:
        keyframe_luma = downsample_image(frame.to_buffer().luma, reduction).astype(int)
        centers = np.s_[16 // reduction, 16 // reduction :: 32 // reduction]
        assert np.abs(frame.get_luma(reduction)[centers] - keyframe_luma[centers]).max() <= 1


def test_d_log_is_read_from_dji_subtitles_unless_the_setting_overrides_it(tmp_path):
    path = write_encoded_video(tmp_path / "clip.mkv", PATCHES, "d-log")
    write_subtitles(tmp_path / "clip.SRT", "d_log")
    assert compute_color_error(read_first_frame(path)) <= 3
    assert compute_color_error(read_first_frame(path, color_mode="sdr")) > 50


def test_color_mode_without_a_published_curve_has_a_warning(tmp_path):
    write_subtitles(tmp_path / "clip.srt", "dlog_m")
    source = open_source(write_video(tmp_path / "clip.mp4", 1), IngestSettings())
    assert "color_md=dlog_m has no published curve" in source.info.warnings[0]


def write_image_as_video(path, rgb, codec_options, sample_aspect_ratio=None):
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"crf": "5", **codec_options})
        stream.cctx.height, stream.cctx.width = rgb.shape[:2]
        if sample_aspect_ratio:
            stream.cctx.sample_aspect_ratio = sample_aspect_ratio
        frames = [av.VideoFrame.from_ndarray(rgb, "rgb24") for _ in range(3)]
        file.mux([packet for frame in [*frames, None] for packet in stream.encode(frame)])
    return path


@pytest.mark.parametrize("name", ["clip.mp4", "clip.ts"])
@pytest.mark.parametrize("ratio", [Fraction(4, 3), Fraction(8, 9)])
def test_non_square_pixels_are_scaled_to_square(tmp_path, name, ratio):
    rgb = np.full((96, 192, 3), WATER, np.uint8)
    rgb[24:72, 48:96] = 255
    stored = cv2.resize(rgb, (int(192 / ratio), 96), interpolation=cv2.INTER_AREA)
    luma = read_first_frame(write_image_as_video(tmp_path / name, stored, {}, ratio)).to_buffer().luma
    assert luma.shape == (96, 192)
    assert cv2.boundingRect((luma > 160).view(np.uint8)) == (48, 24, 48, 48)


def test_interlaced_object_appears_once_without_combing(tmp_path):
    rgb = np.full((96, 160, 3), WATER, np.uint8)
    rgb[32:64:2, 20:40] = rgb[33:64:2, 80:100] = ORANGE
    frame = read_first_frame(write_image_as_video(tmp_path / "clip.ts", rgb, {"x264-params": "tff=1"}))
    is_object = frame.to_buffer().luma > 110
    assert is_object[32:63, 20:40].all()
    assert cv2.boundingRect(is_object.view(np.uint8)) == (20, 32, 20, 31)
