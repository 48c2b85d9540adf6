"""Geometry of axis-aligned boxes, in source pixels.

The functions are vectorized over arrays whose last axis is (x, y, width, height). `Box` is the scalar form,
for per-target code in which numpy's call overhead would dominate.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from masthead_shared.arrays import Floats
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.v1 import geometry_pb2

BoxTuple = tuple[float, float, float, float]

_MIN_AREA = 1e-9
"""Lower bound on an area that is used as a divisor."""


class Box(NamedTuple):
    """One box: `center` is x + iy and `size` is width + i height."""

    center: complex
    size: complex

    @classmethod
    def from_message(cls, message: geometry_pb2.Box) -> Box:
        size = complex(message.width, message.height)
        return cls(complex(message.x, message.y) + size / 2, size)

    @classmethod
    def from_frame_size(cls, width: int, height: int) -> Box:
        size = complex(width, height)
        return cls(size / 2, size)

    def to_message(self) -> geometry_pb2.Box:
        center, size = self
        top_left = center - size / 2
        return geometry_pb2.Box(x=top_left.real, y=top_left.imag, width=size.real, height=size.imag)

    @property
    def top_left(self) -> complex:
        return self.center - self.size / 2

    @property
    def area(self) -> float:
        return self.size.real * self.size.imag

    @property
    def side(self) -> float:
        """Side length of a square with the same area."""
        return math.sqrt(self.size.real * self.size.imag)

    @property
    def long_side(self) -> float:
        return max(self.size.real, self.size.imag)

    def scale(self, factor: float) -> Box:
        """Scale the box about its center."""
        return Box(self.center, self.size * factor)

    def warp(self, transform: Similarity) -> Box:
        """Transform the center and scale the size. The box stays axis-aligned."""
        return Box(transform(self.center), self.size * abs(transform.linear))

    def contains(self, other: Box) -> bool:
        offset, margin = other.center - self.center, (self.size - other.size) / 2
        return abs(offset.real) <= margin.real and abs(offset.imag) <= margin.imag

    def clip(self, bounds: Box) -> Box:
        """Return the part of the box inside `bounds`. Its area may be zero."""
        if bounds.contains(self):
            return self
        start, bounds_start = self.top_left, bounds.top_left
        stop, bounds_stop = start + self.size, bounds_start + bounds.size
        left, top = max(start.real, bounds_start.real), max(start.imag, bounds_start.imag)
        right, bottom = min(stop.real, bounds_stop.real), min(stop.imag, bounds_stop.imag)
        size = complex(max(right - left, 0), max(bottom - top, 0))
        return Box(complex(left, top) + size / 2, size)

    def compute_fraction_inside(self, bounds: Box) -> float:
        return self.clip(bounds).area / max(self.area, _MIN_AREA)


def to_tuple(box: geometry_pb2.Box) -> BoxTuple:
    return box.x, box.y, box.width, box.height


def to_array(boxes: Iterable[geometry_pb2.Box]) -> Floats:
    return np.array([(box.x, box.y, box.width, box.height) for box in boxes], np.float64).reshape(-1, 4)


def stack_boxes(boxes: Iterable[Box]) -> Floats:
    """Convert scalar boxes to the array form, without rounding to the message's float32."""
    return np.array([(box.top_left, box.size) for box in boxes], complex).view(float).reshape(-1, 4)


def to_message(box: Iterable[float]) -> geometry_pb2.Box:
    x, y, width, height = box
    return geometry_pb2.Box(x=x, y=y, width=width, height=height)


def compute_centers(boxes: Floats) -> Floats:
    return boxes[..., :2] + boxes[..., 2:] / 2


def compute_areas(boxes: Floats) -> Floats:
    return boxes[..., 2] * boxes[..., 3]


def clip_to_frame(boxes: Floats, width: float, height: float) -> Floats:
    """Return the part of each box inside a `width` x `height` frame. Its area may be zero."""
    start = np.clip(boxes[..., :2], 0, (width, height))
    stop = np.clip(boxes[..., :2] + boxes[..., 2:], 0, (width, height))
    return np.concatenate([start, stop - start], axis=-1)


def compute_intersection_areas(first: Floats, second: Floats) -> Floats:
    """Return the intersection area of each box in `first` (rows) with each in `second` (columns)."""
    x, y, width, height = first.T[..., None]
    other_x, other_y, other_width, other_height = second.T
    overlap_x = np.minimum(x + width, other_x + other_width) - np.maximum(x, other_x)
    overlap_y = np.minimum(y + height, other_y + other_height) - np.maximum(y, other_y)
    intersection: Floats = np.maximum(overlap_x, 0) * np.maximum(overlap_y, 0)
    return intersection


def compute_iou(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union of each box in `first` (rows) with each in `second` (columns)."""
    intersection = compute_intersection_areas(first, second)
    union: Floats = np.maximum(
        compute_areas(first)[:, None] + compute_areas(second) - intersection, _MIN_AREA
    )
    return intersection / union


def compute_coverage(first: Floats, second: Floats) -> Floats:
    """Return the fraction of each box in `first` (rows) that is inside each in `second` (columns)."""
    first_areas: Floats = np.maximum(compute_areas(first), _MIN_AREA)[:, None]
    return compute_intersection_areas(first, second) / first_areas
