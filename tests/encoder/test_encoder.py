import json
import shutil

import numpy as np
import pytest

from masthead_encoder.settings import EncoderSettings
from masthead_encoder.stage import BUNDLED_MODELS_DIRECTORY, Encoder
from masthead_encoder.training import VaeTrainingSettings, train_vae
from masthead_encoder.training.checkpoint import CHECKPOINT_NAME
from masthead_scorer.paper import get_latents
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.models.settings import RuntimeSettings
from masthead_tiler.settings import TilerSettings
from masthead_tiler.stage import Tiler
from tests.support.synthetic_water import add_glint, create_water_image, draw_ellipse, get_encoder


@pytest.fixture(scope="module")
def tiled_frame():
    rgb = create_water_image(960, 540)
    add_glint(rgb, 300)
    draw_ellipse(rgb, 300, 200, 22, 14)
    frame = FrameBuffer.from_rgb(rgb)
    return frame, Tiler(TilerSettings()).select_tiles(frame, np.random.default_rng(0))


def create_settings(**fields):
    return VaeTrainingSettings(**{"device": "cpu", "max_tiles": 50, "steps": 2, **fields})


@pytest.mark.parametrize("architecture", ["compact", "paper"])
def test_onnx_runtime_and_torch_agree(tiled_frame, architecture):
    onnx, torch = (get_encoder(architecture, engine).encode(*tiled_frame) for engine in ("onnx", "torch"))
    assert get_latents(onnx).shape == (len(tiled_frame[1].x), 16)
    assert get_latents(onnx) == pytest.approx(get_latents(torch), abs=1e-3)
    assert list(onnx.reconstruction_error) == pytest.approx(list(torch.reconstruction_error), abs=1e-4)


def test_object_has_much_higher_reconstruction_error_than_glint(tiled_frame):
    swimmer, *others = get_encoder().encode(*tiled_frame).reconstruction_error
    assert swimmer > 0.5
    assert np.quantile(others, 0.9) < 0.1


@pytest.mark.parametrize("architecture", ["compact", "paper"])
def test_encoder_loads_trained_model_directory(tiled_frame, tmp_path, architecture):
    train_vae([tiled_frame], tmp_path, create_settings(architecture=architecture))
    trained = Encoder(EncoderSettings(model=tmp_path), RuntimeSettings(device="cpu"))
    assert np.isfinite(get_latents(trained.encode(*tiled_frame))).all()
    assert trained.version != get_encoder(architecture).version
    with pytest.raises(MastheadError, match="holds a model"):
        train_vae([tiled_frame], tmp_path, create_settings())


def test_resumed_training_matches_uninterrupted_training(tiled_frame, tmp_path):
    def raise_interrupt(completed_steps, loss):
        raise KeyboardInterrupt

    losses = {}
    train_vae(
        [tiled_frame], tmp_path / "uninterrupted", create_settings(steps=120), on_progress=losses.__setitem__
    )
    assert losses[120] < losses[100]
    with pytest.raises(KeyboardInterrupt):
        train_vae(
            [tiled_frame], tmp_path / "resumed", create_settings(steps=120), on_progress=raise_interrupt
        )
    with pytest.raises(MastheadError, match="those settings"):
        train_vae([tiled_frame], tmp_path / "resumed", create_settings(steps=120, seed=1), resume=True)
    train_vae([tiled_frame], tmp_path / "resumed", create_settings(steps=120), resume=True)
    uninterrupted, resumed = (
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("uninterrupted", "resumed")
    )
    assert uninterrupted == resumed
    assert not (tmp_path / "resumed" / CHECKPOINT_NAME).exists()


def test_training_rejects_empty_input_and_missing_or_damaged_checkpoint(tiled_frame, tmp_path):
    with pytest.raises(MastheadError, match="no tiles"):
        train_vae([], tmp_path, create_settings())
    with pytest.raises(MastheadError, match="no checkpoint"):
        train_vae([tiled_frame], tmp_path, create_settings(), resume=True)
    (tmp_path / CHECKPOINT_NAME).write_text("truncated")
    with pytest.raises(MastheadError, match="damaged"):
        train_vae([tiled_frame], tmp_path, create_settings(), resume=True)


def test_unknown_architecture_is_rejected(tmp_path):
    shutil.copytree(BUNDLED_MODELS_DIRECTORY / "compact", tmp_path, dirs_exist_ok=True)
    card = json.loads((tmp_path / "card.json").read_text())
    (tmp_path / "card.json").write_text(json.dumps(card | {"architecture": {"name": "newer"}}))
    with pytest.raises(MastheadError, match=r"card\.json"):
        Encoder(EncoderSettings(model=tmp_path), RuntimeSettings())
