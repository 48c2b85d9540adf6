"""An orthographic ray caster that renders convex solids afloat as cut-outs.

Coordinates are in meters, with z up and the water surface at z = 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from masthead_detector.training.dataset import create_cutout
from masthead_detector.training.photometric import sample_log_uniform, sample_texture
from masthead_shared.datasets.cutouts import Cutout

type Vector = NDArray[np.float64]
type Plane = NDArray[np.float32]

ELLIPSOID, CYLINDER, CUBOID = (1, 1, 1), (1, 1, 0), (0, 0, 0)
"""Weights of x, y and z in a solid's quadric, `sum(weight * coordinate**2) <= 1`."""

_SIDE_PX = 104
_MARGIN = 1.25
_MIN_LABELED_OPACITY = 0.2
_UNDERWATER_ABSORPTION = np.array([0.45, 0.1, 0.12], np.float32)
_CUBE_CORNERS = np.array([(x, y, z) for x in (0, 1) for y in (0, 1) for z in (0, 1)], bool)


@dataclass(frozen=True)
class Solid:
    """The intersection of a quadric with the box from `low` to `high`, both in local coordinates."""

    center: Vector
    axes: Vector
    """The columns are the local x, y and z axes, with the solid's radii as their lengths."""
    color: Vector
    quadric: tuple[int, int, int] = ELLIPSOID
    low: Vector = field(default_factory=lambda: -np.ones(3))
    high: Vector = field(default_factory=lambda: np.ones(3))
    band: tuple[float, float, Vector] | None = None
    """A range of local z that has another color, such as a row of windows."""

    def transform(self, rotation: Vector, offset: ArrayLike = (0, 0, 0)) -> Solid:
        return replace(self, center=rotation @ self.center + offset, axes=rotation @ self.axes)


@dataclass(frozen=True)
class Appearance:
    elevation_deg: float
    """Of the camera: 90 is nadir."""
    azimuth_deg: float
    visibility_m: float = 0.05
    """The depth at which a submerged surface's opacity has fallen to 1/e."""
    roughness: float = 0.06
    """The amplitude of the surface texture, relative to the color."""
    foam_probability: float = 0.2
    min_box_m: float = 0.0
    """Labelers draw a box around the shoulders where only a head is visible."""


def create_rotation(axis: int, angle_deg: float) -> Vector:
    return np.asarray(cv2.Rodrigues(np.eye(3)[axis] * np.radians(angle_deg))[0], np.float64)


def create_solid(
    center: ArrayLike, radii: ArrayLike, color: Vector, quadric: tuple[int, int, int] = ELLIPSOID
) -> Solid:
    return Solid(np.array(center, float), np.diag(np.array(radii, float)), color, quadric)


def create_rod(start: ArrayLike, stop: ArrayLike, radius_m: float, color: Vector) -> Solid:
    """Returns a rod with rounded ends: the middle part of a long ellipsoid."""
    half = (np.asarray(stop, float) - np.asarray(start, float)) / 2
    across = np.cross(half, (0.31, 0.57, 0.76))
    normal = np.cross(half, across)
    sides = [radius_m * vector / np.linalg.norm(vector) for vector in (across, normal)]
    limit = np.array([1, 1, 0.76])
    return Solid(
        np.asarray(start, float) + half,
        np.column_stack([*sides, 1.5 * half]),
        color,
        ELLIPSOID,
        -limit,
        limit,
    )


