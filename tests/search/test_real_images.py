"""Regression test of the found-first rate on the images that the search was tuned on."""

import numpy as np
import pytest

from masthead_shared.datasets.labels import read_labels
from masthead_shared.geometry import boxes
from tests.support.synthetic_water import find_regions


def compute_found_first_mask(frame):
    regions, expected_boxes = find_regions(frame.load_image()), np.array([item.box for item in frame.objects])
    peaks = np.array([(region.peak.x, region.peak.y) for region in regions])[:, None]
    is_near = (
        (peaks >= expected_boxes[:, :2] - 8) & (peaks <= expected_boxes[:, :2] + expected_boxes[:, 2:] + 8)
    ).all(axis=2)
    hits = is_near | (
        boxes.compute_iou(boxes.to_array(region.box for region in regions), expected_boxes) >= 0.3
    )
    return hits[np.logical_and.accumulate(hits.any(axis=1))].any(axis=0)


@pytest.mark.parametrize(("subset", "min_fraction"), [("high", 0.97), ("low", 0.9)])
def test_objects_rank_above_all_background(data, subset, min_fraction):
    frames = read_labels(data / "seadronessee" / subset)
    assert np.concatenate([compute_found_first_mask(frame) for frame in frames]).mean() >= min_fraction
