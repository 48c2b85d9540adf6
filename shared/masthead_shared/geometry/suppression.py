"""Greedy non-maximum suppression."""

import numpy as np

from masthead_shared.arrays import Array


def suppress_non_maxima(conflicts: Array, is_eligible: Array | None = None) -> Array:
    """Return a boolean mask of the items that are kept. Items are ordered by descending priority.

    A kept item i suppresses a later item j if `conflicts[i, j]`. An item that is false in `is_eligible` is
    not kept and suppresses nothing.
    """
    conflicts = np.triu(conflicts, 1)
    is_kept = np.ones(len(conflicts), bool) if is_eligible is None else is_eligible.copy()
    for index in np.flatnonzero(conflicts.any(axis=1)):
        if is_kept[index]:
            is_kept &= ~conflicts[index]
    return is_kept
