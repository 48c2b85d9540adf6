import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from masthead_shared.datasets.cutouts import extract_cutout, paste_cutout

BOX = (40, 50, 40, 16)


def make_water(color):
    return np.random.default_rng(0).normal(color, 3, (120, 120, 3)).astype(np.uint8)


def draw_raft():
    image = make_water((40, 120, 70))
    cv2.rectangle(image, BOX, (250, 90, 30), cv2.FILLED)
    return image


@given(st.floats(0.4, 2), st.floats(0, 360))
def test_paste_excludes_source_water_and_returns_tight_box(scale, angle_deg):
    image = make_water((30, 50, 160))
    box = paste_cutout(image, extract_cutout(draw_raft(), BOX), (60, 60), scale, angle_deg)
    np.testing.assert_allclose(box, cv2.boundingRect((image[..., 0] > 120).astype(np.uint8)), atol=3.5)
    assert image[..., 1].max() < 110


def test_paste_across_border_draws_visible_part():
    image, cutout = make_water((30, 50, 160)), extract_cutout(draw_raft(), BOX)
    paste_cutout(image, cutout, (-500, 60))
    assert image[..., 0].max() < 60
    assert paste_cutout(image, cutout, (0, 60))[0] == -20
    assert image[60, 5, 0] > 240


def test_uniform_water_and_truncated_object_give_no_cutout():
    assert extract_cutout(make_water((40, 120, 70)), BOX) is None
    assert extract_cutout(draw_raft()[:, 40:], (0, 50, 40, 16)) is None
