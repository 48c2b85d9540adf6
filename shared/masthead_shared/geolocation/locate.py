"""Computes the most accurate geographic position that the telemetry supports for each box in a frame."""

import math
from collections.abc import Sequence

import numpy as np

from masthead_shared.arrays import Floats
from masthead_shared.geolocation import earth
from masthead_shared.geolocation.camera import (
    MIN_HEIGHT_M,
    Camera,
    compute_camera_axes,
    compute_focal_length_px,
)
from masthead_shared.geolocation.earth import Points
from masthead_shared.geolocation.uncertainty import RADIUS_SIGMAS, compute_error_radius_m, get_errors
from masthead_shared.geometry import boxes
from masthead_shared.v1.geometry_pb2 import Box
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.position_pb2 import POSITION_BASIS_AIRCRAFT, POSITION_BASIS_RAY, Position

MAX_HEIGHT_M = 500.0
"""Assumed when the height is unknown. It is the limit of most DJI aircraft."""
MAX_FOV_DEG = 100.0
"""Assumed when the lens is unknown."""
MAX_PERSON_LENGTH_M, MAX_VESSEL_LENGTH_M = 4.0, 400.0
"""Upper bounds on the length of a box. A person's box may include a board or a splash."""


def locate_boxes(
    header: Header, frame_boxes: Sequence[Box], is_person: Sequence[bool]
) -> list[Position | None]:
    """Return a position or None for each box. `is_person` bounds an object's size, and so its range."""
    telemetry = header.telemetry
    if not frame_boxes or not (telemetry.HasField("latitude") and telemetry.HasField("longitude")):
        return [None] * len(frame_boxes)
    box_array = boxes.to_array(frame_boxes)
    x, y = boxes.compute_centers(box_array).T
    centers, lengths_px = x + 1j * y, np.maximum(box_array[:, 2:].max(axis=1), 1)

    camera = Camera.from_header(header)
    if camera is None:
        offsets_m, sizes_m = np.zeros_like(centers), np.full(len(frame_boxes), np.nan)
        radii_m = _compute_max_range_m(header, centers, lengths_px, is_person)
    else:
        offsets_m, sizes_m = camera.project_to_water(centers), lengths_px * camera.compute_m_per_px(centers)
        radii_m = compute_error_radius_m(camera, centers, get_errors(telemetry))
    is_located = np.isfinite(radii_m + np.abs(offsets_m))
    if camera and telemetry.HasField("heading_deg"):
        basis = POSITION_BASIS_RAY
        latitudes, longitudes = earth.apply_offsets(
            telemetry.latitude, telemetry.longitude, np.where(is_located, offsets_m, 0)
        )
    else:
        basis, radii_m = POSITION_BASIS_AIRCRAFT, radii_m + np.abs(offsets_m)
        latitudes, longitudes = np.full((len(frame_boxes), 2), (telemetry.latitude, telemetry.longitude)).T
    return [
        Position(
            latitude=latitudes[index],
            longitude=longitudes[index],
            error_radius_m=radii_m[index],
            basis=basis,
            time_s=header.time_s,
            size_m=sizes_m[index] if camera else None,
        )
        if is_located[index]
        else None
        for index in range(len(frame_boxes))
    ]


def _compute_max_range_m(
    header: Header, centers: Points, lengths_px: Floats, is_person: Sequence[bool]
) -> Floats:
    """Return the minimum of three bounds on range: from the horizon, the apparent size and the pitch."""
    telemetry, errors = header.telemetry, get_errors(header.telemetry)
    height_m = (
        telemetry.height_m + 2 * errors.height_m if telemetry.height_m >= MIN_HEIGHT_M else MAX_HEIGHT_M
    )
    has_lens = 0 < telemetry.horizontal_fov_deg < 180
    focal_px = compute_focal_length_px(
        header.width, telemetry.horizontal_fov_deg if has_lens else MAX_FOV_DEG
    )

    ranges_m = np.full(len(centers), earth.compute_horizon_distance_m(height_m))
    size_px = complex(header.width, header.height)
    if has_lens:
        ray_lengths_px = np.hypot(focal_px, np.abs(centers - size_px / 2))
        max_lengths_m = np.where(is_person, MAX_PERSON_LENGTH_M, MAX_VESSEL_LENGTH_M)
        ranges_m = np.minimum(ranges_m, max_lengths_m * ray_lengths_px / lengths_px)
    if telemetry.HasField("pitch_deg"):
        camera = Camera(
            size_px, focal_px, height_m, compute_camera_axes(0, telemetry.pitch_deg, telemetry.roll_deg)
        )
        # With any narrower lens, the ray is between this lens's ray and the optical axis.
        extreme_pixels = np.array([centers, centers if has_lens else np.full_like(centers, size_px / 2)])
        rays = camera.compute_rays(extreme_pixels)
        nadir_angles = np.arccos(-rays[..., 2] / np.linalg.norm(rays, axis=-1)).max(axis=0)
        nadir_angles = np.minimum(nadir_angles + 2 * math.radians(errors.tilt_deg), math.pi / 2)
        shallowest_rays = np.stack(
            [np.sin(nadir_angles), np.zeros_like(nadir_angles), -np.cos(nadir_angles)], axis=-1
        )
        ranges_m = np.fmin(ranges_m, np.abs(earth.intersect_sea_surface(shallowest_rays, height_m)))
    return np.asarray(ranges_m + RADIUS_SIGMAS * errors.position_m)
