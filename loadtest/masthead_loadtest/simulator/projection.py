"""The mapping between positions on the water and image coordinates.

Points are complex numbers: east + i north in meters on the water, and x + i y in the image, where the
top left pixel covers 0 to 1. Multiplication by a unit complex number rotates a point.
"""

import cmath
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from masthead_shared.arrays import Pixels

FloatImage = NDArray[np.float32]
Points = NDArray[np.complex128]
Color = tuple[float, float, float]


@dataclass(frozen=True)
class Projection:
    """A nadir camera at one instant."""

    position_m: complex
    heading_deg: float
    px_per_m: float
    width: int
    height: int
    nadir_px: complex

    @property
    def _rotation_and_scale(self) -> complex:
        return cmath.rect(self.px_per_m, math.radians(self.heading_deg))

    def to_pixels[T: (complex, Points)](self, position_m: T) -> T:
        return ((position_m - self.position_m) * self._rotation_and_scale).conjugate() + self.nadir_px

    def to_meters(self, pixel: complex) -> complex:
        return (pixel - self.nadir_px).conjugate() / self._rotation_and_scale + self.position_m

    def downscale(self, factor: int) -> Self:
        """Return a projection of the same area with the image size divided by `factor`, rounded up."""
        return replace(
            self,
            px_per_m=self.px_per_m / factor,
            width=math.ceil(self.width / factor),
            height=math.ceil(self.height / factor),
            nadir_px=self.nadir_px / factor,
        )

    def crop(self, image: Pixels, points_px: Points, margin_px: float) -> tuple[Self, Pixels] | None:
        """Crop the projection and `image` around `points_px`. Return None if the crop is empty."""
        left = max(0, math.floor(points_px.real.min() - margin_px))
        top = max(0, math.floor(points_px.imag.min() - margin_px))
        right = min(self.width, math.ceil(points_px.real.max() + margin_px))
        bottom = min(self.height, math.ceil(points_px.imag.max() + margin_px))
        if right <= left or bottom <= top:
            return None
        nadir_px = self.nadir_px - complex(left, top)
        projection = replace(self, width=right - left, height=bottom - top, nadir_px=nadir_px)
        return projection, image[top:bottom, left:right]

    def compute_affine_matrix(self, corner_m: complex, texel_m: complex) -> NDArray[np.float64]:
        """Return the warp matrix of a texture with top left `corner_m` and column step `texel_m`."""
        step = (texel_m * self._rotation_and_scale).conjugate()
        # OpenCV's integer coordinates are pixel centers.
        shift = self.to_pixels(corner_m) + (step - 1) * (0.5 + 0.5j)
        return np.array([[step.real, -step.imag, shift.real], [step.imag, step.real, shift.imag]])
