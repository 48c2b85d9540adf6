"""Target sprites: drawing them in meters, and compositing them onto the water."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from masthead_loadtest.simulator.projection import Color, FloatImage, Points, Projection
from masthead_shared.arrays import Pixels

SUPERSAMPLING = 3
OUTLINE_OPACITY = 0.2
"""Texels with a lower opacity are excluded from a target's box."""
Shape = Sequence[complex] | NDArray[np.number]


@dataclass(frozen=True)
class Sprite:
    """A target that faces along +x, centered in a premultiplied RGBA image."""

    image: Pixels
    texel_m: float
    outline_m: Points
    """Convex hull of the body, without its shadow and splashes."""

    def paint(
        self, image: Pixels, projection: Projection, position_m: complex, forward: complex, opacity: float
    ) -> None:
        height, width = self.image.shape[:2]
        corners = np.array(
            [-width + 1j * height, width + 1j * height, width - 1j * height, -width - 1j * height]
        )
        corners_m = position_m + corners / 2 * self.texel_m * forward
        cropped = projection.crop(image, projection.to_pixels(corners_m), margin_px=1)
        if cropped is None:
            return
        window, window_pixels = cropped
        matrix = window.compute_affine_matrix(corners_m[0], self.texel_m * forward)
        layer = cv2.warpAffine(self.image, matrix, (window.width, window.height))
        if opacity < 1:
            layer = cv2.convertScaleAbs(layer, alpha=opacity)
        transparency = cv2.cvtColor(255 - layer[..., 3], cv2.COLOR_GRAY2RGB)
        cv2.add(
            cv2.multiply(window_pixels, transparency, scale=1 / 255),
            cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB),
            dst=window_pixels,
        )


def _compute_outline_m(opacity: FloatImage, texel_m: float) -> Points:
    """Return the convex hull of the visible texels, in meters from the image center."""
    hull = cv2.convexHull(cv2.findNonZero((opacity > OUTLINE_OPACITY).astype(np.uint8))).reshape(-1, 2)
    height, width = opacity.shape
    return np.asarray((hull + 0.5 - (width / 2, height / 2)) @ [1, -1j] * texel_m)


def create_oval(center_m: complex, length_m: float, width_m: float, squareness: float = 1.0) -> Points:
    """Return a superellipse, which tends to a rectangle as `squareness` grows."""
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    x, y = (np.sign(wave) * np.abs(wave) ** (1 / squareness) for wave in (np.cos(angles), np.sin(angles)))
    return np.asarray(center_m + (x * length_m + 1j * y * width_m) / 2)


def scale_color(color: Color, gain: float) -> Color:
    red, green, blue = (min(255.0, channel * gain) for channel in color)
    return red, green, blue


