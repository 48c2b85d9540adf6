"""Measures how two frames differ, by block and apart from on-screen text."""

from functools import cached_property

import cv2
import numpy as np

from masthead_ingest.signal_loss.text_lines import TextLine, erase_text_lines, find_text_lines
from masthead_shared.arrays import Floats, Pixels

_GRID_ROWS, _GRID_COLUMNS = 16, 24
_SAMPLED_ROW_COUNT = 128
_MAX_NOISY_FRACTION, _MAX_TEXT_FRACTION = 0.03, 0.3
"""Of the blocks."""
_DETAIL_WINDOW_PX = 9, 9
_MIN_OBJECT_CONTRAST, _RINGING_TO_DETAIL, _MAX_RINGING = 14, 3, 40


class LumaFrame:
    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels

    @cached_property
    def text_lines(self) -> list[TextLine]:
        return find_text_lines(self.pixels)

    @cached_property
    def detail(self) -> Pixels:
        return cv2.absdiff(self.pixels, cv2.blur(self.pixels, _DETAIL_WINDOW_PX))

    @property
    def detail_level(self) -> float:
        return compute_upper_decile(_average_blocks(self.detail))


class FrameDifference:
    """Only `blocks` is computed for a scene that changes widely."""

    def __init__(self, first: LumaFrame, second: LumaFrame) -> None:
        self._first, self._second = first, second
        step = max(first.pixels.shape[0] // _SAMPLED_ROW_COUNT, 1)
        self.blocks = _average_blocks(cv2.absdiff(first.pixels[::step], second.pixels[::step]))
        """The mean absolute difference of each block."""

    def exceeds_noise(self, noise_limits: Floats | float) -> bool:
        """Whether more than a few blocks outside text exceed their limit."""
        return self.is_wide(noise_limits) or bool(
            np.mean(_average_blocks(self._pixels_outside_text) > noise_limits) > _MAX_NOISY_FRACTION
        )

    def is_wide(self, noise_limits: Floats | float) -> bool:
        """Whether more blocks exceed their limit than text could cover."""
        return bool(np.mean(self.blocks > noise_limits) > _MAX_TEXT_FRACTION)

    def is_significant(self, noise_limits: Floats | float) -> bool:
        """Whether some blocks exceed their limit, or a small object has moved."""
        if self.exceeds_noise(noise_limits):
            return True
        difference = self._pixels_outside_text
        if difference.max() < _MIN_OBJECT_CONTRAST:
            return False
        # Compression noise grows with the detail around a pixel. A moving object also changes smooth areas.
        detail = cv2.blur(cv2.min(self._first.detail, self._second.detail), _DETAIL_WINDOW_PX)
        limits = cv2.convertScaleAbs(detail, alpha=_RINGING_TO_DETAIL, beta=_MIN_OBJECT_CONTRAST)
        return bool((cv2.blur(difference, (2, 2)) > limits.clip(0, _MAX_RINGING)).any())

    @cached_property
    def _pixels_outside_text(self) -> Pixels:
        difference: Pixels = cv2.absdiff(self._first.pixels, self._second.pixels)
        if difference.max() >= _MIN_OBJECT_CONTRAST:
            erase_text_lines(difference, self._first.text_lines + self._second.text_lines)
        return difference


def compute_upper_decile(blocks: Floats) -> float:
    return float(np.sort(blocks, axis=None)[blocks.size * 9 // 10])


def _average_blocks(pixels: Pixels) -> Floats:
    height, width = pixels.shape
    rows = np.linspace(0, height, min(_GRID_ROWS, height) + 1, dtype=int)
    columns = np.linspace(0, width, min(_GRID_COLUMNS, width) + 1, dtype=int)
    sums = np.diff(np.diff(cv2.integral(pixels)[np.ix_(rows, columns)], axis=0), axis=1)
    means: Floats = sums / np.outer(np.diff(rows), np.diff(columns))
    return means
