import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_shared.frames.buffer import FrameBuffer, crop_image, downsample_image

NOISE = np.random.default_rng(0).integers(0, 256, (37, 45), np.uint8)


@pytest.mark.parametrize(
    ("rgb", "yuv"),
    [((0, 0, 0), (16, 128, 128)), ((255, 255, 255), (235, 128, 128)), ((255, 0, 0), (81, 90, 240))],
)
def test_colors_are_limited_range_bt601(rgb, yuv):
    frame = FrameBuffer.from_rgb(np.full((7, 11, 3), rgb, np.uint8))
    assert (frame.width, frame.height) == (10, 6)
    assert [frame.luma.mean(), *frame.chroma.mean(axis=(1, 2))] == pytest.approx(yuv, abs=1)
    assert frame.rgb[3, 3].tolist() == pytest.approx(rgb, abs=2)


@pytest.mark.parametrize("factor", [1, 2, 3, 4, 6, 8])
def test_downsampling_averages_complete_blocks(factor):
    rows, columns = 37 // factor, 45 // factor
    blocks = NOISE[: rows * factor, : columns * factor].reshape(rows, factor, columns, factor)
    assert np.abs(downsample_image(NOISE, factor) - blocks.mean(axis=(1, 3))).max() <= 1.5


@given(st.integers(-60, 90), st.integers(-60, 90), st.integers(1, 60), st.integers(1, 60))
def test_window_replicates_border_at_any_position(x, y, width, height):
    rows, columns = np.arange(y, y + height).clip(0, 36), np.arange(x, x + width).clip(0, 44)
    assert np.array_equal(crop_image(NOISE, x, y, width, height), NOISE[np.ix_(rows, columns)])
