import json
import signal
import subprocess
import sys

import pytest

from masthead_shared.service_names import STAGES

pytestmark = pytest.mark.slow


def test_ramp_is_reported_and_a_stopped_test_leaves_no_stream(deploy, tmp_path):
    deployment = deploy()
    (services,) = deployment.start_services(["ingest", *STAGES])
    command = [sys.executable, "-m", "masthead", "loadtest", "--cluster", services.address, "--overwrite"]
    command += ["--size", "320x192", "--fps", "10", "--out", tmp_path, "--streams", "3"]
    metrics = f"http://127.0.0.1:{services.metrics_port}/metrics"
    ramp = [
        "--shape",
        "ramp",
        "--steps",
        "2",
        "--settle",
        "1",
        "--duration",
        "3",
        "--p95-ms",
        "1",
        "--metrics",
        metrics,
    ]

    result = subprocess.run([*command, *ramp], capture_output=True, text=True, check=False)
    assert result.returncode == 4, result.stderr
    assert "The objective was missed" in result.stdout
    results = json.loads((tmp_path / "loadtest.json").read_text())
    assert (results["format_version"], results["simulated"]) == (1, True)
    assert [step["streams"] for step in results["steps"]] == [1, 3]
    frames = results["frames"]
    assert frames["delivered"] == frames["analysed"] + frames["shed"] + frames["lost"] > 130
    assert max(sample["memory_megabytes"] for sample in results["moments"]) > 100
    assert max(sample["frame_store_megabytes"] for sample in results["moments"]) > 0
    assert any(step["accuracy"] and step["accuracy"]["objects_found"] for step in results["steps"])
    deployment.wait_until(lambda: not deployment.registry.list_streams(), timeout_s=60)

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        deployment.wait_until(lambda: len(deployment.registry.list_streams()) == 3)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=90)[0]
    assert process.returncode == 130
    assert all(record.removed for record in deployment.registry.list_streams())
    assert json.loads((tmp_path / "loadtest.json").read_text())["partial"]
