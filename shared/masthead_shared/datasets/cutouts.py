"""Alpha-mattes a labeled object from the surrounding water, and composites it onto another image."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from masthead_shared.arrays import Pixels

_MARGIN_PX = 3
_WATER_SIGMAS, _OBJECT_SIGMAS = 2.2, 4.5
_NOISE_VARIANCE = 6.0


@dataclass(frozen=True)
class Cutout:
    pixels: Pixels
    """RGB pixels of the object's box plus a margin."""
    alpha: NDArray[np.float32]
    """Opacity of each pixel, from 0 to 1. Submerged limbs are semi-transparent."""
    water_color: NDArray[np.float32] | None
    """Mean color of the water in the source image, or None if translucent pixels contain no water."""
    hull: NDArray[np.float32]
    """Points (x, y) of the object's convex hull, which give a tight box at any angle."""


def extract_cutout(image: Pixels, box: Sequence[float]) -> Cutout | None:
    """Mattes the object in `box` by its Mahalanobis color distance from the surrounding water.

    Returns None if the image border truncates the object, or if it is not separable from the water.
    """
    x, y, width, height = (round(value) for value in box)
    left, top = x - _MARGIN_PX, y - _MARGIN_PX
    right, bottom = x + width + _MARGIN_PX, y + height + _MARGIN_PX
    if min(width, height) < 4 or min(left, top) < 0 or right > image.shape[1] or bottom > image.shape[0]:
        return None
    pixels = image[top:bottom, left:right].copy()
    water_color, precision = _estimate_water_color(image, left, top, right, bottom)
    offset = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 0.7) - water_color
    sigmas = np.sqrt(((offset @ precision) * offset).sum(axis=2))
    alpha = np.clip((sigmas - _WATER_SIGMAS) / (_OBJECT_SIGMAS - _WATER_SIGMAS), 0, 1).astype(np.float32)
    box_mask = np.zeros_like(alpha)
    box_mask[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX] = 1

    object_mask = _fill_object_mask(alpha * box_mask > 0.5)
    if object_mask.sum() < 0.12 * width * height:
        return None
    dilated_mask = cv2.dilate(object_mask, np.ones((5, 5), np.uint8)) * cv2.dilate(
        box_mask, np.ones((3, 3), np.uint8)
    )
    eroded_mask = cv2.erode(object_mask, np.ones((3, 3), np.uint8))
    # On smooth water, faint halos and shadows have a large distance, so opacity also needs RGB contrast.
    contrast = np.linalg.norm(offset, axis=2)
    opaque_contrast = np.clip(0.45 * np.quantile(contrast[object_mask > 0], 0.9), 15, 55)
    opacity = np.maximum(alpha * dilated_mask, eroded_mask) * np.minimum(contrast / opaque_contrast, 1) ** 2
    alpha = np.asarray(cv2.GaussianBlur(opacity, (0, 0), 0.6), np.float32)

    hull = cv2.convexHull(cv2.findNonZero(object_mask)).reshape(-1, 2).astype(np.float32)
    hull_size = np.ptp(hull, axis=0)
    if (hull_size < 0.55 * np.array([width, height])).any():
        return None
    # Scale the hull to `box`, so that an unrotated paste reproduces the labeled box.
    hull = (hull - hull.min(axis=0)) / hull_size * (width, height) + _MARGIN_PX
    return Cutout(pixels, alpha, water_color, hull.astype(np.float32))


def paste_cutout(
    image: Pixels,
    cutout: Cutout,
    center: Sequence[float],
    scale: float = 1.0,
    angle_deg: float = 0.0,
) -> tuple[float, float, float, float]:
    """Blends `cutout` into `image`, rotated counterclockwise. Returns its box, not clipped to `image`."""
    height, width = cutout.alpha.shape
    transform = np.asarray(cv2.getRotationMatrix2D((width / 2, height / 2), angle_deg, scale), np.float64)
    transform[:, 2] += (center[0] - width / 2, center[1] - height / 2)
    hull = cutout.hull @ transform[:, :2].T + transform[:, 2]
    low, high = hull.min(axis=0), hull.max(axis=0)
    corners = np.array([(0, 0, 1), (width, 0, 1), (0, height, 1), (width, height, 1)]) @ transform.T
    left, top = np.maximum(corners.min(axis=0) - 1, 0).astype(int)
    right, bottom = np.minimum(corners.max(axis=0) + 2, image.shape[1::-1]).astype(int)
    if right > left and bottom > top:
        transform[:, 2] -= (left, top)
        _blend_cutout(image[top:bottom, left:right], cutout, transform, scale)
    return float(low[0]), float(low[1]), float(high[0] - low[0]), float(high[1] - low[1])


def _blend_cutout(target: Pixels, cutout: Cutout, transform: NDArray[np.float64], scale: float) -> None:
    layer = np.dstack([cutout.pixels * cutout.alpha[..., None], cutout.alpha])
    if scale < 0.7:
        layer = np.asarray(cv2.GaussianBlur(layer, (0, 0), 0.4 / scale), np.float32)
    # Box coordinates refer to pixel corners, and OpenCV's to pixel centers.
    transform[:, 2] += transform[:, :2].sum(axis=1) / 2 - 0.5
    warped = cv2.warpAffine(layer, transform, (target.shape[1], target.shape[0]))
    color, alpha = warped[..., :3], warped[..., 3:]
    # Semi-transparent pixels contain the source's water color, which is replaced by the target's.
    water_color = np.array(cv2.mean(target)[:3], np.float32)
    water_change = 0 if cutout.water_color is None else water_color - cutout.water_color
    target[:] = np.clip(color + (1 - alpha) * (target + alpha * water_change) + 0.5, 0, 255)


def _estimate_water_color(
    image: Pixels, left: int, top: int, right: int, bottom: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Returns the mean and inverse covariance of the colors around a box, excluding foam and glint."""
    ring_px = max(6, (right - left + bottom - top) // 8)
    ring_left, ring_top = max(left - ring_px, 0), max(top - ring_px, 0)
    patch = image[ring_top : bottom + ring_px, ring_left : right + ring_px]
    is_ring = np.ones(patch.shape[:2], bool)
    is_ring[top - ring_top + 1 : bottom - ring_top - 1, left - ring_left + 1 : right - ring_left - 1] = False
    colors = patch[is_ring].astype(np.float32)
    distance = np.abs(colors - np.median(colors, axis=0)).sum(axis=1)
    inliers = colors[distance <= np.quantile(distance, 0.85)]
    precision = np.linalg.inv(np.cov(inliers.T) + _NOISE_VARIANCE * np.eye(3))
    return inliers.mean(axis=0), precision.astype(np.float32)


def _fill_object_mask(mask: NDArray[np.bool_]) -> Pixels:
    """Returns the large components of `mask`, with gaps closed and holes filled."""
    gap_px = max(3, min(mask.shape) // 10) | 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (gap_px, gap_px))
    closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, kernel, borderValue=0)
    contours, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    object_mask = np.zeros(mask.shape, np.uint8)
    large_contours = [
        contour for contour, area in zip(contours, areas, strict=True) if area >= 0.1 * max(areas)
    ]
    cv2.drawContours(object_mask, large_contours, -1, 1, cv2.FILLED)
    return object_mask
