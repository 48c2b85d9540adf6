"""Propagates the sensors' errors to an error radius on the water."""

import math

import numpy as np

from masthead_shared.arrays import Floats
from masthead_shared.geolocation.camera import Camera
from masthead_shared.geolocation.earth import Points, intersect_sea_surface
from masthead_shared.v1.header_pb2 import Telemetry, TelemetryErrors

DEFAULT_ERRORS = TelemetryErrors(position_m=1.5, height_m=1.5, heading_deg=3, tilt_deg=1, lens_share=0.04)
RADIUS_SIGMAS = 2.448
"""A circle of this many standard deviations contains 95% of an isotropic Gaussian error."""
_LENS_STEP = 0.01


def get_errors(telemetry: Telemetry) -> TelemetryErrors:
    return telemetry.errors if telemetry.HasField("errors") else DEFAULT_ERRORS


def compute_error_radius_m(camera: Camera, pixels: Points, errors: TelemetryErrors) -> Floats:
    """Return each pixel's 95% error radius. NaN where an error could raise the ray above the horizon."""
    rays = camera.compute_rays(pixels)
    east, north, up = rays.T
    zeros = np.zeros_like(up)
    heading, tilt = math.radians(errors.heading_deg), math.radians(errors.tilt_deg)
    rotation_derivatives = np.array(
        [[-north, east, zeros], [zeros, -up, north], [up, zeros, -east]]
    ).transpose(0, 2, 1)
    # Range is strongly nonlinear in tilt, so the finite differences use two standard deviations.
    perturbations = np.concatenate(
        [
            rotation_derivatives * np.reshape([2 * heading, 2 * tilt, 2 * tilt], (3, 1, 1)),
            [(rays - camera.axes[2]) * _LENS_STEP],
        ]
    )
    forward_m, backward_m = intersect_sea_surface(
        np.array([rays + perturbations, rays - perturbations]), camera.height_m
    )
    shifts_m = (
        (forward_m - backward_m) / 2 * np.reshape([0.5, 0.5, 0.5, errors.lens_share / _LENS_STEP], (4, 1))
    )
    height_shift_m = intersect_sea_surface(rays, camera.height_m) * (errors.height_m / camera.height_m)
    radii_m = _compute_95_percent_radius_m(np.vstack([shifts_m, height_shift_m]), errors.position_m)
    # A large error in tilt or lens moves a point much further toward the horizon than away from it.
    extreme_rays = rays + np.array(
        [*perturbations[1:3], *-perturbations[1:3], (rays - camera.axes[2]) * 2 * errors.lens_share]
    )
    extremes_m = intersect_sea_surface(extreme_rays, camera.height_m) - intersect_sea_surface(
        rays, camera.height_m
    )
    return np.asarray(np.maximum(radii_m, np.abs(extremes_m).max(axis=0)))


def _compute_95_percent_radius_m(shifts_m: Points, isotropic_sigma_m: float) -> Floats:
    """Each row of `shifts_m` is the points' displacement by one sigma of one independent error source."""
    mean_variance = isotropic_sigma_m**2 + (np.abs(shifts_m) ** 2).sum(axis=0) / 2
    anisotropy = np.abs((shifts_m**2).sum(axis=0)) / 2
    major, minor = np.sqrt(mean_variance + anisotropy), np.sqrt(np.maximum(mean_variance - anisotropy, 0))
    # Within 2% of the exact quantile, from a degenerate ellipse (1.96) to a circle.
    axis_ratio = minor / np.maximum(major, 1e-9)
    return np.asarray(major * (1.96 + (RADIUS_SIGMAS - 1.96) * axis_ratio**3))
