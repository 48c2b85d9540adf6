import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_shared.geometry import boxes

BOX_TUPLES = st.tuples(st.integers(0, 30), st.integers(0, 30), st.integers(1, 20), st.integers(1, 20))
SCALAR_BOXES = st.builds(
    boxes.Box,
    st.complex_numbers(max_magnitude=1000),
    st.builds(complex, st.floats(1, 900), st.floats(1, 900)),
)


def create_mask(box):
    x, y, width, height = map(int, box)
    pixels = np.zeros((50, 50), bool)
    pixels[y : y + height, x : x + width] = True
    return pixels


@given(st.lists(BOX_TUPLES, min_size=1, max_size=3), st.lists(BOX_TUPLES, min_size=1, max_size=3))
def test_overlaps_match_pixel_counts(first, second):
    arrays = np.array(first, float), np.array(second, float)
    for (row, column), iou in np.ndenumerate(boxes.compute_iou(*arrays)):
        first_mask, second_mask = create_mask(first[row]), create_mask(second[column])
        assert iou == pytest.approx((first_mask & second_mask).sum() / (first_mask | second_mask).sum())
        assert boxes.compute_coverage(*arrays)[row, column] == pytest.approx(
            (first_mask & second_mask).sum() / first_mask.sum()
        )


@given(BOX_TUPLES)
def test_clipping_keeps_the_pixels_inside_the_frame(box):
    assert (
        create_mask(boxes.clip_to_frame(np.array(box, float), 25, 15))
        == create_mask(box) & create_mask((0, 0, 25, 15))
    ).all()


def test_no_boxes_and_empty_boxes_overlap_nothing():
    assert boxes.compute_iou(boxes.to_array([]), np.ones((2, 4))).shape == (0, 2)
    assert boxes.compute_iou(np.zeros((1, 4)), np.zeros((1, 4))).tolist() == [[0]]


def test_message_round_trip_keeps_the_center():
    assert boxes.compute_centers(boxes.to_array([boxes.to_message([10, 20, 4, 8])])).tolist() == [[12, 24]]


@given(SCALAR_BOXES, SCALAR_BOXES)
def test_scalar_and_array_forms_agree_on_coverage(first, second):
    expected = boxes.compute_coverage(
        boxes.to_array([first.to_message()]), boxes.to_array([second.to_message()])
    )
    assert first.compute_fraction_inside(second) == pytest.approx(expected[0, 0], abs=1e-3)
