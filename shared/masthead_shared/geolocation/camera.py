"""A pinhole camera above the sea. Pixels are x + iy, and rays are (east, north, up)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from masthead_shared.arrays import Floats
from masthead_shared.geolocation.earth import RADIUS_M, Points, intersect_sea_surface
from masthead_shared.v1.header_pb2 import Header

MIN_HEIGHT_M = 1.0
"""Below this the aircraft has landed, or its height is not relative to the water."""
MIN_DEPRESSION_DEG = 5.0
"""Closer to the horizon, one degree of pitch error changes the range by more than 25%."""


def compute_camera_axes(heading_deg: float, pitch_deg: float, roll_deg: float) -> Floats:
    """Return three unit vectors as rows: the image's x axis, its y axis and the optical axis."""
    heading, pitch, roll = map(math.radians, (heading_deg, pitch_deg, roll_deg))
    east, north = math.sin(heading), math.cos(heading)
    right = np.array([north, -east, 0])
    down = np.array([-east * math.sin(pitch), -north * math.sin(pitch), -math.cos(pitch)])
    axis = [east * math.cos(pitch), north * math.cos(pitch), -math.sin(pitch)]
    cosine, sine = math.cos(roll), math.sin(roll)
    return np.array([right * cosine + down * sine, down * cosine - right * sine, axis])


def compute_camera_angles(axes: Floats) -> tuple[float, float, float]:
    """The inverse of `compute_camera_axes`: return the heading, pitch and roll, in degrees."""
    right, down, axis = axes
    if math.hypot(axis[0], axis[1]) < 1e-6:  # gimbal lock: at nadir, roll and heading are one rotation
        heading, roll = math.atan2(-right[1], right[0]), 0.0
    else:
        heading, roll = math.atan2(axis[0], axis[1]), math.atan2(-right[2], -down[2])
    pitch = math.atan2(-axis[2], math.hypot(axis[0], axis[1]))
    return math.degrees(heading) % 360, math.degrees(pitch), math.degrees(roll)


def compute_focal_length_px(width: int, horizontal_fov_deg: float) -> float:
    return width / 2 / math.tan(math.radians(horizontal_fov_deg) / 2)


def compute_finest_m_per_px(header: Header) -> float | None:
    """Return the resolution of the nearest water in the frame, or None if it is unknown."""
    camera = Camera.from_header(header)
    scale = np.fmin.reduce(camera.compute_m_per_px(camera.corners)) if camera else math.nan
    return float(scale) if math.isfinite(scale) else None


@dataclass(frozen=True)
class Camera:
    size_px: complex
    focal_px: float
    height_m: float
    axes: Floats

    @classmethod
    def from_header(cls, header: Header) -> Self | None:
        """Return None without height, pitch and lens. Without a heading, only ranges and sizes are valid."""
        telemetry = header.telemetry
        has_lens = 0 < telemetry.horizontal_fov_deg < 180
        if not (telemetry.height_m >= MIN_HEIGHT_M and telemetry.HasField("pitch_deg") and has_lens):
            return None
        return cls(
            complex(header.width, header.height),
            compute_focal_length_px(header.width, telemetry.horizontal_fov_deg),
            telemetry.height_m,
            compute_camera_axes(telemetry.heading_deg, telemetry.pitch_deg, telemetry.roll_deg),
        )

    @classmethod
    def from_full_pose(cls, header: Header) -> Self | None:
        """Return None unless the telemetry also has the position and heading needed to geolocate a pixel."""
        has_field = header.telemetry.HasField
        has_pose = has_field("latitude") and has_field("longitude") and has_field("heading_deg")
        return cls.from_header(header) if has_pose else None

    def compute_rays(self, pixels: Points) -> Floats:
        """Return each pixel's ray, scaled to unit depth along the optical axis."""
        slopes = (pixels - self.size_px / 2) / self.focal_px
        return np.asarray(np.stack([slopes.real, slopes.imag, np.ones(slopes.shape)], axis=-1) @ self.axes)

    def project_to_water(self, pixels: Points) -> Points:
        """Return offsets from the nadir point, in meters. NaN near or above the horizon."""
        rays = self.compute_rays(pixels)
        is_steep = -rays[..., 2] >= np.linalg.norm(rays, axis=-1) * math.sin(math.radians(MIN_DEPRESSION_DEG))
        return np.where(is_steep, intersect_sea_surface(rays, self.height_m), np.nan)

    def project_to_pixels(self, offsets_m: Points) -> tuple[Points, Floats]:
        """Return the pixels and their scales in px/m. Points behind the camera map outside the frame."""
        up_m = -self.height_m - np.abs(offsets_m) ** 2 / (2 * RADIUS_M)
        right, down, depth = self.axes @ np.array([offsets_m.real, offsets_m.imag, up_m])
        px_per_m = self.focal_px / np.maximum(depth, 0.05 * np.hypot(np.abs(offsets_m), up_m))
        lateral = np.where(depth > 0, right + 1j * down, 1j * np.hypot(np.abs(offsets_m), up_m))
        return lateral * px_per_m + self.size_px / 2, px_per_m

    def compute_m_per_px(self, pixels: Points) -> Floats:
        """Return the scale perpendicular to the line of sight. NaN above the horizon."""
        down = -self.compute_rays(pixels)[..., 2]
        return np.asarray(self.height_m / self.focal_px / np.where(down > 0, down, np.nan))

    @property
    def corners(self) -> Points:
        """The frame's corners, ordered counterclockwise on the water as seen from above."""
        return np.array([0, 1j * self.size_px.imag, self.size_px, self.size_px.real])
