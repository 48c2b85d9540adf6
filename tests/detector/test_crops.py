import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from masthead_detector.crops import Crop, plan_crops, plan_overviews, plan_sweep_tiles
from masthead_shared.frames.buffer import FrameBuffer, downsample_image
from masthead_shared.geometry import boxes

FULL_HD = (1920, 1080)
sizes = st.tuples(st.integers(1, 2048), st.integers(1, 1100)).map(lambda half: (2 * half[0], 2 * half[1]))
roi_arrays = st.lists(
    st.tuples(st.floats(-20, 1900), st.floats(-20, 1070), st.floats(24, 900), st.floats(24, 600)),
    min_size=1,
    max_size=30,
).map(np.array)


@given(roi_arrays)
def test_each_roi_is_contained_in_crop_at_supported_scale(rois):
    crops, is_covered = plan_crops(rois, FULL_HD, np.inf)
    assert is_covered.all()
    visible = boxes.clip_to_frame(rois, *FULL_HD)
    is_contained = boxes.compute_coverage(visible, np.array([crop.box for crop in crops])) > 0.999
    reduced_px = visible[:, 2:].max(axis=1)[:, None] / [crop.reduction for crop in crops]
    assert (is_contained & (reduced_px <= 60)).any(axis=1).all()


@given(roi_arrays, st.integers(0, 60_000))
def test_crops_respect_budget_and_cover_first_roi_first(rois, budget_px):
    crops, is_covered = plan_crops(rois, FULL_HD, budget_px)
    assert sum(crop.width_px * crop.height_px for crop in crops) <= budget_px
    assert is_covered[0] == bool(crops)


def test_adjacent_rois_use_one_crop():
    crops, is_covered = plan_crops(
        np.array([[500.0, 500, 12, 12], [530, 510, 12, 12], [510, 540, 12, 12]]), FULL_HD, np.inf
    )
    assert len(crops) == 1
    assert is_covered.all()


def test_roi_inside_planned_crop_needs_no_budget():
    crops, is_covered = plan_crops(
        np.array([[100.0, 100, 12, 12]]), FULL_HD, 0, plan_sweep_tiles(FULL_HD, 480)
    )
    assert not crops
    assert is_covered.all()


@given(sizes, st.floats(0, 1), st.floats(0, 1))
def test_sweep_contains_any_small_object_at_full_resolution(size, x_fraction, y_fraction):
    sides = np.minimum(size, 30)
    swimmer = np.array([[*((size - sides) * (x_fraction, y_fraction)), *sides]])
    crop_boxes = [
        crop.box for crop in (*plan_sweep_tiles(size, 480), *plan_overviews(size, 480)) if crop.reduction == 1
    ]
    assert boxes.compute_coverage(swimmer, np.array(crop_boxes)).max() > 0.999


@given(sizes)
def test_crop_pixels_have_declared_size_for_any_frame(size):
    frame = FrameBuffer(np.zeros((size[1] * 3 // 2, size[0]), np.uint8), has_color=True)
    crops, _ = plan_crops(np.array([[0.0, 0, *size], [size[0] - 1, size[1] - 1, 9, 9]]), size, np.inf)
    for crop in (*crops, *plan_overviews(size, 480), *plan_sweep_tiles(size, 480)[-1:]):
        assert crop.extract_pixels(frame).shape == (crop.height_px, crop.width_px, 3)


@given(st.sampled_from((1, 2, 4)))
def test_crop_colors_match_frame_window(reduction):
    patches = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    frame = FrameBuffer.from_rgb(cv2.resize(patches, (400, 400)))
    window = frame.rgb[30 : 30 + 64 * reduction, 50 : 50 + 64 * reduction]
    assert (
        cv2.absdiff(
            Crop(50, 30, 64, 64, reduction).extract_pixels(frame), downsample_image(window, reduction)
        ).mean()
        < 1
    )
