"""Short distances on WGS84, as complex numbers: east + i north, in meters."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from masthead_shared.arrays import Floats

RADIUS_M = 6_371_000.0
Points = NDArray[np.complex128]


def apply_offsets(latitude: float, longitude: float, offsets_m: Points) -> tuple[Floats, Floats]:
    """Return the latitudes and longitudes at `offsets_m` from the given origin."""
    import pymap3d  # lazy, because a run without telemetry does not need it

    latitudes, longitudes, _ = pymap3d.enu2geodetic(offsets_m.real, offsets_m.imag, 0, latitude, longitude, 0)
    return np.atleast_1d(latitudes), np.atleast_1d(longitudes)


def compute_offsets(
    from_latitude: ArrayLike, from_longitude: ArrayLike, latitudes: ArrayLike, longitudes: ArrayLike
) -> Points:
    """The inverse of `apply_offsets`. The arguments broadcast."""
    import pymap3d

    arguments = (
        np.asarray(degrees) for degrees in (latitudes, longitudes, 0, from_latitude, from_longitude, 0)
    )
    east_m, north_m, _ = pymap3d.geodetic2enu(*arguments)
    return np.atleast_1d(np.asarray(east_m + 1j * north_m, np.complex128))


def convert_to_distance_m(latitude: float, north_deg: float, east_deg: float) -> float:
    """Return the length of a small change of latitude and longitude at `latitude`."""
    return RADIUS_M * math.radians(math.hypot(north_deg, east_deg * math.cos(math.radians(latitude))))


def compute_horizon_distance_m(height_m: float) -> float:
    return float(np.sqrt(2 * RADIUS_M * height_m))


def intersect_sea_surface(rays: Floats, height_m: float) -> Points:
    """Return the offsets at which rays (east, north, up) from `height_m` hit the sea; NaN for a miss."""
    horizontal = rays[..., 0] + 1j * rays[..., 1]
    down = -rays[..., 2]
    # The Earth's curvature lowers the surface by distance² / 2R, so the ray's length solves a quadratic.
    discriminant = down**2 - 2 * height_m * np.abs(horizontal) ** 2 / RADIUS_M
    root = np.sqrt(np.where((down > 0) & (discriminant > 0), discriminant, np.nan))
    return np.asarray(horizontal * (2 * height_m / (down + root)))


def compute_angle_difference_deg(from_deg: float, to_deg: float) -> float:
    """Return `to_deg` - `from_deg`, wrapped to [-180, 180)."""
    return (to_deg - from_deg + 180) % 360 - 180


def to_local_meters(latitude: float, longitude: float, coordinates: Floats) -> NDArray[np.float64]:
    """Convert rows of longitude and latitude to rows of meters east and north of a point."""
    offsets_m = compute_offsets(latitude, longitude, coordinates[:, 1], coordinates[:, 0])
    return np.column_stack([offsets_m.real, offsets_m.imag])
