"""The area that a run has searched, and conversion of geometries to GeoJSON.

shapely is imported lazily, because a run without telemetry does not need it.
"""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from masthead_shared.geolocation import earth
from masthead_shared.v1.position_pb2 import Footprint

if TYPE_CHECKING:
    from shapely import Geometry

COORDINATE_DECIMALS = 7
"""Decimal digits of a coordinate in degrees: a resolution of about 1 cm."""
_BATCH_SIZE = 100
_TOLERANCE_DEG = 1e-6
"""Simplification tolerance, about 10 cm, so that the vertex count does not grow during a hover."""


class CoverageArea:
    """The water shown by two consecutive keyframes. A single keyframe cannot confirm a track."""

    def __init__(self) -> None:
        self._pending_rings: list[list[tuple[float, float]]] = []
        self._pending_exclusions: list[list[list[tuple[float, float]]]] = []
        """For each pending ring, the rings within it that are not water."""
        self._parts: list[tuple[int, Geometry]] = []
        """(batch count, union) pairs. Only equal counts are merged, so a batch is merged O(log n) times."""
        self._reference_longitude: float | None = None

    def add_footprint(self, footprint: Footprint) -> None:
        if len(footprint.corners) < 3:
            return
        ring, *exclusions = self._list_rings(footprint)
        self._pending_rings.append(ring)
        self._pending_exclusions.append(exclusions)
        if len(self._pending_rings) > _BATCH_SIZE:
            self._add_batch(self._intersect_pending_footprints())
            del self._pending_rings[:-1], self._pending_exclusions[:-1]

    def add_image_footprint(self, footprint: Footprint) -> None:
        """An image is searched on its own, so it needs no second footprint."""
        import shapely

        polygon, *exclusions = (shapely.MultiPoint(ring).convex_hull for ring in self._list_rings(footprint))
        if (water := polygon.difference(shapely.union_all(exclusions)) if exclusions else polygon).area:
            self._add_batch([water])

    def add_geojson_geometry(self, geometry: Mapping[str, Any]) -> None:
        import shapely

        unwrapped = shapely.transform(
            shapely.geometry.shape(dict(geometry)),
            lambda coordinates: np.array(self._unwrap_coordinates([(x, y) for x, y in coordinates])),
        )
        self._add_batch([shapely.make_valid(unwrapped, method="structure", keep_collapsed=False)])

    def compute_geometry(self) -> Geometry | None:
        """Return the area, with longitudes unwrapped at the antimeridian. Earlier calls do not affect it."""
        polygons = [*(part for _, part in self._parts), *self._intersect_pending_footprints()]
        return _union_and_simplify(polygons) if polygons else None

    def compute_area_m2(self) -> float:
        if (geometry := self.compute_geometry()) is None:
            return 0
        import shapely

        longitude, latitude = shapely.get_coordinates(geometry)[0]
        to_meters = partial(earth.to_local_meters, latitude, longitude)
        return float(shapely.area(shapely.transform(geometry, to_meters)))

    def _list_rings(self, footprint: Footprint) -> list[list[tuple[float, float]]]:
        """Return the footprint's ring, followed by those of its exclusions."""
        return [
            self._unwrap_coordinates([(corner.longitude, corner.latitude) for corner in part.corners])
            for part in (footprint, *footprint.exclusions)
            if len(part.corners) >= 3
        ]

    def _unwrap_coordinates(self, coordinates: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
        if self._reference_longitude is None:
            self._reference_longitude = coordinates[0][0]
        return unwrap_longitudes(coordinates, self._reference_longitude)

    def _add_batch(self, polygons: list[Geometry]) -> None:
        batch_count = 1
        while self._parts and self._parts[-1][0] == batch_count:
            batch_count += batch_count
            polygons.append(self._parts.pop()[1])
        if polygons:
            self._parts.append((batch_count, _union_and_simplify(polygons)))

    def _intersect_pending_footprints(self) -> list[Geometry]:
        """Return the union of the intersections of consecutive pending footprints, as zero or one item."""
        if len(self._pending_rings) < 2:
            return []
        import shapely

        ring_indices = np.repeat(
            np.arange(len(self._pending_rings)), [len(ring) for ring in self._pending_rings]
        )
        corners = shapely.linestrings(np.concatenate(self._pending_rings), indices=ring_indices)
        footprints = np.asarray(shapely.convex_hull(corners))
        for index, rings in enumerate(self._pending_exclusions):
            if rings:
                land = shapely.union_all([shapely.MultiPoint(ring).convex_hull for ring in rings])
                # The buffer closes the slivers that rounding leaves between adjacent exclusions.
                footprints[index] -= land.buffer(_TOLERANCE_DEG, join_style="mitre")
        intersections = shapely.get_parts(shapely.intersection(footprints[:-1], footprints[1:]))
        polygons = intersections[shapely.area(intersections) > 0]
        return [shapely.union_all(polygons)] if len(polygons) else []


def _union_and_simplify(polygons: list[Geometry]) -> Geometry:
    import shapely

    return shapely.simplify(shapely.union_all(polygons), _TOLERANCE_DEG)


def unwrap_longitudes(
    coordinates: Sequence[tuple[float, float]], reference_longitude: float
) -> list[tuple[float, float]]:
    return [
        (reference_longitude + earth.compute_angle_difference_deg(reference_longitude, east), north)
        for east, north in coordinates
    ]


def to_geojson_geometry(geometry: Geometry) -> dict[str, Any]:
    """Split at the antimeridian and orient counterclockwise, as RFC 7946 requires."""
    import shapely
    from shapely.affinity import translate

    west, _, east, _ = shapely.bounds(geometry)
    if west < -180 or east > 180:
        valid_bounds, dimensions = shapely.box(-180, -90, 180, 90), shapely.get_dimensions(geometry)
        parts = shapely.get_parts(
            [
                shapely.intersection(translate(geometry, shift_deg), valid_bounds)
                for shift_deg in (-360, 0, 360)
            ]
        )
        parts = parts[(shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)]
        geometry = (
            shapely.MultiPolygon(list(parts)) if dimensions == 2 else shapely.MultiLineString(list(parts))
        )
    if shapely.get_dimensions(geometry) == 2:
        # Plain rounding could make a polygon self-intersect.
        geometry = shapely.set_precision(geometry, 10**-COORDINATE_DECIMALS)
    geometry = shapely.transform(geometry, lambda coordinates: coordinates.round(COORDINATE_DECIMALS))
    return dict(json.loads(shapely.to_geojson(shapely.orient_polygons(geometry))))
