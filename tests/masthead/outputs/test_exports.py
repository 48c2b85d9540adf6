import json
from html import unescape

import pytest
import shapely
from lxml import etree

from masthead.outputs.coordinates import format_coordinates
from masthead.outputs.settings import OutputSettings
from masthead_shared.geolocation import earth
from tests.support.observations import LATITUDE, LONGITUDE
from tests.support.outputs import read_rows, write_run
from tests.support.searches import make_flight_messages, write_search

MARKUP = "=<b>\"a\" & 'b'</b>]]>"


def find_texts(path, tag):
    return [element.text for element in etree.parse(path).iter(f"{{*}}{tag}")]


def read_caltopo_features(directory):
    return json.loads((directory / "caltopo.geojson").read_text())["features"]


@pytest.mark.parametrize(
    ("coordinate_format", "latitude", "longitude", "expected"),
    [
        ("ddm", 54.2898404, 7.1960967, "54° 17.390' N, 007° 11.766' E"),
        ("ddm", -5.9999999, -179.9999999, "06° 00.000' S, 180° 00.000' W"),
        ("dms", 54.2898404, -7.1999999, "54° 17' 23.4\" N, 007° 12' 00.0\" W"),
        ("dd", -54.2898404, 7.1960967, "54.28984° S, 7.19610° E"),
    ],
)
def test_coordinates_are_rounded_before_they_are_split(coordinate_format, latitude, longitude, expected):
    assert format_coordinates(latitude, longitude, coordinate_format) == expected


def test_gpx_and_kml_are_valid_with_markup_and_control_characters_in_names(tmp_path, data):
    class LocalResolver(etree.Resolver):
        def resolve(self, url, public_id, context):
            return self.resolve_filename(str(data / "schemas" / url.rpartition("/")[2]), context)

    parser = etree.XMLParser()
    parser.resolvers.add(LocalResolver())
    write_search(tmp_path, other_label=f"{MARKUP}\x1b")
    for name, schema_name in ("objects.gpx", "gpx.xsd"), ("objects.kml", "ogckml22.xsd"):
        schema = etree.XMLSchema(etree.parse(data / "schemas" / schema_name, parser))
        for directory in "", "north", "photos":
            schema.assertValid(etree.parse(tmp_path / directory / name))


def test_caltopo_features_use_only_the_style_properties_of_a_real_export(tmp_path, data):
    exported = json.loads((data / "schemas/caltopo-export.json").read_text())["features"]
    known = {(item["properties"]["class"], key) for item in exported for key in item["properties"]}
    write_search(tmp_path)
    features = read_caltopo_features(tmp_path)
    used = {(item["properties"]["class"], key) for item in features for key in item["properties"]}
    assert used - known == {("Marker", "error_radius_m")}


def test_gpx_has_one_waypoint_per_object_at_its_last_position_and_time(tmp_path):
    write_search(tmp_path)
    waypoints = list(etree.parse(tmp_path / "objects.gpx").iter("{*}wpt"))
    assert [item.findtext("{*}name") for item in waypoints] == ["1 swimmer", "2 swimmer", "3 boat"]
    (offset_m,) = earth.compute_offsets(
        LATITUDE, LONGITUDE, *(float(waypoints[1].get(key)) for key in ("lat", "lon"))
    )
    assert offset_m == pytest.approx(4 + 40j, abs=0.02)
    assert waypoints[1].findtext("{*}time") == "2026-07-12T10:00:04Z"
    assert (
        waypoints[1]
        .findtext("{*}desc")
        .startswith(
            "LOST from a position still in view. Last seen at 2026-07-12 10:00:04 UTC, "
            "within 5 m of 54° 18.022' N"
        )
    )


def test_aircraft_clock_is_never_exported_as_utc(tmp_path):
    write_run(tmp_path, make_flight_messages([("swimmer", 0)], clock="local_time"))
    assert not find_texts(tmp_path / "objects.gpx", "time") + find_texts(tmp_path / "objects.kml", "begin")
    assert "10:00:04 aircraft clock" in find_texts(tmp_path / "objects.gpx", "desc")[0]


def test_names_stay_text_in_every_export(tmp_path):
    write_search(tmp_path, other_label=MARKUP, second_name=MARKUP.replace("/", ""))
    name, source = f"3 {MARKUP}", MARKUP.replace("/", "")
    assert name in find_texts(tmp_path / "objects.gpx", "name")
    assert name in find_texts(tmp_path / "objects.kml", "name")
    description = find_texts(tmp_path / "objects.kml", "description")[0]
    assert "<" not in description
    assert source in unescape(description)
    assert name in [feature["properties"]["title"] for feature in read_caltopo_features(tmp_path)]
    rows = read_rows(tmp_path / "objects.csv")
    assert (rows[0]["last_source"], rows[2]["label"]) == (f"'{source}", f"'{MARKUP}")


@pytest.mark.parametrize(
    ("current", "speed_m_s", "growth_m_s"),
    [({}, 0, 0.5), ({"current_kn": 2, "current_set_deg": 270}, -1.0289, 0.25)],
)
def test_drift_estimate_grows_with_time_and_moves_with_the_current(tmp_path, current, speed_m_s, growth_m_s):
    write_search(tmp_path, settings=OutputSettings(drift_minutes=10, **current))
    elapsed_s = 10.1 + 600  # Person 2 was last seen 10.1 s before the second flight ended.
    _, row, boat = read_rows(tmp_path / "objects.csv")
    center = float(row["drift_latitude"]), float(row["drift_longitude"])
    expected_m = 4 + 40j + speed_m_s * elapsed_s
    assert earth.compute_offsets(LATITUDE, LONGITUDE, *center)[0] == pytest.approx(expected_m, abs=0.1)
    assert float(row["drift_radius_m"]) == pytest.approx(5 + growth_m_s * elapsed_s, abs=0.1)
    assert (row["drift_time"], row["error_radius_m"], boat["drift_radius_m"]) == (
        "2026-07-12T10:10:14Z",
        "5.0",
        "",
    )

    (circle,) = (
        shapely.geometry.shape(feature["geometry"])
        for feature in read_caltopo_features(tmp_path)
        if feature["properties"]["title"].startswith("2 swimmer: drift")
    )
    distances_m = abs(earth.compute_offsets(*center, *shapely.get_coordinates(circle).T[::-1]))
    assert distances_m == pytest.approx(float(row["drift_radius_m"]), rel=0.005)
