"""`objects.gpx` (GPX 1.1): one waypoint for each object."""

from collections.abc import Iterable, Iterator

from masthead.outputs.exports.waypoints import Waypoint
from masthead.outputs.exports.xml_text import XML_DECLARATION, format_element
from masthead_shared.geolocation.coverage import COORDINATE_DECIMALS

GPX_FILE = "objects.gpx"


def serialize_gpx(waypoints: Iterable[Waypoint], title: str) -> Iterator[str]:
    yield XML_DECLARATION
    yield '<gpx version="1.1" creator="Masthead" xmlns="http://www.topografix.com/GPX/1/1">\n'
    yield f"<metadata>{format_element('name', title)}</metadata>\n"
    for waypoint in waypoints:
        latitude, longitude = waypoint.position[:2]
        longitude = -180 if longitude == 180 else longitude  # The schema excludes +180.
        elements = {
            "time": waypoint.utc_time and f"{waypoint.utc_time:%Y-%m-%dT%H:%M:%SZ}",
            "name": waypoint.name,
            "cmt": waypoint.description,  # Chart plotters display `cmt`, and most software `desc`.
            "desc": waypoint.description,
            "sym": "Man Overboard" if waypoint.is_person else "Waypoint",
            "type": waypoint.label,
        }
        yield f'<wpt lat="{latitude:.{COORDINATE_DECIMALS}f}" lon="{longitude:.{COORDINATE_DECIMALS}f}">'
        yield from (format_element(tag, text) for tag, text in elements.items() if text)
        yield "</wpt>\n"
    yield "</gpx>\n"
