"""Segments a keyframe into water, land and sky."""

from pathlib import Path

import cv2
import numpy as np

from masthead_shared.arrays import Array
from masthead_shared.frames.buffer import FrameBuffer, extract_rgb_window
from masthead_shared.models.directory import ModelDirectory
from masthead_shared.models.network import OnnxNetwork, compute_softmax
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.v1.segment_pb2 import SurfaceMask

BUNDLED_SEGMENTER = Path(__file__).parent / "models" / "surface"
CLASSES = ("water", "land", "sky")
INPUT_SIDE_PX = 384
"""The longer side of the network's input. A mask has one cell for 8 x 8 of its pixels."""
_SIDE_MULTIPLE_PX = 16
_MAX_BLACK_LEVEL = 6
_WATER_ODDS_FACTOR = 4
_MAX_LOWER_HALF_SKY = 0.15


class SurfaceSegmenter:
    """Runs on the CPU under every `runtime.device`."""

    def __init__(self, runtime: RuntimeSettings, model_path: Path = BUNDLED_SEGMENTER) -> None:
        model = ModelDirectory(model_path, "segmenter")
        self.digest = model.digest
        self._network = OnnxNetwork(model, runtime.threads)

    def segment_frame(self, keyframe: FrameBuffer) -> SurfaceMask:
        frame_size = np.array([keyframe.width, keyframe.height])
        max_reduction = min(max(int(frame_size.max()) // INPUT_SIDE_PX, 1), int(frame_size.min()))
        reduction = 1 << (max_reduction.bit_length() - 1)
        rgb = extract_rgb_window(keyframe, (0, 0, keyframe.width, keyframe.height), reduction)
        multiples = np.maximum(np.round(frame_size * INPUT_SIDE_PX / frame_size.max() / _SIDE_MULTIPLE_PX), 1)
        pixels = cv2.resize(rgb, (multiples * _SIDE_MULTIPLE_PX).astype(int).tolist())
        probabilities = bias_toward_water(compute_softmax(self._network(pixels[None])[0][0], axis=0))
        water, _, sky = (255 * probabilities).round().astype(np.uint8)
        height, width = water.shape
        water = water * _find_image_area(pixels, (width, height))
        return SurfaceMask(width=width, height=height, water=water.tobytes(), sky=sky.tobytes())


def _find_image_area(rgb: Array, grid_size: tuple[int, int]) -> Array:
    """Returns which cells lie outside the black bars. A bar is wholly black, so it hides no object."""
    area = np.zeros(rgb.shape[:2], np.uint8)
    rows, columns = (np.flatnonzero(rgb.max(axis=axes) > _MAX_BLACK_LEVEL) for axes in ((1, 2), (0, 2)))
    if len(rows):
        area[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = 255
    return cv2.resize(area, grid_size, interpolation=cv2.INTER_AREA) > 0


def bias_toward_water(probabilities: Array) -> Array:
    """Adjusts `probabilities` (class, row, column), because water mistaken for land or sky can hide a person.

    Smooth water resembles sky. So sky counts only where it continues to the top edge, and only if the lower
    half of the frame has almost none. Elsewhere it becomes water.
    """
    water, land, sky = probabilities
    has_horizon = sky[len(sky) // 2 :].mean() < _MAX_LOWER_HALF_SKY
    plausible_sky = np.minimum.accumulate(sky, axis=0) * has_horizon
    weights = np.stack([_WATER_ODDS_FACTOR * (water + sky - plausible_sky), land, plausible_sky])
    return np.asarray(weights / weights.sum(axis=0))
