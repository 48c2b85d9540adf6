"""Draws directly on I420 planes, which avoids two color conversions per video frame."""

from functools import lru_cache

import cv2
import numpy as np

from masthead.outputs.labels import Color
from masthead_shared.frames.buffer import FrameBuffer

DARK_COLOR: Color = (12, 16, 22)
FONT_WEIGHT = 600

Rectangle = tuple[int, int, int, int]
"""Left, top, right and bottom in pixels. All are even, so that luma and chroma are aligned."""


def round_to_even(length: float) -> int:
    return 2 * round(length / 2)


@lru_cache(maxsize=512)
def render_text(text: str, size_px: int, foreground: Color, background: Color) -> FrameBuffer:
    """Render one line of `text` on a solid `background`."""
    font = cv2.FontFace("sans")
    margin_px = round(size_px * 0.3)
    origin = margin_px, size_px
    _, _, text_width, _ = cv2.getTextSize((0, 0), text, origin, font, size_px, FONT_WEIGHT)
    rgb = np.full(
        (round_to_even(size_px * 1.3), round_to_even(text_width + 2 * margin_px), 3), background, np.uint8
    )
    cv2.putText(rgb, text, origin, foreground, font, size_px, FONT_WEIGHT)
    return FrameBuffer.from_rgb(rgb)


@lru_cache
def _to_yuv(color: Color) -> tuple[int, int, int]:
    swatch = FrameBuffer.from_rgb(np.full((2, 2, 3), color, np.uint8))
    return swatch.luma[0, 0], swatch.chroma[0, 0, 0], swatch.chroma[1, 0, 0]


class Canvas:
    """Modifies `frame` in place. Drawing is clipped to its bounds."""

    def __init__(self, frame: FrameBuffer) -> None:
        self.width, self.height = frame.width, frame.height
        self._luma = frame.luma
        self._u, self._v = frame.chroma

    def fill_rectangle(self, rectangle: Rectangle, color: Color) -> None:
        left, top, right, bottom = (max(edge, 0) for edge in rectangle)
        luma, u, v = _to_yuv(color)
        self._luma[top:bottom, left:right] = luma
        chroma_region = slice(top // 2, bottom // 2), slice(left // 2, right // 2)
        self._u[chroma_region] = u
        self._v[chroma_region] = v

    def draw_outline(self, rectangle: Rectangle, color: Color, line_px: int, *, corners_only: bool) -> None:
        """Draw inside `rectangle`, with a dark border for contrast against glint and foam."""
        left, top, right, bottom = rectangle
        x_ranges = [(left, right)]
        y_ranges = [(top, bottom)]
        if corners_only:
            arm_px = max(round_to_even(min(right - left, bottom - top) / 4), 2 * line_px)
            x_ranges = [(left, left + arm_px), (right - arm_px, right)]
            y_ranges = [(top, top + arm_px), (bottom - arm_px, bottom)]
        bars = [(start, y, stop, y + line_px) for start, stop in x_ranges for y in (top, bottom - line_px)]
        bars += [(x, start, x + line_px, stop) for start, stop in y_ranges for x in (left, right - line_px)]
        for x, y, x_end, y_end in bars:
            self._luma[max(y - 1, 0) : max(y_end + 1, 0), max(x - 1, 0) : max(x_end + 1, 0)] = _to_yuv(
                DARK_COLOR
            )[0]
        for bar in bars:
            self.fill_rectangle(bar, color)

    def paste_patch(self, patch: FrameBuffer, left: int, top: int) -> None:
        left, top = max(left, 0), max(top, 0)
        width, height = min(patch.width, self.width - left), min(patch.height, self.height - top)
        if width <= 0 or height <= 0:
            return
        self._luma[top : top + height, left : left + width] = patch.luma[:height, :width]
        for plane, source in zip((self._u, self._v), patch.chroma, strict=True):
            window = plane[top // 2 : (top + height) // 2, left // 2 : (left + width) // 2]
            window[:] = source[: height // 2, : width // 2]

    def dim_frame(self) -> None:
        """Darken and desaturate the frame, to mark it as stale."""
        self._luma //= 3
        self._luma += 12
        self._u[:] = self._v[:] = 128
