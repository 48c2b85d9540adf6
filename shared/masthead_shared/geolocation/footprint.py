"""The area of water that a frame resolves well enough to count as searched."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from masthead_shared.geolocation import earth
from masthead_shared.geolocation.camera import MIN_DEPRESSION_DEG, Camera
from masthead_shared.geolocation.earth import Points
from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.position_pb2 import Coordinates, Footprint


def compute_footprint(header: Header, max_m_per_px: float, dry_boxes: Sequence[Box] = ()) -> Footprint | None:
    """Return the polygon in which one pixel covers at most `max_m_per_px`² of water, if there is one.

    `dry_boxes` are the parts of the frame that are not water.
    """
    camera = Camera.from_full_pose(header)
    if camera is None or not (footprint := _project_rectangle(camera.corners, camera, header, max_m_per_px)):
        return None
    for box in dry_boxes:
        corners = box.top_left + np.array([0, 1j * box.size.imag, box.size, box.size.real])
        if exclusion := _project_rectangle(corners, camera, header, max_m_per_px):
            footprint.exclusions.append(exclusion)
    return footprint


def _project_rectangle(
    corners_px: Points, camera: Camera, header: Header, max_m_per_px: float
) -> Footprint | None:
    # A pixel covers (height / focal length)² / down³, where the ray's downward component `down` is linear
    # in pixel coordinates. The rectangle is therefore clipped by one half-plane.
    rays = camera.compute_rays(corners_px)
    min_down = max(
        (camera.height_m / camera.focal_px / max_m_per_px) ** (2 / 3),
        float(np.linalg.norm(camera.compute_rays(camera.corners)[0]))
        * math.sin(math.radians(MIN_DEPRESSION_DEG)),
    )
    margins = -rays[:, 2] - min_down
    vertices = []
    for start, end in pairwise((0, 1, 2, 3, 0)):
        if margins[start] > 0:
            vertices.append(rays[start])
        if margins[start] * margins[end] < 0:
            fraction = margins[start] / (margins[start] - margins[end])
            vertices.append(rays[start] + fraction * (rays[end] - rays[start]))
    if len(vertices) < 3:
        return None
    offsets_m = earth.intersect_sea_surface(np.array(vertices), camera.height_m)
    if not np.isfinite(offsets_m).all():
        return None
    corners = zip(
        *earth.apply_offsets(header.telemetry.latitude, header.telemetry.longitude, offsets_m), strict=True
    )
    return Footprint(corners=[Coordinates(latitude=north, longitude=east) for north, east in corners])
