"""Measures the camera's motion over the water from optical flow."""

import cmath
from collections.abc import Callable, Generator
from typing import NamedTuple

import cv2
import numpy as np
from cachetools import LRUCache

from masthead_ingest.frame import SkippedFrame, SourceItem
from masthead_shared.arrays import Pixels
from masthead_shared.geolocation.camera import Camera
from masthead_shared.geolocation.earth import Points
from masthead_shared.v1.header_pb2 import End, Gap

SAMPLE_INTERVAL_S = 0.2
_MAX_WIDTH_PX = 700
_MAX_READ_AHEAD_COUNT = 50
"""For a sample further ahead than this, the source is reopened instead of decoded up to it."""
_CACHED_SAMPLE_COUNT = 40
_GRID_SIZE = 16, 10
_MAX_ROUND_TRIP_PX = 1.0
_MIN_INLIER_COUNT = 20
_MAX_RANGE_PER_HEIGHT = 5.0

type ItemReader = Callable[[float], Generator[SourceItem]]
"""`Source.read`."""


class FrameSample(NamedTuple):
    time_s: float
    luma: Pixels


class GroundMotion(NamedTuple):
    displacement_m: complex
    """Right + i forward, relative to the camera's heading at the start."""
    rotation: float
    """The change of heading, clockwise in radians."""


class FrameSampler:
    """Decodes its own copy of a source, so a sample does not depend on where a run starts or resumes."""

    def __init__(self, read_items: ItemReader, width: int) -> None:
        self._read_items, self._reduction = read_items, 1
        while width > self._reduction * _MAX_WIDTH_PX:
            self._reduction *= 2
        self._samples: LRUCache[int, FrameSample] = LRUCache(_CACHED_SAMPLE_COUNT)
        self._items: Generator[SourceItem] | None = None
        self._next_index = 0

    def read_sample(self, index: int) -> FrameSample | None:
        """Return the first frame at or after `index` * SAMPLE_INTERVAL_S, or None past the last frame."""
        if index in self._samples:
            return self._samples[index]
        if self._items is None or not 0 <= index - self._next_index <= _MAX_READ_AHEAD_COUNT:
            self.close()
            self._items, self._next_index = self._read_items(_get_start_s(index)), index
        for item in self._items:
            if isinstance(item, Gap | End | SkippedFrame) or item.time_s < _get_start_s(self._next_index):
                continue
            sample = FrameSample(item.time_s, item.get_luma(self._reduction))
            if item.time_s >= _get_start_s(self._next_index + _CACHED_SAMPLE_COUNT // 2):
                self._next_index = round(item.time_s / SAMPLE_INTERVAL_S)
            while item.time_s >= _get_start_s(self._next_index):
                self._samples[self._next_index] = sample
                self._next_index += 1
            if self._next_index > index:
                break
        return self._samples.get(index)

    def close(self) -> None:
        if self._items:
            self._items.close()
        self._items = None


def measure_ground_motion(
    before: Pixels, after: Pixels, camera_before: Camera, camera_after: Camera
) -> GroundMotion | None:
    """Both cameras have heading 0. Return None if too few points of the surface move consistently."""
    scale = camera_before.size_px.real / before.shape[1]
    start_px, end_px = _track_grid(before, after)
    start_m, end_m = (
        camera_before.project_to_water(start_px * scale),
        camera_after.project_to_water(end_px * scale),
    )
    is_near = np.maximum(np.abs(start_m), np.abs(end_m)) < _MAX_RANGE_PER_HEIGHT * camera_before.height_m
    if is_near.sum() < _MIN_INLIER_COUNT:
        return None
    m_per_px = scale * float(np.median(camera_before.compute_m_per_px(start_px[is_near] * scale)))
    start_m, end_m = start_m[is_near], end_m[is_near]
    _, mask = cv2.estimateAffinePartial2D(
        _to_rows(start_m), _to_rows(end_m), ransacReprojThreshold=0.1 + 2 * m_per_px
    )
    is_inlier = mask.ravel() > 0
    if is_inlier.sum() < max(_MIN_INLIER_COUNT, len(start_m) / 2):
        return None
    # Rigid least squares: end = (start - displacement) * exp(i rotation).
    start_m, end_m = start_m[is_inlier], end_m[is_inlier]
    rotation = cmath.phase(np.vdot(start_m - start_m.mean(), end_m - end_m.mean()))
    return GroundMotion(complex(start_m.mean() - end_m.mean() * cmath.rect(1, -rotation)), rotation)


def _get_start_s(index: int) -> float:
    return index * SAMPLE_INTERVAL_S - 0.005  # tolerates rounded timestamps


def _to_rows(points: Points) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1).astype(np.float32)


def _track_grid(before: Pixels, after: Pixels) -> tuple[Points, Points]:
    """Return the points of a grid that pass a forward-backward check, in both images."""
    x, y = (
        np.linspace(0.08, 0.92, count) * size
        for count, size in zip(_GRID_SIZE, before.shape[::-1], strict=True)
    )
    start = _to_rows((x + 1j * y[:, None]).ravel())
    end, is_found, _ = cv2.calcOpticalFlowPyrLK(before, after, start, start.copy())
    back, is_found_back, _ = cv2.calcOpticalFlowPyrLK(after, before, end, end.copy())
    is_valid = (is_found & is_found_back).ravel() > 0
    is_valid &= np.linalg.norm(back - start, axis=1) < _MAX_ROUND_TRIP_PX
    return start[is_valid] @ np.array([1, 1j]), end[is_valid] @ np.array([1, 1j])
