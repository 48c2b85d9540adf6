"""`caltopo.geojson`: markers and circles with the properties that CalTopo imports."""

from collections.abc import Iterable, Iterator

from masthead.outputs.exports.waypoints import Waypoint
from masthead.outputs.geojson import Feature, serialize_features
from masthead_shared.geolocation.coverage import to_geojson_geometry, unwrap_longitudes

CALTOPO_FILE = "caltopo.geojson"


def serialize_caltopo(waypoints: Iterable[Waypoint], title: str) -> Iterator[str]:
    return serialize_features(_iterate_features(waypoints), {"name": title})


def _iterate_features(waypoints: Iterable[Waypoint]) -> Iterator[Feature]:
    import shapely

    for waypoint in waypoints:
        color, position = "#" + bytes(waypoint.color).hex(), waypoint.position
        marker = {
            "class": "Marker",
            "title": waypoint.name,
            "description": waypoint.description,
            "marker-symbol": "point",
            "marker-color": color,
            "error_radius_m": position.error_radius_m,
        }
        yield {"type": "Point", "coordinates": [position.longitude, position.latitude]}, marker
        style = {"stroke": color, "stroke-width": 2, "stroke-opacity": 1, "fill": color, "fill-opacity": 0.1}
        for circle in waypoint.circles:
            polygon = shapely.Polygon(unwrap_longitudes(circle.compute_ring(), circle.longitude))
            yield to_geojson_geometry(polygon), {"class": "Shape", "title": circle.name, **style}
