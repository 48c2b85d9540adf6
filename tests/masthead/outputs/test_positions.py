import json

import pytest
import shapely

import masthead
from masthead.outputs.history import MAX_PATH_POINTS
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.geolocation import earth
from masthead_shared.v1.position_pb2 import POSITION_BASIS_AIRCRAFT, POSITION_BASIS_RAY, Position
from tests.support import outputs as synthetic
from tests.support.geolocated_runs import GeolocatedRun, create_look_away_scenario


def read_features(output_directory, kind):
    collection = json.loads((output_directory / "tracks.geojson").read_text())
    return [feature for feature in collection["features"] if feature["properties"]["kind"] == kind]


def create_square(west_deg):
    corners = [(0, west_deg), (0, west_deg + 0.001), (0.001, west_deg + 0.001), (0.001, west_deg)]
    return {"corners": [{"latitude": north, "longitude": east} for north, east in corners]}


@pytest.mark.parametrize(("latitude", "longitude"), [(54.3, 7.2), (-17, 180)])
def test_every_file_has_the_coordinates(tmp_path, latitude, longitude):
    swimmer = Target(kind="swimmer", east_m=-3, course_deg=90, speed_m_s=1)
    scenario = create_look_away_scenario(
        0, targets=(swimmer,), camera="hover", duration_s=6, latitude=latitude, longitude=longitude
    )
    run = GeolocatedRun(scenario, noisy=False)
    summary = synthetic.write_run(tmp_path, [*run.alerts, *run.updates])

    last = run.updates[-1].events[0].position
    for table in "tracks.csv", "objects.csv":
        row = synthetic.read_rows(tmp_path / table)[-1]
        assert (float(row["latitude"]), float(row["longitude"])) == pytest.approx(
            (last.latitude, last.longitude), abs=1e-7
        )
        assert (row["position_basis"], float(row["course_deg"])) == ("ray", pytest.approx(90, abs=2))
    assert all(
        "position" in line for line in synthetic.read_events(tmp_path) if line["event"] in ("start", "alert")
    )
    assert f"{abs(last.latitude):.5f}°" in (tmp_path / "report.html").read_text()

    (point,), (path,), (searched,) = (
        read_features(tmp_path, kind) for kind in ("position", "path", "searched")
    )
    assert point["geometry"]["coordinates"] == pytest.approx([last.longitude, last.latitude], abs=1e-7)
    assert searched["properties"]["area_m2"] == summary.searched_m2 == pytest.approx(72 * 40.5, rel=0.05)
    for feature in path, searched:
        shape = shapely.geometry.shape(feature["geometry"])
        assert shape.is_valid
        assert shape.length < 0.01
        assert abs(shapely.get_coordinates(shape)[:, 0]).max() <= 180


def test_gaps_and_single_keyframes_do_not_count_as_searched(tmp_path):
    flight = synthetic.UpdateFactory()
    updates = [
        flight.make_update(frame, searched=create_square(west)) for frame, west in enumerate([0, 0, 0.002])
    ]
    updates.append(flight.make_update(2, gap=synthetic.make_gap(0.2, 5)))
    updates += [flight.make_update(frame, searched=create_square(0.004)) for frame in (50, 51)]
    assert synthetic.write_run(tmp_path, updates).searched_m2 == pytest.approx(2 * 110.574 * 111.320, abs=2)
    assert len(read_features(tmp_path, "searched")[0]["geometry"]["coordinates"]) == 2


def test_aircraft_position_is_labeled_and_draws_no_path(tmp_path):
    flight, fields = synthetic.UpdateFactory(), {"basis": POSITION_BASIS_AIRCRAFT, "error_radius_m": 1234}
    events = [
        synthetic.make_event(1, [n], position=Position(latitude=n, time_s=n / 10, **fields)) for n in range(3)
    ]
    synthetic.write_run(tmp_path, [flight.make_update(n, event) for n, event in enumerate(events)])
    assert read_features(tmp_path, "position")[0]["properties"]["basis"] == "aircraft"
    assert not read_features(tmp_path, "path")
    assert "Within 1.3 km of the aircraft" in (tmp_path / "report.html").read_text()


def test_long_path_is_decimated_and_keeps_both_ends(tmp_path):
    flight = synthetic.UpdateFactory()
    positions = [Position(longitude=n / 1000, time_s=n, basis=POSITION_BASIS_RAY) for n in range(1500)]
    synthetic.write_run(
        tmp_path,
        (
            flight.make_update(n, synthetic.make_event(1, [n], position=position))
            for n, position in enumerate(positions)
        ),
    )
    path = read_features(tmp_path, "path")[0]["geometry"]["coordinates"]
    assert (path[0], path[-1]) == ([0, 0], [1.499, 0])
    assert MAX_PATH_POINTS / 4 < len(path) <= MAX_PATH_POINTS


def test_no_map_without_coordinates(tmp_path):
    synthetic.write_run(tmp_path, [synthetic.UpdateFactory().make_update(0, synthetic.make_event(1, [0]))])
    assert not (tmp_path / "tracks.geojson").exists()
    assert synthetic.read_rows(tmp_path / "tracks.csv")[0]["latitude"] == ""


def test_scan_geolocates_each_result(tmp_path):
    segment = synthetic.make_image_segment("swimmer", anomaly_scores=[9])
    pose = {"height_m": 32, "heading_deg": 0, "pitch_deg": 90, "horizontal_fov_deg": 90}
    segment.MergeFrom(
        type(segment)(
            header={"width": 640, "height": 360, "telemetry": {"latitude": 0, "longitude": 0, **pose}}
        )
    )
    synthetic.write_scan(tmp_path, {tmp_path / "a.jpg": segment})
    (image,) = json.loads((tmp_path / "scan.json").read_text())["images"]
    for result in image["anomalies"] + image["detections"]:
        position = result["position"]
        assert (position["longitude"] * 111_320, position["latitude"] * 110_574) == pytest.approx(
            (-30.2, 14.8), abs=0.02
        )
    assert "0.00013°" in (tmp_path / "report.html").read_text()


def test_swimmer_in_a_simulated_video_is_located_within_one_meter(tmp_path):
    swimmer = Target(kind="swimmer", variant="life-jacket", east_m=-5, north_m=2)
    flight = Flight(Scenario(width=640, height=360, fps=5, duration_s=3, heading_deg=130, targets=(swimmer,)))
    (truth,) = flight.positions(0)
    position = [track.position for track in masthead.track(write_flight(flight, tmp_path))][-1]
    assert (
        abs(earth.compute_offsets(truth.latitude, truth.longitude, position.latitude, position.longitude)[0])
        < 1
    )
