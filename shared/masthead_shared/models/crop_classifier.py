"""Classifies the object in a box of a keyframe, at about 50 times the detector's cost per object."""

import math
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from masthead_shared.arrays import Floats, Pixels
from masthead_shared.frames.buffer import FrameBuffer, extract_rgb_window
from masthead_shared.geometry import boxes
from masthead_shared.models.directory import ModelDirectory
from masthead_shared.models.network import OnnxNetwork, compute_softmax
from masthead_shared.models.settings import RuntimeSettings

BUNDLED_CLASSIFIER = Path(__file__).parent / "classifier"
CLASSES = ("person", "vessel", "float", "other", "background")
"""`other` is flotsam, a stone or weed in the water. `background` is water, foam, glint or land."""
INPUT_PX = 98
CONTEXT_FACTOR = 2.0
"""The side of a crop, as a multiple of the longer side of its box."""
MIN_OBJECT_PX = 14
"""A smaller box is treated as if its longer side were this."""
_MAX_WARP_REDUCTION = 1.6
"""Bilinear sampling aliases beyond this, so larger windows are first downsampled by a power of two."""


class Classification(NamedTuple):
    probabilities: Floats
    """(box, class), in the order of `CLASSES`."""
    boxes: Floats
    """The classifier's own estimate of each object's box."""


class CropClassifier:
    """Runs on the CPU under every `runtime.device`, and loads its network at the first call."""

    classes = CLASSES

    def __init__(self, runtime: RuntimeSettings, model_path: Path = BUNDLED_CLASSIFIER) -> None:
        self._model = ModelDirectory(model_path, "classifier")
        self._thread_count = runtime.threads
        self.digest = self._model.digest

    @cached_property
    def _network(self) -> OnnxNetwork:
        return OnnxNetwork(self._model, self._thread_count)

    def classify(self, keyframe: FrameBuffer, object_boxes: Floats) -> Floats:
        """Returns each box's class probabilities."""
        return self.classify_and_refine(keyframe, object_boxes).probabilities

    def classify_and_refine(self, keyframe: FrameBuffer, object_boxes: Floats) -> Classification:
        # One crop per call: INT8 activation ranges are computed per batch, which would couple the rows.
        outputs = [np.hstack(self._network(extract_crop(keyframe, box)[None])) for box in object_boxes]
        logits, shifts, log_sizes = np.split(
            np.reshape(outputs, (-1, len(CLASSES) + 4)).astype(float), [-4, -2], axis=1
        )
        sides_px = np.maximum(object_boxes[:, 2:].max(axis=1, keepdims=True), MIN_OBJECT_PX)
        sizes = sides_px * np.exp(log_sizes)
        starts = boxes.compute_centers(object_boxes) + sides_px * shifts - sizes / 2
        return Classification(compute_softmax(logits, axis=1), np.hstack([starts, sizes]))


def extract_crop(keyframe: FrameBuffer, box: Floats) -> Pixels:
    """Returns the classifier's RGB input for `box`. The frame's border is replicated beyond its edge."""
    frame_size = np.array([keyframe.width, keyframe.height])
    center = boxes.compute_centers(box)
    side_px = CONTEXT_FACTOR * max(*box[2:], MIN_OBJECT_PX)
    level = math.ceil(math.log2(side_px / INPUT_PX / _MAX_WARP_REDUCTION))
    reduction = 1 << min(max(level, 0), int(frame_size.min()).bit_length() - 2)
    block_px = 2 * reduction
    start = np.clip((center - side_px / 2) // block_px - 1, 0, frame_size // block_px - 1) * block_px
    stop = np.clip((center + side_px / 2) // block_px + 2, start // block_px + 1, frame_size // block_px)
    x, y, width, height = np.concatenate([start, stop * block_px - start]).astype(int).tolist()
    window = extract_rgb_window(keyframe, (x, y, width, height), reduction)
    step = side_px / INPUT_PX / reduction
    offset_x, offset_y = (center - start) / reduction - step * (INPUT_PX - 1) / 2 - 0.5
    crop = cv2.warpAffine(
        window,
        np.array([[step, 0, offset_x], [0, step, offset_y]]),
        (INPUT_PX, INPUT_PX),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(crop, np.uint8)
