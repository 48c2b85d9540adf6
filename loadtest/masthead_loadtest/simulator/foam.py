"""Foam: whitecaps that appear and fade, and the wakes of boats."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from masthead_loadtest.simulator.paths import compute_direction, compute_opacity, compute_position_m
from masthead_loadtest.simulator.projection import Points, Projection
from masthead_loadtest.simulator.randomness import create_rng
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_loadtest.simulator.sea import compute_wind_direction
from masthead_loadtest.simulator.texture import Texture, generate_wave_pattern
from masthead_shared.arrays import Pixels

FOAM_COLOR = (236, 241, 240)
WAKE_DURATION_S = 4.5
MAX_WHITECAPS = 400
DISCS_PER_WHITECAP = 12


class Foam:
    """Foam is drawn as discs with a density, and is visible where that exceeds a threshold texture."""

    def __init__(self, scenario: Scenario) -> None:
        rng = create_rng(scenario.seed, "foam")
        ridges = np.abs(generate_wave_pattern(rng, 17, anisotropy=0, bandwidth=0.6))
        threshold_pattern = (
            0.5 * np.tanh(1.2 * ridges) + 0.12 * generate_wave_pattern(rng, 5, anisotropy=0) + 0.2
        )
        self._wind = compute_wind_direction(scenario)
        texel_m = max(0.07, 0.8 / scenario.px_per_m)
        self._threshold_texture = Texture(
            np.maximum(threshold_pattern, 0.04), texel_m * self._wind, speed_m_s=0.25
        )

        # Whitecaps repeat with a period larger than the field of view, so none is visible twice.
        self._span_m = math.hypot(scenario.width, scenario.height) / scenario.px_per_m + 10
        whitecaps_per_m2 = 0.035 * max(0.0, scenario.sea_state - 0.2) ** 1.5
        whitecap_count = min(MAX_WHITECAPS, round(whitecaps_per_m2 * self._span_m**2))
        self._initial_position_m, self._stride_m = rng.random((2, whitecap_count, 2)) @ [1, 1j] * self._span_m
        self._lifetime_s = rng.uniform(1, 3, whitecap_count)
        self._phase = rng.random(whitecap_count)
        self._size_m = rng.uniform(0.45, 1, whitecap_count) ** 2 * (0.9 + 1.2 * scenario.sea_state)
        self._scatter = rng.uniform(-1, 1, (whitecap_count, DISCS_PER_WHITECAP, 3))

    def paint_whitecaps(self, image: Pixels, projection: Projection, time_s: float) -> None:
        generation, age = np.divmod(time_s / self._lifetime_s + self._phase, 1)
        offset_m = self._initial_position_m + generation * self._stride_m - projection.position_m
        half_m = self._span_m / 2
        offset_m = offset_m.real % self._span_m - half_m + 1j * (offset_m.imag % self._span_m - half_m)
        lag, along_crest, weight = np.moveaxis(self._scatter, 2, 0)
        age, size_m = age[:, None], self._size_m[:, None]
        # The crest moves downwind and leaves older, less dense foam behind it.
        shape = np.sqrt(age) * (0.9 + 0.6 * lag - 0.4 * along_crest**2) + 1j * along_crest * (0.7 + 0.6 * age)
        disc_centers_m = projection.position_m + offset_m[:, None] + shape * size_m * self._wind
        radii_m = size_m * (0.12 + 0.24 * np.sqrt(age)) * (1 + 0.35 * weight)
        densities = np.minimum(1, age / 0.12) * (1 - age) * (0.8 + 0.3 * lag)
        for whitecap in zip(disc_centers_m, radii_m, densities, strict=True):
            self._paint_discs(image, projection, time_s, *whitecap)

    def paint_wake(
        self, image: Pixels, projection: Projection, time_s: float, boat: Target, hull_m: Points
    ) -> None:
        """Paint a stern wake and two bow waves. The bow of the outline `hull_m` points along +x."""
        strength = min(1.0, boat.speed_m_s / 2.5) * compute_opacity(boat, time_s)
        if strength < 0.1:
            return
        length_m, beam_m = np.ptp(hull_m.real), np.ptp(hull_m.imag)
        age = np.linspace(1, 0, 48)
        past_times_s = time_s - age * min(WAKE_DURATION_S, 4 * length_m / boat.speed_m_s)
        track_m, forward = compute_position_m(boat, past_times_s), compute_direction(boat, past_times_s)
        abeam_m = 1j * beam_m * (0.36 + 1.7 * age)
        offsets_m = (-0.45 * length_m, 0.3 * length_m + abeam_m, 0.3 * length_m - abeam_m)
        bow_radii_m, bow_densities = beam_m * (0.18 + 0.05 * age), (1 - age) ** 2
        self._paint_discs(
            image,
            projection,
            time_s,
            np.stack([track_m + forward * offset_m for offset_m in offsets_m], axis=1).ravel(),
            np.stack([beam_m * (0.33 + 0.5 * age), bow_radii_m, bow_radii_m], axis=1).ravel(),
            np.stack([0.95 * (1 - age) ** 1.3, bow_densities, bow_densities], axis=1).ravel() * strength,
        )

    def _paint_discs(
        self,
        image: Pixels,
        projection: Projection,
        time_s: float,
        disc_centers_m: Points,
        radii_m: NDArray[np.float64],
        densities: NDArray[np.float64],
    ) -> None:
        blur_sigma_px = max(0.7, 0.4 * float(radii_m.mean()) * projection.px_per_m)
        cropped = projection.crop(
            image,
            projection.to_pixels(disc_centers_m),
            radii_m.max() * projection.px_per_m + 2 * blur_sigma_px,
        )
        if cropped is None:
            return
        window, window_pixels = cropped
        factor = max(1, int(blur_sigma_px / 1.2))
        coarse = window.downscale(factor)
        density = np.zeros((coarse.height, coarse.width), np.float32)
        # `shift=4` takes coordinates in sixteenths of a pixel.
        centers, radii = 16 * (coarse.to_pixels(disc_centers_m) - 0.5 - 0.5j), 16 * radii_m * coarse.px_per_m
        for disc_index in np.argsort(densities):
            center = (int(centers[disc_index].real), int(centers[disc_index].imag))
            cv2.circle(
                density, center, int(radii[disc_index]), float(densities[disc_index]), cv2.FILLED, shift=4
            )
        smoothed_density = cv2.resize(
            cv2.GaussianBlur(density, (0, 0), blur_sigma_px / factor), None, fx=factor, fy=factor
        )
        smoothed_density = smoothed_density[: window.height, : window.width]
        foam_alpha = cv2.addWeighted(
            smoothed_density, 520, self._threshold_texture.sample(window, time_s), -520, 0, dtype=cv2.CV_8U
        )
        # Submerged bubbles also lighten the water where the density is below the threshold.
        alpha = cv2.addWeighted(foam_alpha, 0.85, smoothed_density, 55, 0, dtype=cv2.CV_8U)
        color_difference = cv2.subtract(np.array([*FOAM_COLOR, 0.0]), window_pixels)
        cv2.add(
            window_pixels,
            cv2.multiply(color_difference, cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255),
            dst=window_pixels,
        )
