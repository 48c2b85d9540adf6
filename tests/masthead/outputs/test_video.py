import signal
import threading
import time

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead.outputs.canvas import Canvas
from masthead.outputs.labels import PERSON_COLOR
from masthead.outputs.overlay import NOT_ANALYZED_COLOR, SIMULATED_COLOR, Annotation, Overlay
from masthead.outputs.settings import OutputSettings
from masthead.outputs.video import MAX_QUEUED_UPDATES
from tests.support.outputs import (
    HEIGHT,
    WATER_COLOR,
    WIDTH,
    FakeFrame,
    UpdateFactory,
    make_event,
    make_frame_reader,
    make_gap,
    read_rows,
    write_run,
)


def decode_video(directory):
    with av.open(directory / "annotated.mp4") as video:
        return {round(frame.time, 3): frame.to_ndarray(format="rgb24") for frame in video.decode()}


def count_pixels(rgb, color):
    return int((np.abs(rgb.astype(int) - color).max(axis=-1) < 40).sum())


def render_annotations(annotations):
    frame_buffer = FakeFrame(0, 0).to_buffer()
    Overlay(WIDTH, HEIGHT).draw_annotations(Canvas(frame_buffer), annotations)
    return frame_buffer.rgb


def test_video_is_plain_h264_with_the_sources_uneven_timing(tmp_path):
    times_s = [0, 0.1, 0.17, 0.3, 0.4]
    write_run(
        tmp_path,
        [UpdateFactory().make_update(4)],
        frames=lambda: map(FakeFrame, range(5), times_s, strict=False),
    )
    assert list(decode_video(tmp_path)) == times_s
    with av.open(tmp_path / "annotated.mp4") as video:
        stream = video.streams.video[0]
        assert (stream.cctx.codec_tag, stream.cctx.pix_fmt, stream.frames) == ("avc1", "yuv420p", 5)
        assert video.duration == 500_000
    assert np.abs(decode_video(tmp_path)[0][180, 320].astype(int) - WATER_COLOR).max() < 5


def test_a_track_is_drawn_in_the_frames_before_it_was_confirmed(tmp_path):
    flight = UpdateFactory()
    updates = [
        flight.make_update(4, settled_frame=1),
        flight.make_update(9, make_event(1, range(2, 8), kind="start")),
    ]
    write_run(tmp_path, updates, frames=make_frame_reader(range(10)))
    marked = [count_pixels(rgb, PERSON_COLOR) > 100 for rgb in decode_video(tmp_path).values()]
    assert marked == [2 <= frame < 8 for frame in range(10)]


def test_video_stops_where_the_analysis_stopped(tmp_path):
    write_run(
        tmp_path, [UpdateFactory().make_update(4, settled_frame=2)], frames=make_frame_reader(range(50))
    )
    assert len(decode_video(tmp_path)) == 5


def test_exactly_the_unanalyzed_frames_show_the_gap_banner(tmp_path):
    flight = UpdateFactory(simulated=True)
    updates = [
        flight.make_update(2),
        flight.make_update(5, gap=make_gap(0.2, 0.5, "failed"), frames_analysed=3),
        flight.make_update(7),
    ]
    write_run(tmp_path, updates, frames=make_frame_reader(range(8)))
    images = decode_video(tmp_path)
    assert [time_s for time_s, rgb in images.items() if count_pixels(rgb, NOT_ANALYZED_COLOR) > 999] == [
        0.3,
        0.4,
        0.5,
    ]
    assert all(count_pixels(rgb, SIMULATED_COLOR) > 500 for rgb in images.values())


