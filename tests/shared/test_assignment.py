import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from masthead_shared.geometry.assignment import UNMATCHED_PENALTY, solve_assignment


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.floats(0.05, 1), st.integers(0, 9))
def test_total_cost_matches_scipy(seed, row_count, column_count, allowed_fraction, decimals):
    rng = np.random.default_rng(seed)
    costs = rng.uniform(-1, 3, (row_count, column_count)).round(decimals)  # rounding creates ties
    allowed = rng.random(costs.shape) < allowed_fraction
    unmatched_cost = costs[allowed].max(initial=-1) + UNMATCHED_PENALTY
    dense = np.where(allowed, costs, unmatched_cost)

    pairs = solve_assignment(np.where(allowed, costs, np.inf))

    assert all(allowed[pair] for pair in pairs)
    assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == len(pairs)
    total = sum(costs[pair] for pair in pairs) + unmatched_cost * (min(row_count, column_count) - len(pairs))
    assert total == pytest.approx(dense[linear_sum_assignment(dense)].sum())


def test_assignment_does_not_shift_adjacent_targets_to_match_one_more():
    costs = np.array([[0.1, 2, np.inf], [np.inf, 0.1, 2], [2, np.inf, np.inf]])
    assert solve_assignment(costs) == [(0, 0), (1, 1)]
