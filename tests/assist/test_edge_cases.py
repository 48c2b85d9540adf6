import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_assist.frame import TrackerFrame
from masthead_assist.settings import AssistSettings
from masthead_assist.stage import Assist
from masthead_shared.frames.buffer import FrameBuffer, crop_image, downsample_image
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry import boxes
from masthead_shared.stage import apply_segments
from masthead_shared.v1.segment_pb2 import Segment

NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def process_keyframe(rgb, *detection_boxes):
    store = MemoryFrameStore()
    store.put({"key": FrameBuffer.from_rgb(rgb)})
    segment = Segment(header={"width": 64, "height": 48}, frames=[{"key": "key"}], luma_reduction=1)
    for box in detection_boxes:
        segment.detections.add(box=boxes.to_message(box), label="object", score=0.9)
    return apply_segments(Assist(AssistSettings()), [segment], {}, store)[0]


@pytest.mark.parametrize(
    ("box", "expected"),
    [((-4e5, -4e5, 9e5, 9e5), [[0, 0, 64, 48]]), ((60, 10, 20, 20), [[60, 10, 4, 20]]), ((70, 9, 9, 9), [])],
)
def test_box_is_clipped_to_the_frame(box, expected):
    paths = process_keyframe(NOISE, box).tracklets
    assert boxes.to_array(path.points[-1].box for path in paths).tolist() == expected


@given(*[st.integers(-150, 150)] * 2, *[st.integers(1, 40)] * 2, st.integers(1, 9))
def test_window_replicates_the_frame_border_at_any_position(x, y, width, height, step_px):
    frame = TrackerFrame.from_buffer(FrameBuffer.from_rgb(NOISE), 1)
    expected = downsample_image(crop_image(frame.luma, x, y, width * step_px, height * step_px), step_px)
    assert np.array_equal(frame.crop_luma(complex(x, y), width, height, step_px), expected)


def test_huge_window_is_not_allocated_at_full_resolution():
    window = TrackerFrame.from_buffer(FrameBuffer.from_rgb(NOISE), 1).crop_rgb(-5e5 - 5e5j, 2000, 2000, 500)
    assert window.shape == (2000, 2000, 3)
