"""`objects.kml` (KML 2.2): a folder for each object, with its last position and its circles."""

from collections.abc import Iterable, Iterator
from html import escape

from masthead.outputs.exports.waypoints import Waypoint
from masthead.outputs.exports.xml_text import XML_DECLARATION, format_element
from masthead_shared.geolocation.coverage import COORDINATE_DECIMALS

KML_FILE = "objects.kml"


def serialize_kml(waypoints: Iterable[Waypoint], title: str) -> Iterator[str]:
    yield XML_DECLARATION
    yield f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{format_element("name", title)}\n'
    for waypoint in waypoints:
        name, position = format_element("name", waypoint.name), waypoint.position
        color = format_element("color", "ff" + bytes(waypoint.color[::-1]).hex())
        yield f"<Folder>{name}\n<Placemark>{name}"
        # Viewers render a description as HTML, so it is escaped twice.
        yield format_element("description", escape(waypoint.description, quote=False))
        if waypoint.utc_time:
            yield f"<TimeSpan><begin>{waypoint.utc_time:%Y-%m-%dT%H:%M:%SZ}</begin></TimeSpan>"
        yield f"<Style><IconStyle>{color}</IconStyle></Style>"
        yield '<ExtendedData><Data name="error_radius_m">'
        yield f"{format_element('value', position.error_radius_m)}</Data></ExtendedData>"
        yield f"<Point>{_format_coordinates([(position.longitude, position.latitude)])}</Point></Placemark>\n"
        for circle in waypoint.circles:
            yield f"<Placemark>{format_element('name', circle.name)}"
            yield f"<Style><LineStyle>{color}<width>2</width></LineStyle></Style>"
            yield f"<LineString><tessellate>1</tessellate>{_format_coordinates(circle.compute_ring())}"
            yield "</LineString></Placemark>\n"
        yield "</Folder>\n"
    yield "</Document></kml>\n"


def _format_coordinates(points: Iterable[tuple[float, float]]) -> str:
    pairs = (f"{east:.{COORDINATE_DECIMALS}f},{north:.{COORDINATE_DECIMALS}f}" for east, north in points)
    return f"<coordinates>{' '.join(pairs)}</coordinates>"
