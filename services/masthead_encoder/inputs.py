"""VAE input preprocessing, shared by training and all runtimes."""

import numpy as np

from masthead_shared.arrays import Array
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.tiles import extract_rgb_tiles, extract_yuv_tiles, get_tile_boxes
from masthead_shared.v1.search_pb2 import Tiles


def extract_tile_inputs(frame: FrameBuffer, tiles: Tiles, architecture: str) -> Array:
    """Return shape (tiles, 3, 16, 16): RGB for `paper`, and YUV minus the background for `compact`."""
    if architecture == "paper":
        return extract_rgb_tiles(frame, get_tile_boxes(tiles)).astype(np.float32)
    pixels = extract_yuv_tiles(frame, get_tile_boxes(tiles)).astype(np.float32)
    if tiles.water_colours:
        pixels -= np.frombuffer(tiles.water_colours, np.uint8).reshape(-1, 3, 1, 1)
    else:
        pixels -= np.median(pixels, axis=(2, 3), keepdims=True)
    return pixels
