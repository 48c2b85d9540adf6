"""Installs the distribution into a fresh environment, with dependencies from the package index."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from tests.support.clips import write_video
from tests.support.flights import get_short_flight

ROOT = Path(__file__).parents[3]
UV = shutil.which("uv", path=Path(sys.executable).parent) or "uv"
OFFLINE_PREFIX = ["unshare", "--map-root-user", "--net"]


def run_checked(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def build_wheel(directory):
    """The wheel is built from the source distribution, so this tests both."""
    run_checked(UV, "build", "--out-dir", directory / "dist", ROOT, cwd=directory)
    return next(directory.glob("dist/*.whl"))


def get_git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("the source is not a git checkout")
    return f"masthead @ git+{ROOT.as_uri()}"


def get_offline_prefix():
    if (
        shutil.which(OFFLINE_PREFIX[0])
        and subprocess.run([*OFFLINE_PREFIX, "true"], capture_output=True).returncode == 0
    ):
        return OFFLINE_PREFIX
    warnings.warn("unshare is not permitted here, so the network was left on", stacklevel=1)
    return []


@pytest.mark.slow
@pytest.mark.parametrize("distribution", [build_wheel, get_git_url])
def test_fresh_install_runs_a_video_without_torch_or_network(tmp_path, distribution):
    python = tmp_path / "venv/bin/python"
    run_checked(UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    constraints = ["--constraint", ROOT / "constraints.txt"]
    run_checked(UV, "pip", "install", "--python", python, *constraints, distribution(tmp_path), cwd=tmp_path)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))

    write_video(tmp_path / "flight.mp4", get_short_flight()[1])
    run_checked(
        *get_offline_prefix(), python.with_name("masthead"), "run", "flight.mp4", "--out", "out", cwd=tmp_path
    )
    summary = json.loads((tmp_path / "out/flight/summary.json").read_text())
    assert (summary["frames"], summary["video"]) == (90, "annotated.mp4")
    assert summary["tracks"] >= 2
    shutil.rmtree(tmp_path / "venv")
