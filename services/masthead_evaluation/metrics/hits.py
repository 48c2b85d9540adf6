"""The criterion by which a reported box hits a labeled object."""

import numpy as np

from masthead_shared.arrays import Array, Floats
from masthead_shared.geometry import boxes

_PEAK_MARGIN_PX = 8
_MIN_IOU = 0.3


def compute_hits(reported_boxes: Floats, peaks: Floats, truth_boxes: Floats) -> Array:
    """Whether each reported box (rows) peaks within 8 px of each object (columns), or has an IoU >= 0.3."""
    distances_px = np.abs(peaks[:, None] - boxes.compute_centers(truth_boxes)) - truth_boxes[:, 2:] / 2
    is_near = distances_px.max(axis=-1) <= _PEAK_MARGIN_PX
    hits: Array = is_near | (boxes.compute_iou(reported_boxes, truth_boxes) >= _MIN_IOU)
    return hits
