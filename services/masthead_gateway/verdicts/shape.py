"""Measures the shape of the object at the center of a thumbnail."""

import cv2
import numpy as np

_MIN_CONTRAST_FRACTION = 0.15
"""A pixel is foreground if it differs from the water by this fraction of the object's peak contrast."""
_LAB_WEIGHTS = np.array([0.3, 1, 1], np.float32)
"""Lightness has a low weight, because it varies with waves and glint."""


def measure_irregularity(jpeg: bytes) -> float:
    """Return the silhouette's concavity plus its asymmetry under a half turn. It is rotation-invariant.

    It is about 0.1 for a buoy, and 0.3 or more for a swimmer, whose limbs extend from the body. It is NaN if
    `jpeg` cannot be decoded or shows no object.
    """
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_COLOR_2) if jpeg else None
    if image is None:
        return np.nan
    lab = cv2.cvtColor(image, cv2.COLOR_BGR2LAB).astype(np.float32)
    water = np.median(np.concatenate([lab[0], lab[-1], lab[:, 0], lab[:, -1]]), axis=0)
    contrast = np.linalg.norm((lab - water) * _LAB_WEIGHTS, axis=2)
    height, width = contrast.shape
    center = np.s_[height * 3 // 8 : height * 5 // 8 + 1, width * 3 // 8 : width * 5 // 8 + 1]
    is_foreground = contrast > _MIN_CONTRAST_FRACTION * contrast[center].max()
    _, components = cv2.connectedComponents(is_foreground.astype(np.uint8))
    if not (central_labels := components[center][is_foreground[center]]).size:
        return np.nan
    silhouette = components == np.bincount(central_labels).argmax()
    points = np.argwhere(silhouette)[:, ::-1].astype(np.int32)
    hull = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), cv2.convexHull(points), 1)
    x, y = (np.rint(2 * points.mean(axis=0)).astype(int) - points).T
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    symmetric_count = silhouette[y[is_inside], x[is_inside]].sum()
    return float(2 - len(points) / hull.sum() - symmetric_count / len(points))
