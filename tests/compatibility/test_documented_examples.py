"""The Python examples of the current and the released documentation run as written."""

import json
import shutil
from contextlib import suppress

import numpy as np
import pytest

from tests.support.samples import SAMPLES_V1, list_python_examples


class TrainingStartedError(Exception):
    """Ends the training example at its first progress report."""


@pytest.mark.parametrize("code", list_python_examples(needs_cluster=False))
def test_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES_V1 / "flight/flight.mp4", tmp_path)
    shutil.copytree(
        SAMPLES_V1 / "stills", tmp_path / "DCIM/100MEDIA", ignore=shutil.ignore_patterns("*.json")
    )
    annotations = shutil.copytree(SAMPLES_V1 / "stills", tmp_path / "my-flights") / "annotations.json"
    annotations.write_text(json.dumps(json.loads(annotations.read_text())).replace('"swimmer"', '"kayak"'))
    printed = []

    def record_output(*values):
        printed.append(values)
        if "train_detector" in code:
            raise TrainingStartedError

    latents = np.random.default_rng(0).normal(size=(2, 20, 4))
    variables = {"print": record_output, "latents": latents[0], "other_latents": latents[1]}
    with suppress(TrainingStartedError):
        exec(code, variables)
    assert bool(printed) == ("print" in code)
