"""Template matching by normalized cross-correlation, NCC (fusion paper, Eq. 5)."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from masthead_assist.frame import TrackerFrame
from masthead_shared.arrays import Floats, Pixels
from masthead_shared.geometry.boxes import Box

MAX_SIDE, MIN_SIDE = 32, 8
"""In template pixels. The maximum bounds the cost of a search and the size of the state."""
CONTEXT_SCALE = 1.05
"""A margin of water includes the target's contour. A wider one locks onto the surf behind the target."""
MIN_CONTRAST_RATIO = 0.6
"""NCC is contrast-invariant, so a faint ripple can match a swimmer. Below this ratio its score is reduced."""
DISTANCE_PENALTY = 0.12
"""Subtracted from the NCC at the search radius, so that the nearer of two similar objects is selected."""


class CorrelationPeak(NamedTuple):
    center: complex
    score: float
    patch: Pixels


@dataclass
class Template:
    pixels: Pixels
    step_px: int
    """Source pixels per template pixel."""
    offset_px: complex
    """From the template's top left corner to the target's center."""

    @classmethod
    def from_frame(cls, frame: TrackerFrame, box: Box) -> Template:
        size = box.size * CONTEXT_SCALE
        step_px = frame.reduction * math.ceil(max(size.real, size.imag, 1) / (MAX_SIDE * frame.reduction))
        width, height = (max(round(length / step_px), MIN_SIDE) for length in (size.real, size.imag))
        top_left = frame.snap_to_grid(box.center - complex(width, height) * step_px / 2)
        return cls(frame.crop_ycbcr(top_left, width, height, step_px), step_px, box.center - top_left)

    @cached_property
    def luma(self) -> Pixels:
        return np.ascontiguousarray(self.pixels[..., 0])

    @cached_property
    def _luma_contrast(self) -> float:
        return _compute_contrast(self.luma)

    def find_peak(self, frame: TrackerFrame, center: complex, radius_px: float) -> CorrelationPeak:
        """Return the best match within `radius_px` of `center`: in color on a keyframe, otherwise in luma."""
        step_px, (height, width) = self.step_px, self.pixels.shape[:2]
        radius = math.ceil(radius_px / step_px) + 1
        top_left = frame.snap_to_grid(center - self.offset_px - (1 + 1j) * radius * step_px)
        roi = top_left, width + 2 * radius, height + 2 * radius, step_px
        if frame.keyframe:
            window, template, contrast = frame.crop_ycbcr(*roi), self.pixels, _compute_contrast(self.pixels)
        else:
            window, template, contrast = frame.crop_luma(*roi), self.luma, self._luma_contrast
        correlation = cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED)
        x, y = cv2.minMaxLoc(correlation - _compute_distance_penalty(radius))[3]
        get_ncc, last_index = correlation.item, 2 * radius
        score = get_ncc(y, x)
        peak = complex(
            x + _interpolate_peak(get_ncc(y, x - 1), score, get_ncc(y, x + 1)) if 0 < x < last_index else x,
            y + _interpolate_peak(get_ncc(y - 1, x), score, get_ncc(y + 1, x)) if 0 < y < last_index else y,
        )
        patch = window[y : y + height, x : x + width]
        lower_contrast, higher_contrast = sorted((_compute_contrast(patch), contrast))
        if lower_contrast < (min_contrast := MIN_CONTRAST_RATIO * max(higher_contrast, 1.0)):
            score *= lower_contrast / min_contrast
        return CorrelationPeak(top_left + peak * step_px + self.offset_px, score, patch)


def _compute_contrast(pixels: Pixels) -> float:
    return math.hypot(*cv2.meanStdDev(pixels)[1].flat)


@lru_cache(maxsize=32)  # bounded, because the entry for a frame-wide search takes megabytes
def _compute_distance_penalty(radius: int) -> Floats:
    squares = np.linspace(-1, 1, 2 * radius + 1, dtype=np.float32) ** 2
    penalty: Floats = (squares[:, None] + squares) * np.float32(DISTANCE_PENALTY)
    return penalty


def _interpolate_peak(left: float, middle: float, right: float) -> float:
    """Return the offset from `middle` of the vertex of the parabola through three adjacent samples."""
    curvature = left - 2 * middle + right
    return max(-1.0, min((left - right) / (2 * curvature), 1.0)) if curvature < 0 else 0.0
