"""Files that a released version wrote open with the same content."""

import json
import shutil

import pytest

import masthead
from tests.golden.snapshots import run_masthead
from tests.golden.test_golden_outputs import is_same_box, list_unmatched_detections
from tests.support.gateway_harness import GatewayHarness
from tests.support.samples import SAMPLES_V1


def read_json(name):
    return json.loads((SAMPLES_V1 / name).read_text())


def assert_contains(actual, expected, path="$"):
    """Later versions may add keys, but must keep every stored value."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    else:
        assert actual == pytest.approx(expected), path


@pytest.mark.parametrize(
    ("arguments", "expected_name"),
    [
        (("tracks", SAMPLES_V1 / "flight", SAMPLES_V1 / "run/flight"), "run-evaluation.json"),
        (("scan", SAMPLES_V1 / "stills/annotations.json", SAMPLES_V1 / "scan"), "scan-evaluation.json"),
    ],
    ids=["run", "scan"],
)
def test_stored_output_evaluates_to_the_released_scores(arguments, expected_name):
    actual, expected = json.loads(run_masthead("evaluate", *arguments, "--json")), read_json(expected_name)
    assert_contains(actual["variants"], expected["variants"])
    assert actual["versions"] == expected["versions"]


def test_overwrite_replaces_stored_output_and_keeps_user_files(tmp_path):
    shutil.copytree(SAMPLES_V1 / "run", tmp_path, dirs_exist_ok=True)
    (tmp_path / "flight/notes.txt").write_text("user data")
    run_masthead("run", SAMPLES_V1 / "flight/flight.mp4", "--out", tmp_path, "--no-video", "--overwrite")
    summary = json.loads((tmp_path / "flight/summary.json").read_text())
    assert summary["run_id"] != read_json("run/flight/summary.json")["run_id"]
    assert (tmp_path / "flight/notes.txt").read_text() == "user data"


@pytest.mark.parametrize("cpu_engine", ["onnx", "torch"])
def test_stored_models_give_the_released_results(cpu_engine):
    settings = {
        "detector": {"model": SAMPLES_V1 / "detector"},
        "encoder": {"model": SAMPLES_V1 / "vae"},
        "runtime": {"device": "cpu", "cpu_engine": cpu_engine},
    }
    results = masthead.scan(sorted(SAMPLES_V1.glob("stills/*.jpg")), settings=settings)
    for result, expected in zip(results, read_json("models-scan.json")["images"], strict=True):
        detections = [{"box": d.box, "label": d.label, "score": d.score} for d in result.detections]
        assert list_unmatched_detections(expected["detections"], detections) == []
        assert is_same_box(result.anomalies[0].box, expected["anomalies"][0]["box"])


def test_stored_journal_restores_alerts_verdicts_and_positions(tmp_path):
    shutil.copytree(SAMPLES_V1 / "console", tmp_path, dirs_exist_ok=True)
    gateway = GatewayHarness(tmp_path, gateway={"keep_h": 1e6})  # the sample has a fixed date
    try:
        actual = gateway.get_snapshot()
    finally:
        gateway.stop()
    expected = read_json("console-snapshot.json")
    assert {alert["decision"] for alert in expected["alerts"]} == {"confirmed", "dismissed"}
    for kind in "alerts", "tracks":
        assert_contains(*({item["id"]: item for item in snapshot[kind]} for snapshot in (actual, expected)))
