"""`tracks.geojson` (RFC 7946): each object's last position and path, and the coverage area.

shapely is imported lazily, so that a run without telemetry does not load it.
"""

import json
from collections.abc import Iterable, Iterator, Mapping

from masthead.outputs.directory import FORMAT_VERSION
from masthead.outputs.observations import SearchObject
from masthead.outputs.summary import Summary
from masthead_shared.geolocation.coverage import CoverageArea, to_geojson_geometry, unwrap_longitudes

GEOJSON_FILE = "tracks.geojson"

type Feature = tuple[object, Mapping[str, object]]
"""A geometry and its properties."""


def serialize_feature_collection(
    objects: Iterable[SearchObject], coverage_area: CoverageArea, summary: Summary
) -> Iterator[str]:
    """The coverage area is first, so that maps draw it underneath."""
    fields = {"format_version": FORMAT_VERSION, "partial": summary.partial, "simulated": summary.simulated}
    return serialize_features(_iterate_features(objects, coverage_area, summary), fields)


def serialize_features(features: Iterable[Feature], fields: Mapping[str, object]) -> Iterator[str]:
    """Yield a feature collection with the additional members `fields`, one feature per line."""
    yield json.dumps({"type": "FeatureCollection", **fields}).removesuffix("}") + ', "features": ['
    separator = "\n"
    for geometry, properties in features:
        yield separator + json.dumps({"type": "Feature", "properties": properties, "geometry": geometry})
        separator = ",\n"
    yield "\n]}\n"


def _iterate_features(
    objects: Iterable[SearchObject], coverage_area: CoverageArea, summary: Summary
) -> Iterator[Feature]:
    import shapely

    if (geometry := coverage_area.compute_geometry()) is not None:
        yield to_geojson_geometry(geometry), {"kind": "searched", "area_m2": summary.searched_m2}
    for item in objects:
        identity = {"track": item.number, "label": item.best.label, "person": item.best.is_person}
        for observation in item.observations:
            if len(observation.path) > 1:
                points = [fix[:2] for fix in observation.path]
                path = to_geojson_geometry(shapely.LineString(unwrap_longitudes(points, points[0][0])))
                yield path, {"kind": "path", **identity, "track_id": observation.track_id}
        if position := item.latest.position:
            point = {"type": "Point", "coordinates": [position.longitude, position.latitude]}
            state = {"track_id": item.latest.track_id, "ending": item.latest.ending}
            yield point, {"kind": "position", **identity, **state, **position._asdict()}