def render_solids(solids: Sequence[Solid], appearance: Appearance, random: Generator) -> Cutout:
    """Renders `solids` under a random sun, with refraction, a reflection or shadow, and foam."""
    solids = [solid.transform(create_rotation(2, appearance.azimuth_deg)) for solid in solids]
    # The rows are the image's right and down directions, and the viewing direction.
    camera = np.diag([1, -1, -1]) @ create_rotation(0, appearance.elevation_deg - 90)
    height_m, normals, colors, m_per_px = _cast_rays(solids, camera, 2 * appearance.visibility_m)
    is_hit = np.isfinite(height_m)
    depth_m = np.where(is_hit, np.maximum(-height_m, 0), 0)
    is_dry = (is_hit & (height_m >= 0)).astype(np.float32)

    sun = random.normal(0, 0.7, 3) * (1, 1, 0) + (0, -0.2, 1)
    ambient = random.uniform(0.3, 0.85)
    diffuse = np.maximum(normals @ (sun / np.linalg.norm(sun)), 0)
    light = (ambient * (0.8 + 0.2 * normals[..., 2]) + (1.1 - ambient) * diffuse) * random.uniform(0.7, 1.35)
    light *= 1 + appearance.roughness * sample_texture(_SIDE_PX, random, sample_log_uniform(random, 0.4, 1.5))
    absorption = 1 - _UNDERWATER_ABSORPTION * np.minimum(depth_m / appearance.visibility_m, 1)[..., None]
    opacity = (
        is_hit * np.exp(-depth_m / appearance.visibility_m) * np.where(is_dry, 1, random.uniform(0.6, 1))
    )
    layer = np.dstack([colors * light[..., None] * absorption * opacity[..., None], opacity]).astype(
        np.float32
    )
    layer = np.where(is_dry[..., None] > 0, layer, _refract(layer * (1 - is_dry[..., None]), random))

    labeled = (layer[..., 3] >= min(_MIN_LABELED_OPACITY, float(layer[..., 3].max()))).astype(np.uint8)
    if (growth_px := round((appearance.min_box_m / m_per_px - max(cv2.boundingRect(labeled)[2:])) / 2)) > 0:
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * growth_px + 1,) * 2)
        labeled = np.asarray(cv2.dilate(labeled, kernel), np.uint8)
    _add_shadow(layer, is_dry, random)
    if random.random() < appearance.foam_probability:
        _add_foam(layer, (is_hit & (np.abs(height_m) < 4 * m_per_px)).astype(np.float32), is_dry, random)
    pixels = np.clip(layer[..., :3] / np.maximum(layer[..., 3:], 1e-3), 0, 255).astype(np.uint8)
    hull = create_cutout(pixels, labeled.astype(np.float32), _SIDE_PX).hull - 2
    left, top, width, height = cv2.boundingRect((layer[..., 3] > 0.01).astype(np.uint8) | labeled)
    window = np.s_[top : top + height, left : left + width]
    return Cutout(pixels[window].copy(), layer[window][..., 3].copy(), None, hull - np.float32([left, top]))


def _cast_rays(
    solids: Sequence[Solid], camera: Vector, max_depth_m: float
) -> tuple[Plane, Plane, Plane, float]:
    """Returns each pixel's height (NaN for a miss), normal and color, and the meters per pixel.

    The image frames the parts of `solids` that are less than `max_depth_m` below the surface.
    """
    corners = np.array(
        [np.where(_CUBE_CORNERS, solid.high, solid.low) @ solid.axes.T + solid.center for solid in solids]
    )
    projected = corners @ camera[:2].T
    visible = np.maximum(
        corners[corners[..., 2].max(axis=1) > -max_depth_m], (-np.inf, -np.inf, -max_depth_m)
    )
    low, high = (visible @ camera[:2].T).min(axis=(0, 1)), (visible @ camera[:2].T).max(axis=(0, 1))
    m_per_px = float(_MARGIN * (high - low).max() / _SIDE_PX)
    origin = (low + high) / 2 - m_per_px * _SIDE_PX / 2
    origins = (np.mgrid[:_SIDE_PX, :_SIDE_PX][::-1].transpose(1, 2, 0) * m_per_px + origin) @ camera[:2]
    distances = np.full((_SIDE_PX, _SIDE_PX), np.inf)
    normals, colors = np.zeros((2, _SIDE_PX, _SIDE_PX, 3), np.float32)
    for solid, points in zip(solids, ((projected - origin) / m_per_px).clip(0), strict=True):
        (left, top), (right, bottom) = points.min(axis=0).astype(int), points.max(axis=0).astype(int) + 2
        window = np.s_[top:bottom, left:right]
        distance, normal, local_z = _intersect(solid, origins[window], camera[2])
        is_nearest = distance < distances[window]
        distances[window][is_nearest] = distance[is_nearest]
        normals[window][is_nearest] = normal[is_nearest]
        colors[window][is_nearest] = solid.color
        if solid.band:
            colors[window][is_nearest & (local_z > solid.band[0]) & (local_z < solid.band[1])] = solid.band[2]
    height_m = origins[..., 2] + np.where(np.isfinite(distances), distances, np.nan) * camera[2, 2]
    return height_m.astype(np.float32), normals, colors, m_per_px


