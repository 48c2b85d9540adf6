import json
import shutil
from pathlib import Path

import pytest

from masthead.outputs.summary import SkippedSource
from masthead_shared.errors import MastheadError
from tests.support.outputs import make_gap, read_rows, write_run, write_scan
from tests.support.searches import make_flight_messages, make_photo_segment, write_merged_report, write_search


def test_merged_report_lists_each_object_once_with_all_its_observations(tmp_path):
    summary = write_search(tmp_path)
    assert (summary.people, summary.people_lost_in_view, summary.labels) == (2, 1, {"swimmer": 2, "boat": 1})
    assert (summary.frames, summary.images, summary.tracks, summary.partial) == (82, 1, 4, False)
    rows = [
        (row["object"], row["directory"], row["track"]) for row in read_rows(tmp_path / "observations.csv")
    ]
    assert rows == [
        ("1", "photos", ""),
        ("1", "north", "1"),
        ("1", "south", "1"),
        ("2", "north", "2"),
        ("3", "north", "3"),
    ]
    features = json.loads((tmp_path / "tracks.geojson").read_text())["features"]
    assert features[0]["properties"] == {"kind": "searched", "area_m2": pytest.approx(64 * 36, rel=0.01)}
    assert sum(feature["properties"]["kind"] == "position" for feature in features) == 3


def test_gaps_and_skipped_sources_reach_the_merged_summary(tmp_path):
    messages = make_flight_messages([])
    messages[2].gap.CopyFrom(make_gap(1, 2))
    write_run(tmp_path / "bay", messages, fingerprint="")
    skipped = SkippedSource(directory="cut", source="cut.mp4", reason="is empty")
    summary = write_merged_report(tmp_path, ["bay"], [skipped])
    assert (summary.not_analysed_s, summary.partial_reason) == (1, "1 source not analysed")
    assert "No person identified in the part analysed" in (tmp_path / "report.html").read_text()


def test_later_command_keeps_the_earlier_sources_unless_it_overwrites(tmp_path):
    write_search(tmp_path)
    write_run(tmp_path / "east", make_flight_messages([("swimmer", 500)]), fingerprint="")
    assert write_merged_report(tmp_path, ["east"]).people == 3
    shutil.rmtree(tmp_path / "south")
    assert [item.directory for item in write_merged_report(tmp_path, ["east"]).skipped] == ["south"]
    assert write_merged_report(tmp_path, ["east"], overwrite=True).people == 1


def test_merged_report_does_not_replace_a_scan(tmp_path):
    write_scan(tmp_path, {Path("1.jpg"): make_photo_segment(0, [])})
    with pytest.raises(MastheadError, match="--overwrite"):
        write_merged_report(tmp_path, [])


def test_scan_counts_a_person_in_overlapping_photos_once(tmp_path):
    people = [("swimmer", 3), ("swimmer", 5 + 2j), ("swimmer", 20 - 8j)]
    photos = {Path(f"{index}.jpg"): make_photo_segment(6 * index, people, 2 * index) for index in range(4)}
    summary = write_scan(tmp_path, photos, searched_m_per_px=0.15)
    assert (summary.people, summary.observations, summary.images_with_people) == (3, 12, 4)
    assert summary.searched_m2 == pytest.approx((64 + 18) * 36, rel=0.01)
    rows = read_rows(tmp_path / "objects.csv")
    assert {(row["last_source"], row["position_time"]) for row in rows} == {("3.jpg", "2026-07-12T10:00:06")}
