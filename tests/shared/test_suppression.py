import numpy as np

from masthead_shared.geometry.suppression import suppress_non_maxima

ADJACENT_ITEMS_CONFLICT = np.abs(np.arange(4) - np.arange(4)[:, None]) <= 1


def test_suppressed_item_suppresses_nothing():
    assert suppress_non_maxima(ADJACENT_ITEMS_CONFLICT).tolist() == [True, False, True, False]


def test_ineligible_item_is_not_kept_and_suppresses_nothing():
    is_eligible = np.array([False, True, True, True])
    assert suppress_non_maxima(ADJACENT_ITEMS_CONFLICT, is_eligible).tolist() == [False, True, False, True]
    assert is_eligible.tolist() == [False, True, True, True]


def test_empty_input_gives_empty_mask():
    assert suppress_non_maxima(np.zeros((0, 0), bool)).tolist() == []
