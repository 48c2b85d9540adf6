"""Operations on the coarse grids that hold the background's color and variance."""

import cv2
import numpy as np

from masthead_shared.arrays import Array

_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


def downsample(plane: Array, factor: int) -> Array:
    """Return the means of blocks with a side of about `factor`. The blocks cover `plane` exactly."""
    height, width = plane.shape[:2]
    row_count, column_count = max(1, round(height / factor)), max(1, round(width / factor))
    while min(plane.shape[0] / row_count, plane.shape[1] / column_count) > 3:
        # Bilinear halving also averages, and is much faster than INTER_AREA at a non-integer ratio.
        plane = cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2))
    return cv2.resize(plane, (column_count, row_count))


def upsample(grid: Array, reference: Array) -> Array:
    return cv2.resize(grid, (reference.shape[1], reference.shape[0]))


def compute_local_median(grid: Array) -> Array:
    """Return the 5x5 median. The border is mirrored: replication would let an object be the majority."""
    return cv2.medianBlur(cv2.copyMakeBorder(grid, 2, 2, 2, 2, cv2.BORDER_REFLECT), 5)[2:-2, 2:-2]


def compute_local_range(grid: Array) -> tuple[Array, Array]:
    """Return the minimum and the maximum of each 3x3 neighborhood."""
    return cv2.erode(grid, _NEIGHBORHOOD), cv2.dilate(grid, _NEIGHBORHOOD)
