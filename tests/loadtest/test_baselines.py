"""The baselines reproduce the reference values that the published ratios rest on."""

import subprocess
import sys

import numpy as np
import pytest

from masthead_evaluation.sequences import read_sequence
from masthead_loadtest.baselines.peer_trackers import find_best_peer
from masthead_loadtest.baselines.unreliable_detector import read_detections, simulate_detections
from tests.support.samples import SAMPLES_V1


def test_seed_zero_reproduces_the_detections_of_the_sequence(data):
    flight = read_sequence(data / "seadronessee/swimmers")
    expected = read_detections(flight)
    np.testing.assert_array_equal(simulate_detections(flight, 0), expected)
    assert not np.array_equal(simulate_detections(flight, 1), expected)


def test_best_peer_reaches_the_published_hota(data):
    flight = read_sequence(data / "measure-only/surfing06")
    assert find_best_peer(flight, read_detections(flight))[1] == pytest.approx(44.1, abs=0.1)


@pytest.mark.parametrize(
    "arguments",
    [
        ("fusion_paper", SAMPLES_V1 / "flight/flight.mp4", "--stride", "6", "--pass-count", "1"),
        ("tile_paper", SAMPLES_V1 / "stills/000001.jpg"),
    ],
    ids=["fusion", "tile"],
)
def test_paper_baseline_prints_one_measurement(arguments, tmp_path):
    module, *options = arguments
    command = [sys.executable, "-m", f"masthead_loadtest.baselines.{module}", *options]
    assert float(subprocess.check_output(command, cwd=tmp_path, text=True)) > 0
    assert list(tmp_path.iterdir()) == []
