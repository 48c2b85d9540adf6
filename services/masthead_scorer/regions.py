"""Merges scored tiles into ranked regions, one for each object."""

import numpy as np

from masthead_shared.arrays import Array, Floats
from masthead_shared.frames.tiles import get_tile_boxes
from masthead_shared.geometry import boxes
from masthead_shared.geometry.suppression import suppress_non_maxima
from masthead_shared.v1.geometry_pb2 import Box, Point
from masthead_shared.v1.search_pb2 import Region, Tiles

_MAX_GRID_TILES_PER_REGION = 10
_MIN_OBJECT_SCORE = 8.0
_PART_MIN_SCORE = 5.5
"""A tile with a lower score, such as a wake, never enlarges a region."""
_PART_MIN_SIDE_PX = 32
_PART_MAX_AREA_RATIO = 10
_PART_GAP_FRACTION = 0.08
_MAX_OBJECT_SIDE_PX = 600


def merge_tiles(tiles: Tiles, scores: Floats, max_regions: int) -> tuple[list[Region], int]:
    """Return regions by descending score, and the number of probable objects beyond `max_regions`.

    Each region has the peak and the score of its highest-scoring tile.
    """
    candidate_scores = scores[: len(scores) - tiles.water_count]
    max_tiles = None if tiles.extents else _MAX_GRID_TILES_PER_REGION * max_regions
    order = np.argsort(-candidate_scores, kind="stable")[:max_tiles]
    sorted_scores = candidate_scores[order]
    if tiles.extents:
        tile_boxes = np.array(tiles.extents, np.float64).reshape(-1, 4)[order]
        peaks = np.array(tiles.peaks).reshape(-1, 2)[order]
        whiteness = np.array(tiles.whiteness)[order]
        kept_indices = _merge_parts(tile_boxes, sorted_scores)
        kept_indices = kept_indices[
            suppress_non_maxima(_compute_peak_containment(tile_boxes[kept_indices], peaks[kept_indices]))
        ]
        overflow_count = int((sorted_scores[kept_indices[max_regions:]] >= _MIN_OBJECT_SCORE).sum())
    else:
        tile_boxes = get_tile_boxes(tiles)[order].astype(np.float64)
        peaks, whiteness = boxes.compute_centers(tile_boxes), np.zeros(len(order))
        kept_indices = _grow_grid_regions(tile_boxes, sorted_scores)
        overflow_count = 0  # the paper's scores only rank
    rows = np.column_stack([tile_boxes, peaks, sorted_scores, whiteness])[kept_indices[:max_regions]].tolist()
    regions = [
        Region(
            box=Box(x=x, y=y, width=width, height=height),
            peak=Point(x=peak_x, y=peak_y),
            score=score,
            whiteness=region_whiteness,
        )
        for x, y, width, height, peak_x, peak_y, score, region_whiteness in rows
    ]
    return regions, overflow_count


def _merge_parts(tile_boxes: Floats, scores: Floats) -> Array:
    """Merge adjacent, high-scoring boxes of similar area, which are parts of one boat.

    Swimmers are below the minimum size of a part. The highest-scoring part's row of `tile_boxes` is replaced
    in place by the enclosing box. Returns the indices of the rows that were not merged into another.
    """
    side = tile_boxes[:, 2:].max(axis=1)
    parts = np.flatnonzero(
        (scores >= _PART_MIN_SCORE) & (side >= _PART_MIN_SIDE_PX) & (side <= _MAX_OBJECT_SIDE_PX)
    )
    areas = boxes.compute_areas(tile_boxes[parts])
    is_adjacent = boxes.compute_intersection_areas(_expand_boxes(tile_boxes[parts]), tile_boxes[parts]) > 0
    has_similar_area = (areas[:, None] < _PART_MAX_AREA_RATIO * areas) & (
        areas < _PART_MAX_AREA_RATIO * areas[:, None]
    )
    is_boat_sized = np.maximum.outer(side[parts], side[parts]) >= 2 * _PART_MIN_SIDE_PX
    is_mergeable = np.triu(is_adjacent & has_similar_area & is_boat_sized, 1)
    is_kept = np.ones(len(tile_boxes), bool)
    for row in np.flatnonzero(is_mergeable.any(axis=1)):
        if is_kept[parts[row]]:
            merged_indices = parts[is_mergeable[row] & is_kept[parts]]
            tile_boxes[parts[row]] = _compute_enclosing_box(tile_boxes[[parts[row], *merged_indices]])
            is_kept[merged_indices] = False
    return np.flatnonzero(is_kept)


def _compute_peak_containment(tile_boxes: Floats, peaks: Array) -> Array:
    """Return whether the inscribed ellipse of each box (rows) contains each peak (columns).

    The corners are excluded: in the box of a diagonal boat they are water, and may contain a swimmer.
    """
    centers, radii = boxes.compute_centers(tile_boxes), tile_boxes[:, 2:] / 2
    offset_x = (peaks[:, 0] - centers[:, :1]) / radii[:, :1]
    offset_y = (peaks[:, 1] - centers[:, 1:]) / radii[:, 1:]
    is_inside: Array = (offset_x**2 + offset_y**2 <= 1) & (
        tile_boxes[:, 2:].max(axis=1) <= _MAX_OBJECT_SIDE_PX
    )[:, None]
    return is_inside


def _grow_grid_regions(tile_boxes: Floats, scores: Floats) -> Array:
    """Keep locally highest grid tiles, and expand each over the adjacent tiles within 10% of its score."""
    is_adjacent = boxes.compute_intersection_areas(_expand_boxes(tile_boxes), tile_boxes) > 0
    kept_indices = np.flatnonzero(suppress_non_maxima(is_adjacent))
    enclosing_boxes = [
        _compute_enclosing_box(tile_boxes[is_adjacent[row] & (scores >= scores[row] - abs(scores[row]) / 10)])
        for row in kept_indices
    ]
    tile_boxes[kept_indices] = enclosing_boxes
    return kept_indices


def _expand_boxes(tile_boxes: Floats) -> Floats:
    margins = _PART_GAP_FRACTION * tile_boxes[:, 2:].max(axis=1, keepdims=True)
    return np.hstack([tile_boxes[:, :2] - margins, tile_boxes[:, 2:] + 2 * margins])


def _compute_enclosing_box(tile_boxes: Floats) -> Floats:
    start, stop = tile_boxes[:, :2].min(axis=0), (tile_boxes[:, :2] + tile_boxes[:, 2:]).max(axis=0)
    return np.concatenate([start, stop - start])
