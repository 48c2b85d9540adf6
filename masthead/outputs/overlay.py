"""Lays out and draws boxes, captions and banners on a frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from masthead.outputs.canvas import DARK_COLOR, Canvas, Rectangle, render_text, round_to_even
from masthead.outputs.labels import Color
from masthead_shared.arrays import Array
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.geometry.boxes import BoxTuple

WHITE: Color = (255, 255, 255)
SIMULATED_COLOR: Color = (104, 58, 183)
NOT_ANALYZED_COLOR: Color = (183, 28, 28)
MAX_CAPTION_CHARACTERS = 32
CELL_PX = 4
"""The cell size of the occupancy grid, which records the regions that captions should not cover."""
OCCUPIED, SMALL_OBJECT = 1, 2
SMALL_OBJECT_TEXT_HEIGHTS = 4

Placement = tuple[FrameBuffer, int, Rectangle]
"""A rendered caption, the index of the box side that it is on, and its bounds."""


class Annotation(NamedTuple):
    key: int
    """Stable between frames, so that a caption stays on the same side of its box."""
    box: BoxTuple
    color: Color
    captions: tuple[str, ...]
    """Alternatives, longest first. A shorter one is used where space is limited."""
    is_tentative: bool = False
    """If true, only the corners are drawn and the caption has a dark background."""


class Overlay:
    """For frames of one size. `scale` converts source pixels to output pixels."""

    def __init__(self, width: int, height: int, scale: tuple[float, float] = (1, 1)) -> None:
        self._width, self._height = width, height
        self._scale = scale
        side_px = max(width, height)
        self._text_px = max(round(side_px / 100), 12)
        self._line_px = max(round_to_even(side_px / 1100), 2)
        # An outline on the box's exact edge would hide much of a small swimmer.
        self._clearance_px = 3 * self._line_px
        self._sides: dict[int, int] = {}

    def draw_annotations(self, canvas: Canvas, annotations: Sequence[Annotation]) -> None:
        """Earlier `annotations` take precedence in caption layout and are drawn on top."""
        occupancy = np.zeros((self._height // CELL_PX + 1, self._width // CELL_PX + 1), np.uint8)
        outlined = [
            (annotation, self._expand_box(annotation.box, self._clearance_px)) for annotation in annotations
        ]
        for annotation, outline_bounds in reversed(outlined):
            canvas.draw_outline(
                outline_bounds, annotation.color, self._line_px, corners_only=annotation.is_tentative
            )
            _get_cells(occupancy, outline_bounds)[:] |= OCCUPIED
            inside = _get_cells(occupancy, self._expand_box(annotation.box, self._line_px))
            if max(inside.shape) * CELL_PX < SMALL_OBJECT_TEXT_HEIGHTS * self._text_px:
                inside |= SMALL_OBJECT
        sides, captions = {}, []
        for annotation, outline_bounds in outlined:
            if placement := self._choose_caption(annotation, outline_bounds, occupancy):
                caption, sides[annotation.key], bounds = placement
                _get_cells(occupancy, bounds)[:] = OCCUPIED
                captions.append((caption, bounds))
        for caption, (left, top, _, _) in reversed(captions):
            canvas.paste_patch(caption, left, top)
        self._sides = sides

    def draw_status(self, canvas: Canvas, *, timestamp: str = "", is_simulated: bool) -> None:
        badges = [(timestamp, DARK_COLOR)] if timestamp else []
        if is_simulated:
            badges.insert(0, ("SIMULATED", SIMULATED_COLOR))
        left = 0
        for text, background in badges:
            patch = render_text(text, round(self._text_px * 1.3), WHITE, background)
            canvas.paste_patch(patch, left, 0)
            left += patch.width

    def draw_gap_banner(self, canvas: Canvas) -> None:
        """Draw only a border and a short banner, so that a person can still search the frame."""
        frame_bounds = 0, 0, self._width, self._height
        canvas.draw_outline(frame_bounds, NOT_ANALYZED_COLOR, 3 * self._line_px, corners_only=False)
        patch = render_text("NOT ANALYSED", self._text_px * 2, WHITE, NOT_ANALYZED_COLOR)
        canvas.paste_patch(patch, self._width - patch.width, 0)

    def _expand_box(self, box: BoxTuple, margin_px: int) -> Rectangle:
        x, y, width, height = box
        scale_x, scale_y = self._scale
        return (
            round_to_even(x * scale_x - margin_px),
            round_to_even(y * scale_y - margin_px),
            round_to_even((x + width) * scale_x + margin_px),
            round_to_even((y + height) * scale_y + margin_px),
        )

    def _choose_caption(
        self, annotation: Annotation, outline_bounds: Rectangle, occupancy: Array
    ) -> Placement | None:
        """Return the longest caption without overlap, else the minimum overlap. Spares small objects."""
        foreground, background = (
            (annotation.color, DARK_COLOR) if annotation.is_tentative else (DARK_COLOR, annotation.color)
        )
        last_side = self._sides.get(annotation.key, 0)
        best, min_overlap = None, occupancy.size
        for text in annotation.captions:
            caption = render_text(_sanitize_caption(text), self._text_px, foreground, background)
            candidates = self._list_caption_bounds(outline_bounds, caption)
            for side in (last_side, *range(len(candidates))):
                cells = _get_cells(occupancy, candidates[side])
                overlap = int(np.count_nonzero(cells))
                if not overlap:
                    return caption, side, candidates[side]
                if overlap < min_overlap and cells.max() < SMALL_OBJECT:
                    best, min_overlap = (caption, side, candidates[side]), overlap
        return best

    def _list_caption_bounds(self, outline_bounds: Rectangle, caption: FrameBuffer) -> list[Rectangle]:
        left, top, right, bottom = outline_bounds
        width, height = caption.width, caption.height
        corners = [
            (left, top - height),
            (left, bottom),
            (right, top),
            (left - width, top),
            (right - width, top - height),
            (right - width, bottom),
        ]
        candidates = []
        for x, y in corners:
            x, y = max(min(x, self._width - width), 0), max(min(y, self._height - height), 0)
            candidates.append((x, y, x + width, y + height))
        return candidates


def _get_cells(grid: Array, rectangle: Rectangle) -> Array:
    left, top, right, bottom = (max(edge, 0) // CELL_PX for edge in rectangle)
    return grid[top:bottom, left:right]


def _sanitize_caption(text: str) -> str:
    return "".join(
        character if character.isprintable() else " " for character in text[:MAX_CAPTION_CHARACTERS]
    )