class Canvas:
    """A square drawing surface in meters from its center: +x is forward and +y is left."""

    def __init__(self, span_m: float, px_per_m: float) -> None:
        self._side_texels = max(12, math.ceil(span_m * px_per_m * 1.3))
        self._side_samples = self._side_texels * SUPERSAMPLING
        self._samples_per_m = self._side_samples / span_m
        self._body = np.zeros((self._side_samples, self._side_samples, 4), np.uint8)
        self._spray = np.zeros((self._side_samples, self._side_samples), np.uint8)

    def fill(self, shape_m: Shape, color: Color, opacity: float = 1.0) -> None:
        """An `opacity` below 1 renders the shape as submerged."""
        cv2.fillPoly(self._body, [self._to_fixed_point(shape_m)], _premultiply_color(color, opacity), shift=4)

    def stroke(self, line_m: Shape, width_m: float, color: Color, opacity: float = 1.0) -> None:
        thickness = max(1, round(width_m * self._samples_per_m))
        points = [self._to_fixed_point(line_m)]
        cv2.polylines(self._body, points, False, _premultiply_color(color, opacity), thickness, shift=4)

    def draw_solid(self, shape_m: Shape, color: Color) -> None:
        """Draw a convex part, with a dark edge and an off-center highlight."""
        shape_m = np.asarray(shape_m)
        center_m = shape_m.mean()
        light_m = center_m + (0.1 + 0.1j) * min(np.ptp(shape_m.real), np.ptp(shape_m.imag))
        self.fill(shape_m, scale_color(color, 0.65))
        self.fill(light_m + (shape_m - light_m) * 0.88, color)
        self.fill(light_m + (shape_m - light_m) * 0.5, scale_color(color, 1.08))

    def draw_oval(
        self, center_m: complex, length_m: float, width_m: float, color: Color, squareness: float = 1.0
    ) -> None:
        self.draw_solid(create_oval(center_m, length_m, width_m, squareness), color)

    def draw_splash(
        self, rng: np.random.Generator, center_m: complex, radius_m: float, drop_count: int
    ) -> None:
        drop_centers = self._to_fixed_point(center_m + rng.normal(0, radius_m / 2, (drop_count, 2)) @ [1, 1j])
        for x, y in drop_centers.tolist():
            radius = round(16 * self._samples_per_m * rng.uniform(0.01, 0.035))
            cv2.circle(self._spray, (x, y), radius, rng.uniform(90, 240), cv2.FILLED, shift=4)

    def draw_ripple(self, rng: np.random.Generator, center_m: complex, radius_m: float) -> None:
        """Draw three faint arcs of disturbed water around `center_m`."""
        thickness = max(1, round(0.04 * self._samples_per_m))
        for start in rng.uniform(0, 2 * np.pi, 3):
            arc_m = center_m + radius_m * rng.uniform(0.85, 1.1) * np.exp(
                1j * (start + np.linspace(0, 1.2, 8))
            )
            cv2.polylines(
                self._spray, [self._to_fixed_point(arc_m)], False, rng.uniform(0, 32), thickness, shift=4
            )

    def refract(self, phase_rad: float) -> None:
        """Distort the current drawing with a sinusoidal displacement that imitates refraction."""
        y, x = np.indices((self._side_samples, self._side_samples), np.float32)
        amplitude_px, waves_per_px = 0.022 * self._samples_per_m, 15 / self._samples_per_m
        columns = x + amplitude_px * np.sin(waves_per_px * (y + 0.6 * x) + phase_rad)
        rows = y + amplitude_px * np.sin(waves_per_px * (x - 0.4 * y) - phase_rad)
        self._body[:] = cv2.remap(self._body, columns, rows, cv2.INTER_NEAREST)

    def to_sprite(self, rng: np.random.Generator, freeboard_m: float) -> Sprite:
        """Add color noise, and the shadow of a body that extends `freeboard_m` above the water."""
        size = (self._side_texels, self._side_texels)
        texel_m = SUPERSAMPLING / self._samples_per_m
        body = cv2.resize(self._body, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
        body_alpha = body[..., 3].astype(np.float32)
        color_noise = cv2.resize(
            rng.standard_normal((14, 14), np.float32), size, interpolation=cv2.INTER_CUBIC
        )
        body[..., :3] *= (1 + 0.05 * color_noise + 0.03 * rng.standard_normal(size, np.float32))[..., None]
        shadow_length_texels = freeboard_m / texel_m
        shadow = cv2.warpAffine(
            body_alpha, np.array([[1, 0, -shadow_length_texels / 2], [0, 1, shadow_length_texels / 2]]), size
        )
        body[..., 3] += (
            (1 - body_alpha) * 0.4 * cv2.GaussianBlur(shadow, (0, 0), 0.3 + shadow_length_texels / 3)
        )
        spray = cv2.resize(self._spray, size, interpolation=cv2.INTER_AREA)[..., None] / np.float32(255)
        image = body * (1 - spray) + spray * (0.93, 0.95, 0.95, 1)
        return Sprite(
            np.clip(image * 255, 0, 255).astype(np.uint8), texel_m, _compute_outline_m(body_alpha, texel_m)
        )

    def _to_fixed_point(self, shape_m: Shape) -> NDArray[np.int32]:
        points = np.asarray(shape_m).conjugate() * self._samples_per_m + (self._side_samples - 1) / 2 * (
            1 + 1j
        )
        return np.asarray(np.rint(16 * np.stack([points.real, points.imag], axis=1)), np.int32)


def _premultiply_color(color: Color, opacity: float) -> tuple[float, ...]:
    red, green, blue = color
    # Water attenuates red the most.
    return red * opacity**1.25, green * opacity, blue * opacity, 255 * opacity
