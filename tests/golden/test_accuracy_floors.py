"""Accuracy on the real data sets stays within a point or two of the published figures."""

import pytest

from masthead.evaluation.scans import evaluate_search
from masthead_loadtest.accuracy.datasets import (
    DEFAULTS,
    get_hota_percent,
    read_images,
    read_named_sequence,
    score_flight,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def data_directory(data, monkeypatch):
    monkeypatch.setenv("MASTHEAD_DATA", str(data))


@pytest.mark.parametrize(
    ("name", "min_hota"), [("swimmers", 74.8), ("wakeboard10", 75.9), ("surfing06", 73.7)]
)
def test_hota_from_unreliable_detections_reaches_its_floor(name, min_hota):
    flight = read_named_sequence(name)
    detections = flight.truth_file.parents[1] / "det/det.txt"
    assert get_hota_percent(score_flight(flight, DEFAULTS, detections)) >= min_hota


@pytest.mark.parametrize(("name", "min_hota"), [("swimmers", 70.0), ("wakeboard10", 50.6)])
def test_hota_from_pixels_reaches_its_floor(name, min_hota):
    assert get_hota_percent(score_flight(read_named_sequence(name))) >= min_hota


@pytest.mark.parametrize(
    ("name", "stride", "min_ap50"),
    [
        ("seadronessee/swimmers", 5, {"swimmer": 0.92}),
        ("seadronessee/low", 1, {"swimmer": 0.71, "boat": 0.90}),
        ("measure-only/afo", 1, {"swimmer": 0.10, "boat": 0.11}),
    ],
)
def test_average_precision_reaches_its_floor(name, stride, min_ap50):
    images = read_images(name)[::stride]
    scores = evaluate_search(images[0].path.parent, images, DEFAULTS).variants[0].detections.classes
    actual = {label: scores[label].ap50 for label in min_ap50}
    assert all(actual[label] >= floor for label, floor in min_ap50.items()), actual
