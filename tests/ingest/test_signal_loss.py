"""Frozen video and no-signal screens are gaps, and calm scenes are not."""

from functools import cache

import cv2
import numpy as np
import pytest

from masthead_ingest.frame import SourceInfo
from masthead_ingest.segmenter import ResumePoint, Segmenter, create_run_header
from masthead_ingest.settings import IngestSettings
from masthead_ingest.signal_loss.blank_screens import BLACK_DETAIL, SLATE_DETAIL
from masthead_ingest.signal_loss.freezes import FROZEN_DETAIL
from masthead_ingest.sources.directory import RgbFrame
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED, End
from tests.support.clips import list_frames, list_gaps, segment_source, write_video

FPS, WIDTH, HEIGHT = 10, 320, 192
WHITE = (255, 255, 255)


@cache
def get_noise(seed, cell_px=1):
    cells = np.random.default_rng(seed).standard_normal((HEIGHT // cell_px, WIDTH // cell_px), np.float32)
    return cv2.resize(cells, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]


def add_sensor_noise(scene, index, sigma=1.5):
    return (scene + sigma * get_noise(100 + index) + 0.5).clip(0, 255).astype(np.uint8)


def render_water(index, contrast=12.0, speed=0.45, brightness=1.0):
    waves = np.cos(speed * index) * get_noise(1, 4) + np.sin(speed * index) * get_noise(2, 4)
    return add_sensor_noise(brightness * ((40, 100, 120) + contrast * waves), index)


def render_harbor(index):
    """A fixed camera on buildings and mirror-like water, where only the sensor noise changes."""
    scene = np.full((HEIGHT, WIDTH, 3), (70.0, 90, 100))
    scene[:100] = (120 + 30 * get_noise(3, 8) + 10 * get_noise(4, 2))[:100]
    return add_sensor_noise(scene, index, 2.5)


def render_flat_thermal(index, level=90, sigma=1.5):
    return add_sensor_noise(np.full((HEIGHT, WIDTH, 3), level), index, sigma)


def draw_head(rgb, index):
    return cv2.circle(rgb.copy(), (100 + index // 2, 90), 2, WHITE, -1)


def draw_clock(rgb, index, x=8):
    return cv2.putText(rgb.copy(), f"12:00:{index // FPS:02}.{index % FPS}", (x, 20), 0, 0.5, WHITE, 1)


def render_screen(color, title=""):
    return cv2.putText(np.full((HEIGHT, WIDTH, 3), color, np.uint8), title, (95, 105), 0, 0.8, WHITE, 2)


def render_color_bars():
    bars = [
        (191, 191, 191),
        (191, 191, 0),
        (0, 191, 191),
        (0, 191, 0),
        (191, 0, 191),
        (191, 0, 0),
        (0, 0, 191),
    ]
    return cv2.resize(np.array([bars], np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST)


def write_clip(tmp_path, render, frame_count=60, crf=23, gop_size=10):
    options = {"crf": str(crf), "g": str(gop_size), "preset": "veryfast"}
    images = [render(index) for index in range(frame_count)]
    return write_video(tmp_path / "clip.mp4", images, fps=FPS, codec_options=options)


SCREENS = {
    "black": (lambda _: render_screen(0), BLACK_DETAIL),
    "blue": (lambda _: render_screen((0, 0, 255)), SLATE_DETAIL),
    "noisy blue": (lambda index: add_sensor_noise(render_screen((0, 10, 190)), index), SLATE_DETAIL),
    "title": (lambda _: render_screen(0, "NO SIGNAL"), SLATE_DETAIL),
    "title and clock": (lambda index: draw_clock(render_screen(70, "NO SIGNAL"), index), SLATE_DETAIL),
    "moving clock": (lambda index: draw_clock(render_screen(0), index, 8 + 2 * index), SLATE_DETAIL),
}
FREEZES = {
    "last frame": (lambda _: render_water(19), FROZEN_DETAIL),
    "last frame and clock": (lambda index: draw_clock(render_water(19), index), FROZEN_DETAIL),
    "color bars and clock": (lambda index: draw_clock(render_color_bars(), index), FROZEN_DETAIL),
}
LIVE_SCENES = {
    "calm hover": lambda index: render_water(index, contrast=2, speed=0.05),
    "dusk": lambda index: render_water(index, brightness=0.12),
    "static harbor": render_harbor,
    "static harbor and clock": lambda index: draw_clock(render_harbor(index), index),
    "flat thermal": render_flat_thermal,
    "flat thermal after waves": lambda index: (
        render_water(index) if index < 15 else render_flat_thermal(index)
    ),
    "head on black water": lambda index: draw_clock(
        draw_head(render_flat_thermal(index, 0, 0), index), index
    ),
    "doubled frames": lambda index: render_water(index - index % 2),
    "2 fps content": lambda index: render_water(index - index % 5),
    "thermal shutter": lambda index: render_water(20 if 20 < index < 30 else index),
    "head on water that stops": lambda index: draw_head(render_water(min(index, 15), contrast=6), index),
}


@pytest.mark.parametrize("crf", [20, 30])
@pytest.mark.parametrize("kind", SCREENS | FREEZES)
def test_signal_loss_is_a_gap_until_the_video_returns(tmp_path, kind, crf):
    render, detail = (SCREENS | FREEZES)[kind]
    path = write_clip(tmp_path, lambda index: (render if 20 <= index < 50 else render_water)(index), crf=crf)
    segments, _ = segment_source(path)
    frames, gaps = list_frames(segments), list_gaps(segments)
    assert [frame.index for frame in frames if frame.index > 20] == list(range(50, 60))
    assert {(gap.cause, gap.detail) for gap in gaps} == {(GAP_CAUSE_DAMAGED, detail)}
    assert len(frames) + sum(gap.frames for gap in gaps) == 60
    assert [gap.start_s for gap in gaps[1:]] == [gap.end_s for gap in gaps[:-1]]
    assert (gaps[0].start_s, gaps[-1].end_s) == pytest.approx((1.9, 5), abs=0.11)


@pytest.mark.parametrize("kind", SCREENS)
def test_no_signal_screen_from_the_start_is_never_analyzed(tmp_path, kind):
    segments, _ = segment_source(write_clip(tmp_path, SCREENS[kind][0], 12))
    assert not list_frames(segments)
    assert sum(gap.frames for gap in list_gaps(segments)) == 12


@pytest.mark.parametrize("kind", FREEZES)
def test_video_that_is_frozen_from_the_start_becomes_a_gap(tmp_path, kind):
    segments, _ = segment_source(write_clip(tmp_path, FREEZES[kind][0], 70, gop_size=250))
    assert list_frames(segments)[-1].time_s < 6
    assert list_gaps(segments)[-1].end_s == pytest.approx(6.9)


@pytest.mark.parametrize("crf", [20, 30])
@pytest.mark.parametrize("kind", LIVE_SCENES)
def test_live_scene_has_no_gap(tmp_path, kind, crf):
    segments, _ = segment_source(write_clip(tmp_path, LIVE_SCENES[kind], crf=crf))
    assert not list_gaps(segments)
    assert len(list_frames(segments)) == 60


def test_frozen_video_is_analyzed_if_the_check_is_disabled(tmp_path):
    path = write_clip(tmp_path, lambda index: render_water(min(index, 19)))
    assert len(list_frames(segment_source(path, frozen_after_s=0)[0])) == 60


@pytest.mark.parametrize(("frozen_index", "frame_count"), [(0, 90), (37, 60), (40, 120), (42, 120)])
def test_repeated_frame_never_gets_newer_telemetry(frozen_index, frame_count):
    def annotate_header(header):
        header.telemetry.height_m = header.time_s

    info = SourceInfo("clip", WIDTH, HEIGHT, 30, None)
    segmenter = Segmenter(
        info, create_run_header("clip"), MemoryFrameStore(), IngestSettings(), annotate=annotate_header
    )
    frames = [RgbFrame(i, i / 30, render_water(min(i, frozen_index))) for i in range(frame_count)]
    segments = [segment for item in [*frames, End()] for segment in segmenter.add_item(item)]
    headers = [segment.header for segment in segments if segment.frames]
    for header in headers:
        exposure_index = min(round(header.time_s * 30), frozen_index)
        assert round(header.telemetry.height_m * 30) in (exposure_index - 1, exposure_index)


def test_resumed_run_reports_the_same_freeze(tmp_path):
    path = write_clip(tmp_path, lambda index: render_water(39 if 40 <= index < 60 else index), 100)
    expected, _ = segment_source(path)
    assert list_gaps(expected)
    for segment in [segment for segment in expected if segment.frames][16::4]:
        header = segment.header
        resume = ResumePoint(header.sequence + 1, segment.frames[-1].index + 1, header.time_s)
        assert segment_source(path, resume=resume)[0] == expected[resume.sequence :]
