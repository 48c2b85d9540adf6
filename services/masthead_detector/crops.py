"""The windows of a keyframe that the network processes: ROI crops, sweep tiles and overviews."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from masthead_shared.arrays import Floats, Pixels
from masthead_shared.frames.buffer import FrameBuffer, crop_image, extract_rgb_window
from masthead_shared.geometry import boxes

FrameSize = tuple[int, int]
"""Width and height."""

SMALL_CROP_PX, LARGE_CROP_PX = 64, 96
_MAX_OBJECT_PX = 60
_MIN_RESOLVED_OBJECT_PX = 24
_MARGIN_PX = 14
_TILE_PX, _TILE_OVERLAP_PX = 256, 32
_SIDE_MULTIPLE_PX = 32
_MIN_PYRAMID_LEVEL_PX = 60
_LEVEL_STEP = 4
"""The network detects objects of 8 to 80 px, so reductions that differ by this factor cover every size."""


@dataclass(frozen=True)
class Crop:
    x: int
    y: int
    """The top left corner, in source pixels. Even, because I420 has one chroma sample per 2x2 block."""
    width_px: int
    height_px: int
    """The network's input size."""
    reduction: int

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.width_px * self.reduction, self.height_px * self.reduction

    def extract_pixels(self, frame: FrameBuffer) -> Pixels:
        rgb = extract_rgb_window(frame, self.box, self.reduction)
        return crop_image(rgb, 0, 0, self.width_px, self.height_px)


class _Roi(NamedTuple):
    """A box with a context margin, and the range of reductions at which it is detectable."""

    left: float
    top: float
    right: float
    bottom: float
    reduction: float
    max_reduction: float


def plan_crops(
    rois: Floats, frame_size: FrameSize, budget_px: float, planned: Sequence[Crop] = ()
) -> tuple[list[Crop], NDArray[np.bool_]]:
    """Returns crops for as many `rois` as `budget_px` allows, in order, and a mask of the covered ROIs.

    A ROI is a box. A crop, new or already `planned`, covers it if it contains the box and a context margin at
    a suitable reduction.
    """
    rois = boxes.clip_to_frame(rois, *frame_size)
    long_px = rois[:, 2:].max(axis=1)
    ideal_reductions = 2 ** np.ceil(np.log2(np.maximum(long_px / _MAX_OBJECT_PX, 1)))
    reductions = np.minimum(ideal_reductions, 1 << (min(frame_size).bit_length() - 1))
    margins = _MARGIN_PX * reductions[:, None]
    low = np.maximum(rois[:, :2] - margins, 0)
    high = np.minimum(rois[:, :2] + rois[:, 2:] + margins, frame_size)
    max_reduction = np.maximum(reductions, long_px / _MIN_RESOLVED_OBJECT_PX)
    rows = np.column_stack([low, high, reductions, max_reduction])
    is_covered = _compute_covered(planned, rows)

    # There are too few ROIs for vectorization to be faster than this loop.
    pending = [_Roi(*row) for row in rows[~is_covered & (rois[:, 2:].min(axis=1) > 0)].tolist()]
    crops: list[Crop] = []
    while pending:
        crop = _fit_crop(pending, frame_size)
        budget_px -= crop.width_px**2
        if budget_px < 0:
            break
        crops.append(crop)
        x, y, span, _ = crop.box
        pending = [
            roi
            for roi in pending[1:]
            if not (x <= roi.left < x + span and y <= roi.top < y + span)
            or not _compute_covered([crop], np.array([roi]))[0]
        ]
    return crops, is_covered | _compute_covered(crops, rows)


def _compute_covered(crops: Sequence[Crop], rois: Floats) -> NDArray[np.bool_]:
    """Each row of `rois` has the fields of a `_Roi`."""
    windows = np.array([(*crop.box, crop.reduction) for crop in crops]).reshape(-1, 1, 5)
    start, scales = windows[..., :2], windows[..., 4]
    is_inside = ((rois[:, :2] >= start) & (rois[:, 2:4] <= start + windows[..., 2:4])).all(axis=2)
    return np.asarray((is_inside & (scales >= rois[:, 4]) & (scales <= rois[:, 5])).any(axis=0))


