"""Locates on-screen text, whose changes are not evidence of a live camera."""

from typing import NamedTuple

import cv2
import numpy as np

from masthead_shared.arrays import Pixels

_MIN_EDGE_CONTRAST = 48
_MIN_EDGE_COUNT = 12
"""Alternating edges along one row of a line. Four characters have about as many, and a vessel has fewer."""
_MAX_SPACING_FRACTION, _MAX_HEIGHT_FRACTION = 0.03, 0.25
"""Of the frame's width and height."""
_MIN_HEIGHT_PX, _MIN_ASPECT_RATIO = 6, 2.5
_MACROBLOCK_PX = 16


class TextLine(NamedTuple):
    x: int
    y: int
    width: int
    height: int


def find_text_lines(luma: Pixels) -> list[TextLine]:
    gradient = cv2.Sobel(luma, cv2.CV_16S, 1, 0, ksize=1)
    edges = np.abs(gradient) >= _MIN_EDGE_CONTRAST
    kernel = np.ones((1, round(_MAX_SPACING_FRACTION * luma.shape[1]) | 1), np.uint8)
    joined = cv2.morphologyEx(edges.view(np.uint8), cv2.MORPH_CLOSE, kernel)
    boxes = cv2.connectedComponentsWithStats(joined)[2][1:, :4]
    lines = []
    for x, y, width, height in boxes[boxes[:, 3] >= _MIN_HEIGHT_PX].tolist():
        if height > min(width / _MIN_ASPECT_RATIO, _MAX_HEIGHT_FRACTION * luma.shape[0]):
            continue
        rows = gradient[y + height // 4 : y + 3 * height // 4, x : x + width]
        if np.median([_count_alternating_edges(row) for row in rows]) >= _MIN_EDGE_COUNT:
            lines.append(TextLine(x, y, width, height))
    return lines


def erase_text_lines(pixels: Pixels, lines: list[TextLine]) -> None:
    """Also erase a margin, in which the encoder leaves artifacts."""
    for x, y, width, height in lines:
        margin = _MACROBLOCK_PX + height // 2
        pixels[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin] = 0


def _count_alternating_edges(gradient: Pixels) -> int:
    signs = gradient[np.abs(gradient) >= _MIN_EDGE_CONTRAST] > 0
    return 1 + int(np.count_nonzero(signs[1:] != signs[:-1]))
