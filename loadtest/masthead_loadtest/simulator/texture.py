"""Periodic random textures on the water surface."""

import math

import cv2
import numpy as np

from masthead_loadtest.simulator.projection import FloatImage, Projection
from masthead_shared.arrays import Array

PERIOD_TEXELS = 512


def generate_wave_pattern(
    rng: np.random.Generator, wavelength_texels: float, anisotropy: float, bandwidth: float = 0.5
) -> FloatImage:
    """Return periodic band-pass noise of unit variance, centered on `wavelength_texels`.

    `anisotropy` aligns the crests perpendicular to the rows. `bandwidth` is in log frequency.
    """
    frequency_x = np.fft.rfftfreq(PERIOD_TEXELS).astype(np.float32)[None, :]
    frequency_y = np.fft.fftfreq(PERIOD_TEXELS).astype(np.float32)[:, None]
    frequency = np.hypot(frequency_x, frequency_y) + 1e-9
    band = np.exp(-0.5 * (np.log(frequency * wavelength_texels) / bandwidth) ** 2) / frequency
    amplitude = band * (frequency_x / frequency) ** anisotropy
    real, imaginary = rng.standard_normal((2, *amplitude.shape), np.float32)
    pattern = np.fft.irfft2(amplitude * (real + 1j * imaginary))
    return np.asarray(pattern / pattern.std(), np.float32)


class Texture:
    """A periodic pattern whose rows are parallel to `texel_m`, and which moves in that direction."""

    def __init__(self, pattern: Array, texel_m: complex, speed_m_s: float = 0.0) -> None:
        self._tiled = pattern
        self._texel_m = texel_m
        self._velocity_m_s = speed_m_s * texel_m / abs(texel_m)

    def sample(self, projection: Projection, time_s: float) -> Array:
        # Tiling in advance keeps every sample inside the image, where OpenCV's warp is vectorized.
        radius_texels = (
            math.hypot(projection.width, projection.height) / 2 / projection.px_per_m / abs(self._texel_m) + 2
        )
        border = math.ceil(2 * radius_texels)
        if len(self._tiled) < PERIOD_TEXELS + border:
            self._tiled = cv2.copyMakeBorder(
                self._tiled[:PERIOD_TEXELS, :PERIOD_TEXELS], 0, border, 0, border, cv2.BORDER_WRAP
            )
        center_m = projection.to_meters(complex(projection.width, projection.height) / 2)
        center = ((center_m - self._velocity_m_s * time_s) / self._texel_m).conjugate()
        column = (center.real - radius_texels) % PERIOD_TEXELS + radius_texels
        row = (center.imag - radius_texels) % PERIOD_TEXELS + radius_texels
        matrix = projection.compute_affine_matrix(
            center_m - complex(column, -row) * self._texel_m, self._texel_m
        )
        return np.asarray(cv2.warpAffine(self._tiled, matrix, (projection.width, projection.height)))
