"""Outputs on seeded inputs equal the recorded ones.

x264 and INT8 kernels round differently on other CPUs, so the comparison has tolerances. GOLDEN_EXACT=1 also
compares a digest of every value, which checks a refactoring on the CPU that recorded the snapshots.
"""

import os

import numpy as np
import pytest

from tests.golden.snapshots import CLIP_OPTIONS, read_expected, snapshot_run, snapshot_scan

BOX_TOLERANCE = 0.2  # fraction of the box's longer side
MIN_BOX_TOLERANCE_PX = 3
MIN_MATCHING_FRAME_FRACTION = 0.8
POSITION_TOLERANCE_DEG = 1e-5  # about 1 m
SCORE_TOLERANCE = 0.12
MIN_COMPARED_SCORE = 0.5
COMPARED_ANOMALY_COUNT = 3
IS_EXACT = os.environ.get("GOLDEN_EXACT") == "1"


def is_same_box(actual, expected):
    tolerance_px = max(MIN_BOX_TOLERANCE_PX, BOX_TOLERANCE * max(expected[2:]))
    return np.allclose(actual, expected, rtol=0, atol=tolerance_px)


def compute_matching_fraction(actual, expected):
    frames = actual["boxes"].keys() & expected["boxes"].keys()
    match_count = sum(is_same_box(actual["boxes"][frame], expected["boxes"][frame]) for frame in frames)
    return match_count / len(actual["boxes"] | expected["boxes"])


def list_unmatched_detections(detections, references):
    return [
        detection
        for detection in detections
        if detection["score"] >= MIN_COMPARED_SCORE
        and not any(
            reference["label"] == detection["label"]
            and is_same_box(detection["box"], reference["box"])
            and abs(reference["score"] - detection["score"]) <= SCORE_TOLERANCE
            for reference in references
        )
    ]


@pytest.mark.parametrize("name", CLIP_OPTIONS)
def test_run_matches_golden_output(name, tmp_path):
    actual, expected = snapshot_run(name, tmp_path), read_expected(name)
    assert actual["frame_count"] == expected["frame_count"]
    assert len(actual["tracks"]) == len(expected["tracks"])
    for expected_track in expected["tracks"]:
        track = max(actual["tracks"], key=lambda track: compute_matching_fraction(track, expected_track))
        assert compute_matching_fraction(track, expected_track) >= MIN_MATCHING_FRAME_FRACTION
        assert (track["label"], track["ending"]) == (expected_track["label"], expected_track["ending"])
        assert track["alerts"] == expected_track["alerts"]
        assert track["position"] == pytest.approx(expected_track["position"], abs=POSITION_TOLERANCE_DEG)
    assert not IS_EXACT or actual == expected


def test_scan_matches_golden_output(tmp_path):
    actual, expected = snapshot_scan(tmp_path), read_expected("scan")
    for image, expected_image in zip(actual["images"], expected["images"], strict=True):
        assert image["file"] == expected_image["file"]
        assert list_unmatched_detections(expected_image["detections"], image["detections"]) == []
        assert list_unmatched_detections(image["detections"], expected_image["detections"]) == []
        for anomaly in expected_image["anomalies"][:COMPARED_ANOMALY_COUNT]:
            assert any(is_same_box(other["box"], anomaly["box"]) for other in image["anomalies"])
    assert not IS_EXACT or actual == expected
