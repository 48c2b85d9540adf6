"""Queries on a keyframe's water mask."""

from itertools import groupby

import cv2
import numpy as np

from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.v1.segment_pb2 import SurfaceMask

_MAX_INLAND_WATER_PROBABILITY = 0.2
_SHORE_MARGIN_FRACTION = 0.04
"""Of the frame's longer side. Within this distance of water, an object is at the water's edge."""
_COARSE_GRID = 24, 14
_IDENTITY = Similarity()


class Surface:
    """A mask, seen from a later frame. `camera_motion` maps the mask's frame to that frame."""

    def __init__(self, mask: SurfaceMask, frame_bounds: Box, camera_motion: Similarity = _IDENTITY) -> None:
        self._water = np.frombuffer(mask.water, np.uint8).reshape(mask.height, mask.width)
        self._frame_bounds, self._camera_motion = frame_bounds, camera_motion

    def is_inland(self, box: Box) -> bool:
        """Whether there is no water in or near `box`. False where the mask does not reach."""
        box, size = box.warp(self._camera_motion.invert()), self._frame_bounds.size
        if box.compute_fraction_inside(self._frame_bounds) < 0.9:
            return False
        margin_px = max(_SHORE_MARGIN_FRACTION * self._frame_bounds.long_side, box.side / 2)
        half_size = box.size / 2 + complex(margin_px, margin_px)
        rows, columns = self._water.shape
        (left, top), (right, bottom) = (
            (max(int(corner.real * columns / size.real), 0), max(int(corner.imag * rows / size.imag), 0))
            for corner in (box.center - half_size, box.center + half_size)
        )
        return bool(
            self._water[top : bottom + 1, left : right + 1].max() < 255 * _MAX_INLAND_WATER_PROBABILITY
        )

    def list_dry_boxes(self) -> list[Box]:
        """Return boxes that cover what is not water, on a coarse grid.

        Where there is any, they extend beyond the mask's edges, because a shore continues out of view.
        """
        is_dry = cv2.resize(self._water, _COARSE_GRID, interpolation=cv2.INTER_AREA) < 128
        size = self._frame_bounds.size
        xs, ys = (
            [-length, *np.linspace(0, length, count + 1)[1:-1].tolist(), 2 * length]
            for length, count in zip((size.real, size.imag), _COARSE_GRID, strict=True)
        )
        dry_boxes, top = [], 0
        for row, equal_rows in groupby(is_dry.tolist()):
            bottom = top + len(list(equal_rows))
            for left, right in np.flatnonzero(np.diff([False, *row, False])).reshape(-1, 2):
                start, stop = complex(xs[left], ys[top]), complex(xs[right], ys[bottom])
                dry_boxes.append(Box((start + stop) / 2, stop - start).warp(self._camera_motion))
            top = bottom
        return [
            box.clip(self._frame_bounds)
            for box in dry_boxes
            if box.compute_fraction_inside(self._frame_bounds)
        ]
