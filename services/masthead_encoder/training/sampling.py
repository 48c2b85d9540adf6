"""Selects the training tiles."""

from collections.abc import Iterable

import numpy as np

from masthead_encoder.inputs import extract_tile_inputs
from masthead_encoder.training.settings import VaeTrainingSettings
from masthead_shared.arrays import Array
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.tiles import TILE_SIDE_PX, get_tile_boxes
from masthead_shared.v1.search_pb2 import Tiles

_MIN_OBJECT_SALIENCY, _MIN_FOAM_WHITENESS = 12.0, 0.6


def sample_tiles(tiled_frames: Iterable[tuple[FrameBuffer, Tiles]], settings: VaeTrainingSettings) -> Array:
    """Return a reservoir sample (Vitter's algorithm R), so that memory is independent of the input length."""
    rng = np.random.default_rng(settings.seed)
    reservoir = np.empty((settings.max_tiles, 3, TILE_SIDE_PX, TILE_SIDE_PX), np.float32)
    tile_count = 0
    for frame, tiles in tiled_frames:
        if not tiles.x:
            continue
        inputs = extract_tile_inputs(frame, tiles, settings.architecture)
        if tiles.gate_score:  # obvious objects must not be learned as background
            is_salient = np.array(tiles.gate_score) > _MIN_OBJECT_SALIENCY
            inputs = inputs[~is_salient | (np.array(tiles.whiteness) > _MIN_FOAM_WHITENESS)]
        indices = np.arange(tile_count, tile_count + len(inputs))
        slots = np.where(indices < len(reservoir), indices, rng.integers(indices + 1))
        reservoir[slots[slots < len(reservoir)]] = inputs[slots < len(reservoir)]
        tile_count += len(inputs)
    if not tile_count:
        raise MastheadError("The input has no tiles to train on. Use images or video of water.")
    return reservoir[:tile_count]


def filter_tiles(tiles: Tiles, mask: Array) -> Tiles:
    """Return the tiles in `mask` without their saliency, so that `sample_tiles` excludes none of them."""
    x, y, size_px, _ = get_tile_boxes(tiles)[mask].T.tolist()
    colors = np.frombuffer(tiles.water_colours, np.uint8).reshape(-1, 3)[mask]
    return Tiles(x=x, y=y, size_px=size_px, water_colours=colors.tobytes())
