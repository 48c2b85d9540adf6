import importlib.util
import json

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from masthead.cli import train
from masthead.cli.main import app
from masthead.settings import load_settings
from masthead_shared.errors import MastheadError
from tests.support.clips import write_video


def invoke_cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def draw_disc(x, y, seed=0):
    rgb = np.random.default_rng(seed).normal((20, 80, 120), 4, (160, 192, 3)).clip(0).astype(np.uint8)
    return cv2.circle(rgb, (x, y), 14, (240, 20, 20), cv2.FILLED)


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    """A YOLO dataset of red discs, whose class name is a built-in alias of `boat`."""
    torch.set_num_threads(1)
    root = tmp_path_factory.mktemp("discs")
    for number, (x, y) in enumerate(np.random.default_rng(0).integers(40, 120, (6, 2)).tolist()):
        split = "train" if number < 4 else "val"
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / f"images/{split}/{number}.png"), draw_disc(x, y, number)[..., ::-1])
        (root / f"labels/{split}/{number}.txt").write_text(f"0 {x / 192} {y / 160} {29 / 192} {29 / 160}")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [kayak]")
    return root


def test_interrupted_training_resumes_and_its_class_raises_alerts(discs, tmp_path, monkeypatch):
    model = tmp_path / "model"
    command = ["train", "detector", discs, "--out", model, "--steps", 110]

    def raise_interrupt(_, step, steps, loss):
        if step == 101:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(train._ProgressPrinter, "__call__", raise_interrupt)
        stopped = invoke_cli(*command)
    assert stopped.exit_code == 130 and "--resume" in stopped.output
    with pytest.raises(MastheadError, match="already exists"):
        invoke_cli(*command)
    with pytest.raises(MastheadError, match="another split"):
        invoke_cli(*command, "--resume", "--flight", r"(\d)\.png")
    output = invoke_cli(*command, "--resume").output
    assert "Step 101 of 121" in output and "4 to train on, 2 held out as given" in output

    scores = {
        score["metric"]: score["value"] for score in json.loads((model / "card.json").read_text())["scores"]
    }
    assert scores["mAP50, kayak (2 boxes)"] > 0.9
    assert f"{scores['mAP50, kayak (2 boxes)']:.3f}" in output
    assert not list(model.glob("*.pt"))

    write_video(tmp_path / "clip.mp4", [draw_disc(60 + frame, 80) for frame in range(45)])
    run = ["run", tmp_path / "clip.mp4", "--out", tmp_path / "out", "--no-video", "--model", model]
    with pytest.raises(MastheadError, match="no class 'canoe'"):
        invoke_cli(*run, "--watch", "canoe")
    assert invoke_cli(*run, "--watch", "kayak").exit_code == 0
    assert "Watched class: kayak" in (tmp_path / "out/clip/events.jsonl").read_text()
    assert "raises an alert" in invoke_cli(*run, "--overwrite").output


def test_vae_trains_on_videos_and_images_and_is_used_by_scan(discs, tmp_path):
    write_video(tmp_path / "clip.mp4", [draw_disc(60, 80, seed) for seed in range(3)])
    invoke_cli(
        "train",
        "vae",
        tmp_path / "clip.mp4",
        discs / "images/train",
        "--out",
        tmp_path / "vae",
        "--steps",
        20,
    )
    assert json.loads((tmp_path / "vae/card.json").read_text())["data"] == ["clip.mp4", "train"]
    for name, flags in (("own", ["--vae", tmp_path / "vae"]), ("bundled", [])):
        assert invoke_cli("scan", discs / "images/val", "--out", tmp_path / name, *flags).exit_code == 0
    custom, bundled = (
        json.loads((tmp_path / name / "scan.json").read_text())["images"] for name in ("own", "bundled")
    )
    assert custom[0]["anomalies"] and custom != bundled


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--class", "ship"], "no training frame has a label 'ship'"),
        (["--resume"], "no checkpoint"),
        (["--start-from", "nowhere"], "complete model directory"),
    ],
)
def test_invalid_request_leaves_directory_empty(discs, tmp_path, flags, message):
    with pytest.raises(MastheadError, match=message):
        invoke_cli("train", "detector", discs, "--out", tmp_path, *flags)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["vae", "detector"])
def test_missing_torch_error_names_extra(discs, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MastheadError, match="`train` extra"):
        invoke_cli("train", kind, discs, "--out", tmp_path)


def test_paper_profile_assists_watched_classes_by_default():
    watched = {"fuser": {"watched_labels": ["windsurf"]}}
    assert load_settings("paper", overrides=watched).assist.assisted_labels == ("swimmer", "windsurf")
    assert load_settings("default", overrides=watched).assist.assisted_labels == ()
    overridden = load_settings("paper", overrides=watched | {"assist": {"assisted_labels": ["boat"]}})
    assert overridden.assist.assisted_labels == ("boat",)


def test_person_label_cannot_be_scenery():
    with pytest.raises(MastheadError, match="one role"):
        load_settings(overrides={"detector": {"scenery_labels": ["swimmer"]}})