def _intersect(solid: Solid, origins: Vector, direction: Vector) -> tuple[Vector, Vector, Vector]:
    """Returns each ray's distance to `solid` (infinite for a miss), the normal there, and the local z."""
    inverse = np.linalg.inv(solid.axes)
    start, step = (origins - solid.center) @ inverse.T, inverse @ direction + 1e-9
    entries = (np.where(step > 0, solid.low, solid.high) - start) / step
    near, far = entries.max(axis=2), ((np.where(step > 0, solid.high, solid.low) - start) / step).min(axis=2)
    normals = -np.diag(np.sign(step))[entries.argmax(axis=2)]
    if solid.quadric != CUBOID:
        weights = np.array(solid.quadric)
        a, b, c = weights @ step**2, start @ (weights * step), start**2 @ weights - 1
        root = np.sqrt(np.maximum(b**2 - a * c, 0))
        entry = (-b - root) / a
        normals = np.where((entry > near)[..., None], (start + entry[..., None] * step) * weights, normals)
        near, far = np.maximum(near, entry), np.minimum(far, (-b + root) / a)
    normals = normals @ inverse
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-9
    return np.where(near < far, near, np.inf), normals, start[..., 2] + near * step[2]


def _refract(layer: Plane, random: Generator) -> Plane:
    amplitude_px, zoom = random.uniform(0.3, 2.2), random.uniform(0.7, 2)
    rows, columns = (
        grid + amplitude_px * sample_texture(_SIDE_PX, random, zoom)
        for grid in np.mgrid[:_SIDE_PX, :_SIDE_PX].astype(np.float32)
    )
    return np.asarray(cv2.blur(cv2.remap(layer, columns, rows, cv2.INTER_LINEAR), (2, 2)), np.float32)


def _add_shadow(layer: Plane, is_dry: Plane, random: Generator) -> None:
    """Darkens the water beside the object, as its shadow or its reflection does."""
    shift = np.array([[1, 0, random.normal(0, 3)], [0, 1, random.uniform(0, 8)]])
    shadow = _refract(np.asarray(cv2.warpAffine(is_dry, shift, is_dry.shape), np.float32), random)
    layer[..., 3] += (1 - layer[..., 3]) * cv2.blur(shadow, (5, 3)) * max(0, random.uniform(-0.25, 0.5))


def _add_foam(layer: Plane, waterline: Plane, is_dry: Plane, random: Generator) -> None:
    spread = cv2.GaussianBlur(waterline, (0, 0), random.uniform(2, 7))
    density = spread / (spread.max() + 1e-6)
    patches = sample_texture(_SIDE_PX, random, 2) + sample_texture(
        _SIDE_PX, random, random.uniform(0.25, 0.7)
    )
    foam = np.clip(density * (random.uniform(0, 0.9) + 0.5 * patches) - 0.15, 0, 0.9) * (1 - 0.8 * is_dry)
    white = np.array([*[random.uniform(190, 255)] * 3, 1], np.float32)
    layer += foam[..., None] * (white - layer)
