"""Thermal and other monochrome frames, in either polarity."""

import cv2
import numpy as np
import pytest

from tests.support.synthetic_water import (
    WHITE,
    add_glint,
    create_water_image,
    draw_ellipse,
    filter_by_score,
    find_regions,
)

HEADS = [(101, 100, 3), (300, 401, 4), (502, 151, 5)]
both_polarities = pytest.mark.parametrize("is_inverted", [False, True], ids=["white-hot", "black-hot"])


def to_monochrome(rgb, is_inverted):
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return cv2.cvtColor(255 - gray if is_inverted else gray, cv2.COLOR_GRAY2RGB)


def draw_heads(rgb, heads):
    for x, y, side_px in heads:
        rgb[y : y + side_px, x : x + side_px] = 230


@both_polarities
@pytest.mark.parametrize("size", [(640, 512), (1280, 1024)])
def test_heads_of_a_few_pixels_are_found_and_are_not_foam(size, is_inverted):
    rgb = create_water_image(*size)
    draw_heads(rgb, HEADS)
    regions = filter_by_score(find_regions(to_monochrome(rgb, is_inverted)))
    peaks = sorted((region.peak.x, region.peak.y) for region in regions)
    assert np.array(peaks) == pytest.approx(np.array([(x + 2, y + 2) for x, y, _ in HEADS]), abs=4)
    assert [region.whiteness for region in regions] == [0, 0, 0]


@both_polarities
def test_crowd_of_heads_is_not_taken_for_glint(is_inverted):
    rgb = create_water_image(640, 512)
    draw_heads(rgb, [(40 + 71 * x, 50 + 83 * y, 5) for x in range(8) for y in range(5)])
    assert len(filter_by_score(find_regions(to_monochrome(rgb, is_inverted)))) == 40


@both_polarities
def test_dense_glint_starts_no_tracklet(is_inverted):
    rgb = create_water_image()
    add_glint(rgb, 600)
    assert not filter_by_score(find_regions(to_monochrome(rgb, is_inverted)))


@both_polarities
def test_whitecap_among_glint_counts_as_foam(is_inverted):
    rgb = create_water_image()
    add_glint(rgb, 200)
    draw_ellipse(rgb, 600, 300, 30, 16, WHITE)
    whitecap = find_regions(to_monochrome(rgb, is_inverted))[0]
    assert (whitecap.peak.x, whitecap.peak.y) == pytest.approx((600, 300), abs=12)
    assert whitecap.whiteness > 0.8


def test_colored_overlay_does_not_hide_white_hot_heads():
    rgb = create_water_image(640, 512)
    draw_heads(rgb, HEADS)
    rgb = to_monochrome(rgb, is_inverted=False)
    cv2.putText(rgb, "REC", (20, 490), 0, 0.7, (0, 255, 0), 2)
    regions = filter_by_score(find_regions(rgb))
    assert sum(region.peak.y < 450 for region in regions) == len(HEADS)
