"""Detects black borders and masks, which are neither background nor objects."""

from dataclasses import dataclass

import cv2
import numpy as np

from masthead_shared.arrays import Array, Pixels
from masthead_shared.frames.buffer import crop_image

_MAX_BLACK_CELL_LUMA, _NEUTRAL_CHROMA_RANGE = 19, (126, 130)
_MAX_BLACK_PIXEL_LUMA = 22
"""Higher than the cell threshold, because compression causes ringing at the edge of a mask."""
_MIN_MASK_CELLS = 12
_MIN_RECTANGLE_FILL = 0.88
_MIN_BORDER_FRACTION = 0.005
_MIN_WATER_FRACTION = 0.02


@dataclass(frozen=True)
class BlankArea:
    mask: Array
    """True for blank cells and for the adjacent cells, which are partly blank."""
    _source_indices: Array

    def fill(self, plane: Array) -> Array:
        """Copy the nearest water cell into each blank cell, so the area adds no edge and lowers no mean."""
        filled = plane.copy()
        filled[self.mask] = plane.ravel()[self._source_indices]
        return filled


def find_blank_area(full_luma: Pixels, luma: Pixels, u: Pixels, v: Pixels) -> BlankArea | None:
    """Return the blank area of a frame, or None if it has none.

    An area is blank if it is at video black level and is either a rectangle or a large area at the frame's
    edge. A wetsuit is neither.
    """
    if (
        cv2.countNonZero(cv2.threshold(luma, _MAX_BLACK_CELL_LUMA, 1, cv2.THRESH_BINARY_INV)[1])
        < _MIN_MASK_CELLS
    ):
        return None
    min_chroma, max_chroma = _NEUTRAL_CHROMA_RANGE
    black = (
        (luma <= _MAX_BLACK_CELL_LUMA) & (np.minimum(u, v) >= min_chroma) & (np.maximum(u, v) <= max_chroma)
    )
    opened = cv2.morphologyEx(black.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened)
    x, y, width, height, area = stats.T
    is_at_edge = (x == 0) | (y == 0) | (x + width == luma.shape[1]) | (y + height == luma.shape[0])
    is_blank = is_at_edge & (area >= _MIN_BORDER_FRACTION * luma.size)
    cell_px = len(full_luma) // len(luma)
    for index in np.flatnonzero(~is_blank & (area >= _MIN_MASK_CELLS)):
        is_blank[index] = _is_rectangle(full_luma, stats[index, :4] * cell_px, cell_px)
    is_blank[0] = False
    if not is_blank.any():
        return None
    mask = cv2.dilate(is_blank[labels.astype(np.intp)].view(np.uint8), np.ones((5, 5), np.uint8))

    # A small component inside the black area is an object on black water, as at night. It is searched, but it
    # is not a source for `fill`.
    _, labels, stats, _ = cv2.connectedComponentsWithStats(1 - mask)
    is_water = stats[:, cv2.CC_STAT_AREA] >= _MIN_WATER_FRACTION * luma.size
    is_water[0] = False
    if not is_water.any():
        return None
    water_mask = is_water[labels.astype(np.intp)]
    _, nearest = cv2.distanceTransformWithLabels(
        (~water_mask).view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    blank_mask = mask.astype(bool)
    return BlankArea(blank_mask, np.flatnonzero(water_mask)[nearest[blank_mask] - 1])


def _is_rectangle(luma: Pixels, box: Array, margin_px: int) -> bool:
    """Test at full resolution, because any small shape is rectangular at cell resolution."""
    x, y, width, height = box.tolist()
    window = crop_image(luma, x - margin_px, y - margin_px, width + 2 * margin_px, height + 2 * margin_px)
    black = cv2.medianBlur((window <= _MAX_BLACK_PIXEL_LUMA).view(np.uint8), 3)
    _, _, width, height = cv2.boundingRect(black)
    return cv2.countNonZero(black) >= _MIN_RECTANGLE_FILL * width * height
