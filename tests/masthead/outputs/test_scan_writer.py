import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead.outputs.scan_writer import ScanWriter, assign_unique_names
from masthead_shared.errors import MastheadError
from tests.support.outputs import make_gap, make_image_segment, write_scan


def read_scan_json(directory):
    return json.loads((directory / "scan.json").read_text())


def test_scan_json_has_the_documented_form(tmp_path):
    write_scan(tmp_path, {Path("sea/71.jpg"): make_image_segment("swimmer", anomaly_scores=[9.1])})
    assert read_scan_json(tmp_path) == {
        "format_version": 1,
        "images": [
            {
                "file": "71.jpg",
                "anomalies": [{"box": [10, 20, 16, 24], "peak": [18, 28], "score": 9.1}],
                "detections": [{"box": [10, 20, 16, 24], "label": "swimmer", "score": 0.8}],
            }
        ],
    }


def test_the_hundred_best_anomalies_are_listed_best_first(tmp_path):
    write_scan(tmp_path, {Path("71.jpg"): make_image_segment(anomaly_scores=range(150))})
    assert [anomaly["score"] for anomaly in read_scan_json(tmp_path)["images"][0]["anomalies"]] == list(
        range(149, 49, -1)
    )


def test_scan_json_is_valid_after_every_image(tmp_path):
    writer = ScanWriter(tmp_path)
    for image_count in range(3):
        assert len(read_scan_json(tmp_path)["images"]) == image_count
        assert json.loads((tmp_path / "summary.json").read_text())["partial"]
        writer.add_image(
            Path(f"{image_count}.png"), np.zeros((45, 61, 3), np.uint8), make_image_segment("boat")
        )
    assert not writer.close().partial
    assert cv2.imread(tmp_path / "marked/0.jpg").shape == (45, 61, 3)


def test_images_with_equal_names_do_not_collide(tmp_path):
    write_scan(
        tmp_path,
        {
            Path(name): make_image_segment()
            for name in ("day/a/1.jpg", "day/b/1.jpg", "day/a_1.png", "day/2.jpg")
        },
    )
    assert [image["file"] for image in read_scan_json(tmp_path)["images"]] == [
        "a/1.jpg",
        "b/1.jpg",
        "a_1.png",
        "2.jpg",
    ]
    assert len(list((tmp_path / "marked").iterdir())) == 4


@given(st.sets(st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map(lambda parts: Path(*parts))))
def test_different_paths_get_different_names(paths):
    assert len(set(assign_unique_names(paths).values())) == len(paths)


def test_annotated_image_never_replaces_its_source(tmp_path):
    source = tmp_path / "marked/1.jpg"
    source.parent.mkdir()
    source.write_text("original")
    write_scan(tmp_path, {source: make_image_segment()})
    write_scan(tmp_path, {source: make_image_segment()}, overwrite=True)
    assert source.read_text() == "original"
    with pytest.raises(MastheadError, match="is an input"):
        write_scan(tmp_path, {tmp_path / "marked/1-2.jpg": make_image_segment()}, overwrite=True)


def test_overwriting_removes_the_previous_annotated_images(tmp_path):
    write_scan(tmp_path, {Path("old.jpg"): make_image_segment()})
    write_scan(tmp_path, {Path("new.jpg"): make_image_segment()}, overwrite=True)
    assert [path.name for path in (tmp_path / "marked").iterdir()] == ["new.jpg"]


def test_image_that_failed_in_a_stage_is_listed_as_skipped(tmp_path):
    failed = make_image_segment()
    failed.gap.CopyFrom(make_gap(0, 0, "failed", detail="out of memory"))
    summary = write_scan(tmp_path, {Path("1.jpg"): failed})
    assert read_scan_json(tmp_path)["images"] == []
    assert [(item.file, item.reason) for item in summary.skipped] == [("1.jpg", "out of memory")]


def test_custom_person_class_is_counted_ranked_and_colored_as_people(tmp_path):
    images = {
        Path("1.jpg"): make_image_segment("boat"),
        Path("2.jpg"): make_image_segment("diver", score=0.4),
    }
    images[Path("3.jpg")] = make_image_segment("diver", score=0.2)
    summary = write_scan(tmp_path, images, person_labels=["diver"])
    assert (summary.people, summary.possible_people, list(summary.labels)) == (1, 1, ["diver", "boat"])
    page = (tmp_path / "report.html").read_text()
    assert "Person in the water" in page
    assert '--class:#ff9600">diver<' in page
    assert page.index("<h3>2.jpg") < page.index("<h3>3.jpg") < page.index("<h3>1.jpg")
