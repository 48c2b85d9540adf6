"""Converts a saliency map to tiles: one for each blob, sized to contain it."""

from typing import Any

import cv2
import numpy as np

from masthead_shared.arrays import Array
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.v1.search_pb2 import Tiles
from masthead_tiler.saliency import SaliencyMap
from masthead_tiler.settings import TilerSettings

TILE_SIZES_PX = np.array([32, 64, 128, 256, 512])
_MAX_FAINT_SCORE = 7.0
_BOUNDARY_FACTOR = 1.05
"""A blob ends where the score falls to this times sqrt(peak), so a hull and its red canopy are one blob."""
_HALO_SCORE = 30.0
"""Above this score, smoothing extends a blob about half a cell beyond its object."""
_DUPLICATE_MARGIN_PX = 4
_FOAM_LUMA = 200
_CHROMA_WEIGHT = 4
"""The weight of one chroma level relative to one luma level in whiteness."""
_FLOOD_FILL_FLAGS = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 1 << 8


def select_salient_tiles(
    saliency_map: SaliencyMap, settings: TilerSettings, rng: np.random.Generator
) -> Tiles:
    peaks, blob_boxes, overflow_count = _find_blobs(saliency_map.scores, settings)
    background_cells = _sample_background_cells(saliency_map.scores, settings, rng)
    peaks = np.vstack([peaks, background_cells])
    blob_boxes = (
        np.vstack([blob_boxes, np.hstack([background_cells, np.ones_like(background_cells)])])
        * saliency_map.cell_px
    )
    x, y = peaks.T
    has_halo = (saliency_map.scores[y, x] > _HALO_SCORE) & (
        blob_boxes[:, 2:].min(axis=1) > 2 * saliency_map.cell_px
    )
    blob_boxes[has_halo] += saliency_map.cell_px // 2 * np.array([1, 1, -2, -2])

    size_indices = np.searchsorted(TILE_SIZES_PX, blob_boxes[:, 2:].max(axis=1))
    sizes = TILE_SIZES_PX[np.minimum(size_indices, len(TILE_SIZES_PX) - 1)]
    # aligned to the chroma grid
    corners = (blob_boxes[:, :2] + blob_boxes[:, 2:] // 2 - sizes[:, None] // 2) // 2 * 2
    height, width = saliency_map.scores.shape
    colors = saliency_map.background[
        y * saliency_map.background.shape[0] // height, x * saliency_map.background.shape[1] // width
    ]
    # Inside a sheet of foam the reference is the frame's median background, not the foam.
    is_in_foam = colors[:, :1] > _FOAM_LUMA
    reference_colors = (
        np.where(is_in_foam, np.median(saliency_map.background, axis=(0, 1)), colors)
        if is_in_foam.any()
        else colors
    )
    difference = _get_neighborhoods(saliency_map, peaks) - reference_colors[:, None]
    if clutter := saliency_map.clutter:
        whiteness = _compute_whiteness(clutter.polarity * difference, reference_colors)
        whiteness *= clutter.compute_foam_weights(saliency_map.scores[y, x], blob_boxes[:, 2:].max(axis=1))
    else:
        whiteness = _compute_whiteness(difference, reference_colors)
    return Tiles(
        x=corners[:, 0].tolist(),
        y=corners[:, 1].tolist(),
        size_px=sizes.tolist(),
        gate_score=saliency_map.scores[y, x].tolist(),
        overflow_count=overflow_count,
        water_count=len(background_cells),
        extents=blob_boxes.ravel().tolist(),
        peaks=(peaks * saliency_map.cell_px + saliency_map.cell_px // 2).ravel().tolist(),
        whiteness=whiteness.tolist(),
        contrast=np.abs(difference[..., 0]).max(axis=1).tolist(),
        water_colours=colors.round().astype(np.uint8).tobytes(),
    )


def merge_fine_tiles(tiles: Tiles, fine_tiles: Tiles) -> Tiles:
    """Prepend the `fine_tiles` whose peaks are outside all blobs of `tiles`. Background tiles stay last."""
    blob_boxes = np.array(tiles.extents).reshape(-1, 4)[: len(tiles.x) - tiles.water_count]
    peaks = np.array(fine_tiles.peaks).reshape(-1, 1, 2)[: len(fine_tiles.x) - fine_tiles.water_count]
    start, stop = (
        blob_boxes[:, :2] - _DUPLICATE_MARGIN_PX,
        blob_boxes[:, :2] + blob_boxes[:, 2:] + _DUPLICATE_MARGIN_PX,
    )
    new_indices = np.flatnonzero(~((peaks >= start) & (peaks <= stop)).all(axis=2).any(axis=1))
    columns: dict[str, Any] = {
        field.name: np.array(list(values)).reshape(len(fine_tiles.x), -1)[new_indices].ravel().tolist()
        for field, values in fine_tiles.ListFields()
        if field.name not in ("water_count", "overflow_count")
    }
    colors = bytes(columns.pop("water_colours", [])) + tiles.water_colours
    merged = Tiles(**columns)
    merged.MergeFrom(tiles)
    merged.water_colours = colors
    merged.overflow_count = max(tiles.overflow_count, fine_tiles.overflow_count)
    return merged


def create_grid_tiles(frame: FrameBuffer, settings: TilerSettings) -> Tiles:
    """Return every tile inside `frame`, in row-major order (Sime and Loveland, section 3.1)."""
    size, stride = settings.grid_tile_px, settings.grid_stride_px
    x, y = np.meshgrid(
        np.arange(0, frame.width - size + 1, stride), np.arange(0, frame.height - size + 1, stride)
    )
    return Tiles(x=x.ravel().tolist(), y=y.ravel().tolist(), size_px=[size] * x.size)


def _find_blobs(scores: Array, settings: TilerSettings) -> tuple[Array, Array, int]:
    """Return blob peaks and boxes in cells, by descending score. A blob absorbs the lower peaks inside it.

    The third value is the number of peaks that are not faint and that `max_tiles` leaves out.
    """
    flat_scores = scores.ravel()
    cells = np.flatnonzero(scores >= settings.min_gate_score)
    cells = cells[flat_scores[cells] >= cv2.dilate(scores, np.ones((5, 5), np.uint8)).ravel()[cells]]
    cells = cells[np.argsort(-flat_scores[cells], kind="stable")]
    visited = np.zeros((scores.shape[0] + 2, scores.shape[1] + 2), np.uint8)
    blobs: list[tuple[int, ...]] = []
    faint_count = 0
    for cell, score in zip(cells.tolist(), flat_scores[cells].tolist(), strict=True):
        y, x = divmod(cell, scores.shape[1])
        if visited[y + 1, x + 1]:
            continue
        faint_count += score < _MAX_FAINT_SCORE
        if len(blobs) == settings.max_tiles or faint_count > settings.faint_tiles:
            break
        boundary_score = min(_BOUNDARY_FACTOR * score**0.5, score)
        box = cv2.floodFill(scores, visited, (x, y), 0, score - boundary_score, score, _FLOOD_FILL_FLAGS)[3]
        blobs.append((x, y, *box))
    columns = np.array(blobs, np.int64).reshape(-1, 6)
    rows, cell_columns = np.divmod(cells[flat_scores[cells] >= _MAX_FAINT_SCORE], scores.shape[1])
    return columns[:, :2], columns[:, 2:], int((visited[rows + 1, cell_columns + 1] == 0).sum())


def _sample_background_cells(scores: Array, settings: TilerSettings, rng: np.random.Generator) -> Array:
    cells = rng.integers(scores.shape[::-1], size=(4 * settings.water_tiles, 2))
    cell_scores = scores[cells[:, 1], cells[:, 0]]
    background_cells: Array = cells[(cell_scores > 0) & (cell_scores < settings.min_gate_score)]
    return background_cells[: settings.water_tiles]


def _get_neighborhoods(saliency_map: SaliencyMap, peaks: Array) -> Array:
    """Return Y, U and V of the 3x3 cells around each peak."""
    height, width = saliency_map.scores.shape
    offsets = np.arange(-1, 2)
    rows = (peaks[:, 1, None, None] + offsets[:, None]).clip(0, height - 1)
    columns = (peaks[:, 0, None, None] + offsets).clip(0, width - 1)
    return np.stack([plane[rows, columns] for plane in saliency_map.planes], axis=-1).reshape(-1, 9, 3)


def _compute_whiteness(difference: Array, background: Array) -> Array:
    """Return the fraction of each peak's difference from the background that mixing in white explains."""
    positive_luma = difference[..., 0].clip(0).mean(axis=1)
    negative_luma = (-difference[..., 0]).clip(0).mean(axis=1)
    # White moves the chroma along the line from the background to gray, so only the distance from that line
    # counts as color.
    chroma_shift, to_gray = difference[..., 1:].mean(axis=1), 128 - background[:, 1:]
    dilution = ((chroma_shift * to_gray).sum(axis=1) / (np.square(to_gray).sum(axis=1) + 1)).clip(0, 1)
    chroma_distance = np.linalg.norm(chroma_shift - dilution[:, None] * to_gray, axis=1)
    whiteness: Array = positive_luma / (positive_luma + negative_luma + _CHROMA_WEIGHT * chroma_distance + 1)
    return whiteness