def _fit_crop(rois: list[_Roi], frame_size: FrameSize) -> Crop:
    """Returns a crop around the first ROI and as many of the others as fit in a large crop with it."""
    left, top, right, bottom, reduction, _ = rois[0]
    max_span_px = LARGE_CROP_PX * reduction - 2
    for other in rois:
        if (
            other.right - left <= max_span_px >= right - other.left
            and other.bottom - top <= max_span_px >= bottom - other.top
            and other.reduction == reduction
        ):
            left, top = min(left, other.left), min(top, other.top)
            right, bottom = max(right, other.right), max(bottom, other.bottom)
    is_small = max(right - left, bottom - top) <= SMALL_CROP_PX * reduction - 2
    side_px = SMALL_CROP_PX if is_small else LARGE_CROP_PX
    span = side_px * int(reduction)
    x = max(0, min(_round_to_even((left + right - span) / 2), frame_size[0] - span))
    y = max(0, min(_round_to_even((top + bottom - span) / 2), frame_size[1] - span))
    return Crop(x, y, side_px, side_px, int(reduction))


def plan_overviews(frame_size: FrameSize, overview_px: int) -> list[Crop]:
    """Returns the whole frame at two reductions: for large craft, and for craft that fill the frame."""
    first_reduction = _compute_overview_reduction(frame_size, overview_px)
    return [
        Crop(
            0,
            0,
            _round_up_side(frame_size[0] / reduction),
            _round_up_side(frame_size[1] / reduction),
            reduction,
        )
        for reduction in (first_reduction, first_reduction * _LEVEL_STEP)
        if reduction <= min(frame_size)
    ]


@lru_cache(maxsize=16)
def plan_sweep_tiles(frame_size: FrameSize, overview_px: int) -> tuple[Crop, ...]:
    """Overlapping tiles that cover the frame at each scale finer than the overview's."""
    tiles: list[Crop] = []
    reduction = 1
    while reduction < _compute_overview_reduction(frame_size, overview_px) and reduction <= min(frame_size):
        tiles += _plan_tiles(frame_size, reduction)
        reduction *= _LEVEL_STEP
    return tuple(tiles)


def plan_pyramid_tiles(frame_size: FrameSize) -> list[Crop]:
    """Overlapping tiles that cover the frame at every power of two, until it is as small as one object."""
    reductions = [1]
    while max(frame_size) >= 2 * reductions[-1] * _MIN_PYRAMID_LEVEL_PX and 2 * reductions[-1] <= min(
        frame_size
    ):
        reductions.append(2 * reductions[-1])
    return [tile for reduction in reductions for tile in _plan_tiles(frame_size, reduction)]


def _plan_tiles(frame_size: FrameSize, reduction: int) -> list[Crop]:
    lefts, width_px = _compute_tile_starts(frame_size[0], reduction)
    tops, height_px = _compute_tile_starts(frame_size[1], reduction)
    return [Crop(x, y, width_px, height_px, reduction) for y in tops for x in lefts]


def _compute_tile_starts(length_px: int, reduction: int) -> tuple[list[int], int]:
    reduced_px = length_px / reduction
    count = max(1, math.ceil((reduced_px - _TILE_OVERLAP_PX) / (_TILE_PX - _TILE_OVERLAP_PX)))
    side_px = _round_up_side((reduced_px + (count - 1) * _TILE_OVERLAP_PX) / count)
    starts = np.linspace(0, max(0, length_px - side_px * reduction), count)
    return [_round_to_even(start) for start in starts], side_px


def _compute_overview_reduction(frame_size: FrameSize, overview_px: int) -> int:
    return 1 << max(0, math.ceil(math.log2(max(frame_size) / overview_px)))


def _round_to_even(position_px: float) -> int:
    return 2 * round(position_px / 2)


def _round_up_side(length_px: float) -> int:
    return math.ceil(length_px / _SIDE_MULTIPLE_PX) * _SIDE_MULTIPLE_PX
