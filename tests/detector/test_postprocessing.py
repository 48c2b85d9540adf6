import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_detector.crops import Crop
from masthead_detector.postprocessing import CANDIDATE_DTYPE, decode_outputs, favor_class, merge_candidates
from masthead_shared.geometry import boxes

SWIMMER, BOAT = 0, 1


def make_candidate(box, score, class_index=SWIMMER, reduction=1, is_truncated=False):
    return (box, score, class_index, reduction, is_truncated, is_truncated)


def merge_all(*candidates):
    return merge_candidates(np.array(list(candidates), CANDIDATE_DTYPE), 0.45)


def decode_single(crop, center_x, center_y):
    output = np.array([[center_x, center_y, 20, 20, 0.8, 0.0], [9, 9, 9, 9, 0.01, 0.01]]).T
    (candidate,) = decode_outputs([output], [crop], (1000, 1000), 0.15)
    return candidate


def test_boxes_are_decoded_to_source_pixels():
    assert decode_single(Crop(100, 200, 64, 64, 2), 30, 40)["box"].tolist() == [140, 260, 40, 40]


def test_only_interior_crop_border_lowers_score():
    assert decode_single(Crop(100, 100, 64, 64, 1), 10, 32)["score"] < 0.5
    assert decode_single(Crop(0, 100, 64, 64, 1), 10, 32)["score"] == pytest.approx(0.8)


def test_overlapping_candidates_of_two_classes_are_merged():
    result = merge_all(make_candidate((10, 10, 20, 20), 0.4, BOAT), make_candidate((11, 10, 20, 20), 0.7))
    assert result["class_index"].tolist() == [SWIMMER]
    assert 10 < result["box"][0, 0] < 11


def test_truncated_fragment_is_suppressed_by_whole_boat():
    result = merge_all(
        make_candidate((100, 100, 40, 60), 0.45, is_truncated=True),
        make_candidate((100, 100, 200, 80), 0.42, BOAT, 4),
    )
    assert result["class_index"].tolist() == [BOAT]


def test_person_aboard_is_penalized_but_swimmer_alongside_is_not():
    boat, aboard, alongside = (100, 100, 200, 200), (190, 190, 20, 20), (102, 275, 20, 20)
    result = merge_all(
        make_candidate(boat, 0.7, BOAT, 4), make_candidate(aboard, 0.8), make_candidate(alongside, 0.8)
    )
    assert [tuple(box) for box in result["box"][result["score"] >= 0.5]] == [alongside, boat]


def test_adjacent_swimmers_are_not_merged():
    assert len(merge_all(make_candidate((10, 10, 30, 14), 0.8), make_candidate((14, 20, 30, 14), 0.7))) == 2


box_strategy = st.tuples(st.floats(0, 100), st.floats(0, 100), st.floats(4, 80), st.floats(4, 80))
candidate_strategy = st.builds(
    make_candidate, box_strategy, st.floats(0.1, 1), st.integers(0, 2), st.sampled_from((1, 4)), st.booleans()
)


@given(st.lists(candidate_strategy, min_size=1, max_size=30))
def test_duplicating_candidates_adds_no_detection(candidates):
    once, twice = merge_all(*candidates), merge_all(*candidates, *candidates)
    assert len(once) == len(twice) >= 1
    assert (np.diff(once["score"]) <= 0).all()
    assert (np.triu(boxes.compute_iou(once["box"], once["box"]), 1) < 0.9).all()


def test_favored_class_wins_only_when_its_score_is_close():
    output = np.array([[0, 0, 9, 9, 0.25, 0.4], [0, 0, 9, 9, 0.1, 0.8]]).T
    favor_class(output, SWIMMER, np.ones(2, bool))
    assert output[4:].T.tolist() == [[0.65, 0.4], [0.1, 0.8]]
