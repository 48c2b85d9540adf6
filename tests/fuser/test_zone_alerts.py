"""A zone raises an alert, or the update says that it could not be checked."""

import json

import pytest

from masthead.class_roles import check_class_roles
from masthead.settings import Settings
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.errors import MastheadError
from tests.support.geolocated_runs import GeolocatedRun

SCENARIO = Scenario(camera="hover", duration_s=2, targets=(Target(kind="boat", east_m=20),))


def write_zone(directory, label, east_offset_deg=0):
    x, y = SCENARIO.longitude + east_offset_deg, SCENARIO.latitude
    ring = [[x + 0.002 * dx, y + 0.002 * dy] for dx, dy in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))]
    feature = {
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"name": "Bay", "labels": [label]},
    }
    (path := directory / "zones.json").write_text(json.dumps({"features": [feature]}))
    return path


def remove_heading(segment):
    segment.header.telemetry.ClearField("heading_deg")


@pytest.mark.parametrize("label", ["boat", "Boat", " BOAT"])
def test_zone_label_matches_in_any_case(tmp_path, label):
    zones_file = write_zone(tmp_path, label)
    assert check_class_roles(Settings(fuser={"zones_file": zones_file})) == []
    run = GeolocatedRun(SCENARIO, zones_file=zones_file)
    assert [alert.text for alert in run.alerts] == ["In zone Bay: boat"]


def test_zone_label_that_the_model_lacks_is_refused(tmp_path):
    with pytest.raises(MastheadError, match="zone Bay names the class 'boats'"):
        check_class_roles(Settings(fuser={"zones_file": write_zone(tmp_path, "boats")}))


@pytest.mark.parametrize(("east_offset_deg", "alert_count"), [(0, 1), (0.0022, 1), (0.01, 0)])
def test_coarse_position_alerts_if_its_error_circle_reaches_the_zone(tmp_path, east_offset_deg, alert_count):
    zones_file = write_zone(tmp_path, "boat", east_offset_deg)
    run = GeolocatedRun(SCENARIO, zones_file=zones_file, edit_segment=remove_heading)
    assert [alert.text.partition(",")[0] for alert in run.alerts] == [
        "Possibly in zone Bay: boat"
    ] * alert_count


@pytest.mark.parametrize(("has_telemetry", "expected"), [(True, 0), (False, 1)])
def test_object_without_a_position_is_counted_as_unchecked(tmp_path, has_telemetry, expected):
    run = GeolocatedRun(SCENARIO, zones_file=write_zone(tmp_path, "boat"), telemetry=has_telemetry)
    assert run.updates[-1].zone_unchecked_count == expected
