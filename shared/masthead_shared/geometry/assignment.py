"""Linear assignment."""

import numpy as np
from lap import lapjv

from masthead_shared.arrays import Floats

UNMATCHED_PENALTY = 0.5
"""An unmatched pair costs this much more than the most expensive allowed pair."""


def solve_assignment(costs: Floats) -> list[tuple[int, int]]:
    """Return the (row, column) pairs of minimum total cost. An infinite cost forbids a pair.

    The number of pairs is not maximized, because that can shift a whole row of adjacent targets by one.
    """
    allowed = np.isfinite(costs)
    rows, columns = np.nonzero(allowed)
    if len(set(rows.tolist())) < len(rows) or len(set(columns.tolist())) < len(columns):
        dense = np.where(allowed, costs, costs[allowed].max() + UNMATCHED_PENALTY)
        # scipy's solver gives the same result but takes 0.3 s to import.
        column_by_row, _ = lapjv(dense - dense.min(), extend_cost=True, return_cost=False)
        rows = np.flatnonzero(column_by_row >= 0)
        columns = column_by_row[rows]
    return [pair for pair in zip(rows.tolist(), columns.tolist(), strict=True) if allowed[pair]]
