"""Open water: traveling wave layers, water color, sky reflection and sun glint."""

import cmath
import math

import cv2
import numpy as np

from masthead_loadtest.simulator.cutout_library import CutoutLibrary
from masthead_loadtest.simulator.projection import Color, FloatImage, Projection
from masthead_loadtest.simulator.randomness import choose_item, create_rng, sample_direction
from masthead_loadtest.simulator.scenario import Scenario
from masthead_loadtest.simulator.texture import Texture, generate_wave_pattern
from masthead_shared.arrays import Pixels

GRAVITY_M_S2 = 9.81
SYNTHETIC_CONTRAST_FRACTION = 0.25
"""Fraction of the synthetic waves' contrast that is kept as swell under real ripples."""
MAX_FULL_RESOLUTION_PIXELS = 700_000
"""The waves of larger images are computed at half resolution."""

WATER_COLORS: tuple[Color, ...] = (
    (100, 132, 96),
    (18, 52, 88),
    (26, 76, 88),
    (58, 124, 122),
    (52, 88, 80),
    (42, 100, 114),
    (70, 94, 96),
    (58, 64, 88),
    (38, 52, 56),
    (104, 110, 88),
    (100, 108, 120),
)


def compute_wind_direction(scenario: Scenario) -> complex:
    """Return the unit vector along which waves and whitecaps move."""
    return sample_direction(create_rng(scenario.seed, "wind"))


def _upscale(plane: FloatImage, projection: Projection) -> FloatImage:
    return np.asarray(cv2.resize(plane, (projection.width, projection.height)))


