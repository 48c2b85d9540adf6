import json

import pytest

from masthead_shared.errors import MastheadError
from masthead_shared.geolocation.zones import read_zones
from masthead_shared.v1.position_pb2 import Position

SQUARE = [[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]
HOLE = [[1, 1], [1, 2], [2, 2], [2, 1], [1, 1]]


def create_geojson(coordinates, geometry_type="Polygon", properties=None):
    feature = {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": geometry_type, "coordinates": coordinates},
    }
    return json.dumps({"type": "FeatureCollection", "features": [feature]})


def test_zone_matches_its_classes_inside_its_polygon_and_outside_its_holes(tmp_path):
    path = tmp_path / "zones.geojson"
    path.write_text(create_geojson([[SQUARE, HOLE]], "MultiPolygon", {"name": "Bay", "labels": ["boat"]}))
    (zone,) = read_zones(path)
    targets = [("boat", 3, 3), ("boat", 1.5, 1.5), ("boat", 5, 3), ("float", 3, 3)]
    matches = [
        zone.matches_target(label, Position(latitude=north, longitude=east)) for label, north, east in targets
    ]
    assert (zone.name, matches) == ("Bay", [True, False, False, False])


@pytest.mark.parametrize(
    "text",
    [
        "not JSON",
        "[]",
        create_geojson([0, 0], "Point"),
        create_geojson([]),
        create_geojson([[[0, 0], [1, "x"], [1, 1]]]),
        create_geojson([[[0, 0], [4, 4], [4, 0], [0, 4], [0, 0]]]),
        create_geojson([[[east * 1e5, north * 1e5] for east, north in SQUARE]]),
        create_geojson([SQUARE], properties={"labels": "boat"}),
    ],
)
def test_invalid_file_gives_a_one_line_error_with_its_path(tmp_path, text):
    (path := tmp_path / "zones.geojson").write_text(text)
    with pytest.raises(MastheadError, match=r"^\S+zones\.geojson: .+\.$"):
        read_zones(path)
