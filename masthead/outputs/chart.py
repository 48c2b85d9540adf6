"""The report's chart: the coverage area, and each object's path and last position. North is up."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from masthead.outputs.observations import SearchObject
from masthead_shared.arrays import Floats
from masthead_shared.geolocation import earth

if TYPE_CHECKING:
    from shapely import Geometry

WIDTH, MIN_HEIGHT, MAX_HEIGHT, MARGIN = 1000, 360, 640, 40
"""In SVG user units, which are about one pixel."""
MIN_SPAN_M = 40


@dataclass
class ChartMarker:
    item: SearchObject
    x: float
    y: float
    radius: float
    path: str
    """SVG path data."""

    @property
    def is_label_left(self) -> bool:
        return self.x > WIDTH - 3 * MARGIN


@dataclass
class Chart:
    width: int
    height: int
    coverage_path: str
    """SVG path data, to be filled by the even-odd rule."""
    markers: list[ChartMarker]
    """In ascending priority, so that the highest is drawn on top."""
    scale_m: float
    scale_length: float


def build_chart(objects: Iterable[SearchObject], coverage_area: Geometry | None) -> Chart | None:
    """Return None if nothing is geolocated. `objects` must be in descending priority."""
    located = [(item, item.latest.position) for item in objects if item.latest.position]
    rings = _list_rings(coverage_area)
    last_positions = [(position.longitude, position.latitude) for _, position in located]
    if not last_positions and not rings:
        return None
    longitude, latitude = last_positions[0] if last_positions else rings[0][0]

    def to_meters(points: Floats | Sequence[tuple[float, float]]) -> earth.Points:
        longitudes, latitudes = np.reshape(points, (-1, 2)).T
        return earth.compute_offsets(latitude, longitude, latitudes, longitudes)

    boundaries = [to_meters(ring) for ring in rings]
    paths = [
        to_meters([*(fix[:2] for fix in item.latest.path), end])
        for (item, _), end in zip(located, last_positions, strict=True)
    ]
    circles = [
        path[-1] + position.error_radius_m * np.array([1 + 1j, -1 - 1j])
        for path, (_, position) in zip(paths, located, strict=True)
    ]
    all_points = np.concatenate([*boundaries, *paths, *circles])
    width_m, height_m = (max(float(np.ptp(axis)), MIN_SPAN_M) for axis in (all_points.real, all_points.imag))
    units_per_m = min((WIDTH - 2 * MARGIN) / width_m, (MAX_HEIGHT - 2 * MARGIN) / height_m)
    height = max(round(height_m * units_per_m) + 2 * MARGIN, MIN_HEIGHT)
    center_m = complex(*((axis.min() + axis.max()) / 2 for axis in (all_points.real, all_points.imag)))

    def to_chart_units(points_m: earth.Points) -> earth.Points:
        return np.asarray(
            np.conj(points_m - center_m) * units_per_m + complex(WIDTH, height) / 2, np.complex128
        )

    markers = []
    for path, (item, position) in zip(map(to_chart_units, paths), located, strict=True):
        radius = position.error_radius_m * units_per_m
        markers.append(ChartMarker(item, path[-1].real, path[-1].imag, radius, _to_svg_path(path)))
    scale_m = _choose_scale_m(WIDTH / 5 / units_per_m)
    coverage_path = "".join(_to_svg_path(to_chart_units(boundary)) + "Z" for boundary in boundaries)
    return Chart(WIDTH, height, coverage_path, markers[::-1], scale_m, scale_m * units_per_m)


def _list_rings(shape: Geometry | None) -> list[Floats]:
    if shape is None:
        return []
    import shapely

    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape))]


def _to_svg_path(points: earth.Points) -> str:
    return "M" + "L".join(f"{point.real:.1f} {point.imag:.1f}" for point in points)


def _choose_scale_m(max_m: float) -> float:
    power = 10.0 ** math.floor(math.log10(max_m))
    return next(step * power for step in (5, 2, 1) if step * power <= max_m)