def test_an_outage_shows_a_banner_and_not_the_last_boxes(tmp_path):
    flight = UpdateFactory()
    updates = [
        flight.make_update(1, make_event(1, [0, 1])),
        flight.make_update(1, gap=make_gap(0.1, 3)),
        flight.make_update(30),
    ]
    write_run(tmp_path, updates, frames=make_frame_reader([0, 1, 30]))
    images = decode_video(tmp_path)
    assert list(images) == [0, 0.1, 0.2, 3]
    assert [count_pixels(rgb, NOT_ANALYZED_COLOR) > 999 for rgb in images.values()] == [
        False,
        False,
        True,
        False,
    ]
    assert count_pixels(images[0.2], PERSON_COLOR) == 0


def test_large_frame_is_downscaled_with_its_boxes(tmp_path):
    update = UpdateFactory(width=1280, height=720).make_update(
        0, make_event(1, [0], box=(800, 400, 200, 200))
    )
    settings = OutputSettings(video_max_side_px=640, video_crf=10)
    write_run(tmp_path, [update], frames=make_frame_reader([0], size=(1280, 720)), settings=settings)
    rgb = decode_video(tmp_path)[0]
    assert rgb.shape == (360, 640, 3)
    y, x = np.nonzero(rgb[210:, :, 0] > 200)
    assert (x.min(), x.max(), y.max() + 210) == pytest.approx((394, 505, 305), abs=1)


def test_video_failure_neither_blocks_the_run_nor_loses_tracks(tmp_path):
    def read_then_fail():
        yield FakeFrame(0, 0)
        raise OSError("the card was pulled out")

    flight, length = UpdateFactory(), 3 * MAX_QUEUED_UPDATES
    summary = write_run(
        tmp_path,
        [flight.make_update(index, make_event(1, [index])) for index in range(length)],
        frames=read_then_fail,
    )
    assert summary.video_error == "the card was pulled out"
    assert len(read_rows(tmp_path / "tracks.csv")) == length
    assert len(decode_video(tmp_path)) == 1


def test_no_box_or_caption_hides_a_small_swimmer_in_a_group():
    boxes = [(200 + 30 * column, 150 + 28 * row, 12, 12) for row in range(2) for column in range(4)]
    rgb = render_annotations(
        [Annotation(key, box, PERSON_COLOR, (f"{key} swimmer", str(key))) for key, box in enumerate(boxes)]
    )
    for x, y, width, height in boxes:
        assert count_pixels(rgb[y : y + height, x : x + width], WATER_COLOR) == width * height


def test_a_predicted_position_has_corners_but_no_sides():
    seen, predicted = (
        render_annotations([Annotation(1, (100, 100, 60, 60), PERSON_COLOR, ("1",), is_tentative)])
        for is_tentative in (False, True)
    )
    middle, bottom = np.s_[125:135], np.s_[160:170]
    assert count_pixels(seen[middle], PERSON_COLOR) > 0
    assert count_pixels(predicted[middle], PERSON_COLOR) == 0
    assert count_pixels(predicted[bottom], PERSON_COLOR) > 0


@given(st.tuples(*[st.floats(-99, 999)] * 2, *[st.floats(0, 999)] * 2), st.text(min_size=1), st.booleans())
def test_any_box_and_label_leave_a_visible_mark(box, label, is_tentative):
    rgb = render_annotations([Annotation(1, box, PERSON_COLOR, (label,), is_tentative)])
    assert rgb[..., 0].max() > 200


def test_sigint_while_the_video_finishes_truncates_only_the_video(tmp_path, request):
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))

    def read_and_interrupt():
        yield FakeFrame(0, 0)
        yield FakeFrame(1, 0.1)  # This frame is settled only when the writer closes.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for index in range(2, 1000):
            time.sleep(0.01)
            yield FakeFrame(index, index / 10)

    update = UpdateFactory().make_update(999, make_event(1, range(1000)), settled_frame=1, end={})
    summary = write_run(tmp_path, [update], frames=read_and_interrupt)
    assert not summary.partial
    assert summary.video_error.startswith("interrupted at")
    assert 2 <= len(decode_video(tmp_path)) < 1000
    assert len(read_rows(tmp_path / "tracks.csv")) == 1000
