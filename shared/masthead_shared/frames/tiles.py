"""Extracts the pixels of the tiles in a `Tiles` message."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from masthead_shared.arrays import Array, Pixels
from masthead_shared.frames.buffer import FrameBuffer, crop_image, downsample_image
from masthead_shared.v1.search_pb2 import Tiles

TILE_SIDE_PX = 16
"""Side length to which every tile is resampled, regardless of its size in the frame."""
_MAX_UNVECTORIZED_TILES = 16


def get_tile_boxes(tiles: Tiles) -> Array:
    """Returns x, y, width and height of each tile."""
    return np.array([tiles.x, tiles.y, tiles.size_px, tiles.size_px], np.int64).T


def extract_rgb_tiles(frame: FrameBuffer, boxes: Array) -> Pixels:
    """Returns an array of shape (tiles, 3, TILE_SIDE_PX, TILE_SIDE_PX)."""
    return np.stack([_resample_tiles(np.asarray(plane), boxes) for plane in cv2.split(frame.rgb)], axis=1)


def extract_yuv_tiles(frame: FrameBuffer, boxes: Array) -> Pixels:
    """Returns an array of shape (tiles, 3, TILE_SIDE_PX, TILE_SIDE_PX)."""
    chroma = [_resample_tiles(plane, boxes // 2) for plane in frame.chroma]
    return np.stack([_resample_tiles(frame.luma, boxes), *chroma], axis=1)


def _resample_tiles(plane: Pixels, boxes: Array) -> Pixels:
    samples = np.empty((len(boxes), TILE_SIDE_PX, TILE_SIDE_PX), np.uint8)
    for size in set(boxes[:, 2].tolist()):
        has_size = boxes[:, 2] == size
        # Stack the tiles vertically to resize them in one call. Area averaging never crosses tile borders.
        column = _crop_windows(plane, boxes[has_size, 0], boxes[has_size, 1], size).reshape(-1, size)
        if size % TILE_SIDE_PX == 0:
            column = downsample_image(column, size // TILE_SIDE_PX)
        else:
            column = cv2.resize(
                column, (TILE_SIDE_PX, len(column) // size * TILE_SIDE_PX), interpolation=cv2.INTER_AREA
            )
        samples[has_size] = column.reshape(-1, TILE_SIDE_PX, TILE_SIDE_PX)
    return samples


def _crop_windows(plane: Pixels, x: Array, y: Array, size: int) -> Pixels:
    windows = np.empty((len(x), size, size), np.uint8)
    remaining_indices = np.arange(len(x))
    if len(x) > _MAX_UNVECTORIZED_TILES:
        is_inside = (x >= 0) & (y >= 0) & (x + size <= plane.shape[1]) & (y + size <= plane.shape[0])
        if is_inside.any():
            windows[is_inside] = sliding_window_view(plane, (size, size))[y[is_inside], x[is_inside]]
        remaining_indices = remaining_indices[~is_inside]
    for index in remaining_indices.tolist():
        windows[index] = crop_image(plane, x.item(index), y.item(index), size, size)
    return windows