class Sea:
    """Each layer moves at its wavelength's phase speed, so optical flow does not give the camera motion."""

    def __init__(self, scenario: Scenario, cutout_library: CutoutLibrary | None) -> None:
        rng = create_rng(scenario.seed, "sea")
        self._reduction = 1 if scenario.width * scenario.height <= MAX_FULL_RESOLUTION_PIXELS else 2
        self._pixel_m = self._reduction / scenario.px_per_m
        self._wind = compute_wind_direction(scenario)
        wavelength_scale = rng.uniform(0.7, 1.4)
        self._swell = self._create_wave_layer(
            rng, 7.0 * wavelength_scale, rng.uniform(0.35, 0.7), anisotropy=8
        )
        self._chop = self._create_wave_layer(rng, 1.9 * wavelength_scale, rng.uniform(0.5, 0.8), anisotropy=4)
        self._wavelets = self._create_wave_layer(
            rng, 0.7 * wavelength_scale, rng.uniform(0.5, 0.8), anisotropy=3
        )
        self._ripples = self._create_wave_layer(
            rng, 0.28 * wavelength_scale, rng.uniform(0.35, 0.6), anisotropy=1.5
        )
        self._gusts = Texture(
            1 + 0.25 * generate_wave_pattern(rng, 24, anisotropy=0), 1.1 * self._wind, speed_m_s=1.0
        )

        color = np.array(choose_item(rng, WATER_COLORS)) * rng.uniform(0.94, 1.06, 3)
        contrast = (4 + 13 * scenario.sea_state) * rng.uniform(0.8, 1.2)
        self._real_layers: list[Texture] = []
        if cutout_library is not None:
            color, contrast = cutout_library.water_color, contrast * SYNTHETIC_CONTRAST_FRACTION
            texel_m = max(1.0, scenario.width / 1920) / scenario.px_per_m * self._wind
            self._real_layers = [
                Texture(cutout_library.ripples, texel_m, speed_m_s=0.7),
                Texture(cutout_library.ripples, texel_m * cmath.rect(1.17, 0.3), speed_m_s=1.3),
            ]
        self._palette = _create_palette(color, contrast)
        sun = sample_direction(rng) * rng.uniform(0.35, 0.55)
        width, height = (side // self._reduction for side in (scenario.width, scenario.height))
        x, y = np.meshgrid(np.linspace(-0.5, 0.5, width), np.linspace(-0.5, 0.5, height))
        sun_distance = np.abs(x + 1j * y - sun).astype(np.float32)
        sheen = np.exp(-((sun_distance / 0.6) ** 2)) * (rng.uniform(0.4, 1.4) + scenario.glint)
        self._sheen = np.asarray(sheen - sheen.mean(), np.float32)

        # A facet glints above a slope threshold, which decreases toward the sun's reflection.
        self._glint_threshold = (
            2.1 - 1.1 * scenario.glint + (sun_distance / (0.2 + 0.3 * scenario.glint)) ** 2
        )
        self._glint_area = cv2.boundingRect((self._glint_threshold < 4).astype(np.uint8))
        self._has_glint = scenario.glint > 0 and self._glint_area[2] > 0

    def render(self, projection: Projection, time_s: float) -> Pixels:
        fine, coarse = projection.downscale(self._reduction), projection.downscale(4 * self._reduction)
        ripples = self._ripples.sample(fine, time_s)
        short_waves = cv2.add(self._wavelets.sample(fine, time_s), ripples)
        short_waves = cv2.multiply(short_waves, _upscale(self._gusts.sample(coarse, time_s), fine))
        long_waves = cv2.add(
            self._chop.sample(fine, time_s), _upscale(self._swell.sample(coarse, time_s), fine)
        )
        slope = cv2.add(short_waves, long_waves)
        level = cv2.addWeighted(slope, 20, self._sheen, 20, 128, dtype=cv2.CV_8U)
        image = cv2.applyColorMap(level, self._palette)
        if self._reduction > 1:
            image = cv2.resize(image, (projection.width, projection.height))
        if self._real_layers:
            first, second = (layer.sample(projection, time_s) for layer in self._real_layers)
            # Averaging two independent layers divides the contrast by sqrt(2).
            mean = cv2.addWeighted(first, 0.5, second, 0.5, 0)
            image = cv2.addWeighted(image, 1, mean, math.sqrt(2), -128 * math.sqrt(2))
        if self._has_glint:
            self._add_glint(np.asarray(image), np.asarray(slope), ripples)
        return np.asarray(image)

    def _add_glint(self, image: Pixels, slope: FloatImage, ripples: FloatImage) -> None:
        left, top, width, height = self._glint_area
        area = np.s_[top : top + height, left : left + width]
        facets = cv2.addWeighted(slope[area], 0.55, ripples[area], 1.1, 0)
        excess = cv2.addWeighted(facets, 60, self._glint_threshold[area], -60, 128, dtype=cv2.CV_8U)
        # Thresholding after upscaling keeps the highlights sharp.
        factor = self._reduction
        excess = cv2.resize(excess, None, fx=factor, fy=factor)
        highlights = cv2.addWeighted(excess, 7, excess, 0, -7 * 128)
        glint_pixels = image[top * factor : (top + height) * factor, left * factor : (left + width) * factor]
        cv2.add(glint_pixels, cv2.cvtColor(highlights, cv2.COLOR_GRAY2RGB), dst=glint_pixels)

    def _create_wave_layer(
        self, rng: np.random.Generator, wavelength_m: float, slope: float, anisotropy: float
    ) -> Texture:
        texel_m = max(wavelength_m / 14, self._pixel_m)
        pattern = slope * generate_wave_pattern(rng, max(3.0, wavelength_m / texel_m), anisotropy)
        speed_m_s = math.sqrt(GRAVITY_M_S2 * wavelength_m / (2 * math.pi))
        return Texture(pattern, cmath.rect(texel_m, rng.uniform(-0.6, 0.6)) * self._wind, speed_m_s)


def _create_palette(color: FloatImage, contrast: float) -> Pixels:
    """Map slope to color: facets toward the camera show the water color, the others reflect the sky."""
    slope = (np.arange(256)[:, None] - 128) / 20
    water_body_color = color * (1 + 0.004 * contrast * slope)
    sky_reflection = (
        np.array([0.95, 0.97, 1.05]) * contrast * 0.7 * (np.logaddexp(0, 1.3 * slope - 0.5) - 0.5)
    )
    return np.asarray(np.clip(water_body_color + sky_reflection, 0, 255), np.uint8).reshape(256, 1, 3)
