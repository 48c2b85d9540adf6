"""Named alert zones, read from GeoJSON."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import shapely
from pydantic import BaseModel, ValidationError
from shapely.errors import ShapelyError
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from masthead_shared.documents import read_json
from masthead_shared.errors import MastheadError
from masthead_shared.geolocation import earth
from masthead_shared.v1.position_pb2 import Position

MAX_FILE_BYTES = 5_000_000
MAX_NAME_LENGTH = 200
_SEPARATORS = str.maketrans("", "", " _-")
_VALID_BOUNDS = shapely.box(-180, -90, 180, 90)


@dataclass(frozen=True)
class Zone:
    name: str
    area: BaseGeometry
    """In degrees of longitude and latitude."""
    labels: tuple[str, ...]
    """The classes that raise an alert in this zone. Empty for all classes."""

    def is_watching(self, label: str) -> bool:
        """Case, spaces and hyphens in class names are ignored."""
        return not self.labels or label.casefold().translate(_SEPARATORS) in self._normalized_labels

    def matches_target(self, label: str, position: Position) -> bool:
        point = position.longitude, position.latitude
        return self.is_watching(label) and bool(shapely.intersects_xy(self.area, *point))

    def may_contain(self, position: Position) -> bool:
        """Whether the zone intersects the error circle of `position`."""
        area_m = shapely.transform(
            self.area, partial(earth.to_local_meters, position.latitude, position.longitude)
        )
        return bool(shapely.dwithin(area_m, shapely.Point(0, 0), position.error_radius_m))

    @cached_property
    def _normalized_labels(self) -> set[str]:
        return {label.casefold().translate(_SEPARATORS) for label in self.labels}


class _Properties(BaseModel):
    name: str | int | None = None
    labels: tuple[str, ...] | None = None


class _Geometry(BaseModel):
    type: Literal["Polygon", "MultiPolygon"]
    coordinates: list[Any]


class _Feature(BaseModel):
    geometry: _Geometry
    properties: _Properties | None = None


class _FeatureCollection(BaseModel):
    features: list[_Feature]


def read_zones(path: Path) -> list[Zone]:
    resolution = "Set fuser.zones_file to a GeoJSON file with simplified polygons."
    document = read_json(path, max_bytes=MAX_FILE_BYTES, resolution=resolution)
    try:
        features = _FeatureCollection.model_validate(document).features
    except ValidationError as error:
        first_error = error.errors()[0]
        raise MastheadError(
            f"{path}: {'.'.join(map(str, first_error['loc'])) or 'the file'}: {first_error['msg']}. "
            "Provide a GeoJSON FeatureCollection of polygons."
        ) from error
    return [_parse_zone(feature, number, path) for number, feature in enumerate(features, start=1)]


def _parse_zone(feature: _Feature, number: int, path: Path) -> Zone:
    properties = feature.properties or _Properties()
    name = str(properties.name or number)[:MAX_NAME_LENGTH]
    try:
        area = shapely.force_2d(shape(feature.geometry.model_dump()))
    except (ShapelyError, LookupError, TypeError, ValueError) as error:
        raise MastheadError(
            f"{path}: zone {name} is not a polygon ({error}). Correct its coordinates."
        ) from error
    if not area.is_valid:
        reason = shapely.is_valid_reason(area)
        raise MastheadError(
            f"{path}: zone {name} is not a valid polygon ({reason}). Correct its coordinates."
        )
    if not _VALID_BOUNDS.covers(area):
        raise MastheadError(
            f"{path}: zone {name} has coordinates out of range. Use WGS84 longitude, then latitude."
        )
    shapely.prepare(area)
    return Zone(name, area, properties.labels or ())
