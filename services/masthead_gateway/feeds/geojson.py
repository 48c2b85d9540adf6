"""Encodes a state snapshot as a GeoJSON FeatureCollection (RFC 7946)."""

from collections import defaultdict
from typing import Any

import shapely
from shapely.geometry import shape

from masthead_gateway.schemas import FORMAT_VERSION, AreaSchema, ChangesSchema
from masthead_shared.geolocation.coverage import to_geojson_geometry

Json = dict[str, Any]


def to_feature_collection(snapshot: ChangesSchema) -> Json:
    """Runs and tracks without a position become features with a null geometry, so that none is omitted."""
    features = []
    for track in snapshot.tracks:
        properties = track.model_dump(mode="json", exclude={"id", "position", "trail"})
        point = None
        if position := track.position:
            point = _create_point(position.longitude, position.latitude)
            properties |= position.model_dump(mode="json", exclude={"latitude", "longitude"})
            properties["radius_m"] = round(track.compute_radius_m(snapshot.time.timestamp()), 1)
        features.append(_create_feature(track.id, point, {"kind": "track", **properties}))
    for flight in snapshot.flights:
        properties = flight.model_dump(mode="json", exclude={"id", "aircraft", "footprint"})
        point = (
            _create_point(flight.aircraft.longitude, flight.aircraft.latitude) if flight.aircraft else None
        )
        features.append(_create_feature(flight.id, point, {"kind": "flight", **properties}))
    areas_by_owner = defaultdict(list)
    for area in snapshot.areas:
        areas_by_owner[area.flight_id or area.id].append(area)
    for feature_id, areas in areas_by_owner.items():
        properties = {"kind": areas[0].kind, "name": areas[0].name}
        features.append(_create_feature(f"area.{feature_id}", _merge_geometries(areas), properties))
    members = snapshot.model_dump(mode="json", include={"time", "catching_up"})
    return {"type": "FeatureCollection", "format_version": FORMAT_VERSION, **members, "features": features}


def _merge_geometries(areas: list[AreaSchema]) -> Json:
    if len(areas) == 1:
        return areas[0].geometry
    return to_geojson_geometry(shapely.union_all([shape(area.geometry) for area in areas]))


def _create_feature(feature_id: str, geometry: Json | None, properties: Json) -> Json:
    return {"type": "Feature", "id": feature_id, "geometry": geometry, "properties": properties}


def _create_point(longitude: float, latitude: float) -> Json:
    return {"type": "Point", "coordinates": [longitude, latitude]}
