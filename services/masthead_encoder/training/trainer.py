"""The VAE training loop, which needs no labels."""

from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from masthead_encoder.networks import LATENT_SIZE, NETWORKS
from masthead_encoder.training.checkpoint import CHECKPOINT_NAME, load_checkpoint, save_checkpoint
from masthead_encoder.training.objectives import OBJECTIVES
from masthead_encoder.training.sampling import sample_tiles
from masthead_encoder.training.settings import VaeTrainingSettings
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.tiles import TILE_SIDE_PX
from masthead_shared.models.directory import CARD_FILENAME, ModelCard
from masthead_shared.models.network import resolve_device
from masthead_shared.models.torch_network import save_model
from masthead_shared.v1.search_pb2 import Tiles

_STEPS_PER_CHECKPOINT = 100


def train_vae(
    tiled_frames: Iterable[tuple[FrameBuffer, Tiles]],
    output_directory: Path,
    settings: VaeTrainingSettings,
    *,
    resume: bool = False,
    on_progress: Callable[[int, float], None] = lambda completed_steps, loss: None,
) -> None:
    """Train a VAE and write it to `output_directory`.

    With `resume`, an interrupted run produces the same model as an uninterrupted one.
    """
    checkpoint_path = output_directory / CHECKPOINT_NAME
    if (output_directory / CARD_FILENAME).exists() or (checkpoint_path.exists() and not resume):
        raise MastheadError(
            f"{output_directory}: already holds a model or a checkpoint. Resume, or choose another directory."
        )
    if resume and not checkpoint_path.exists():
        raise MastheadError(f"{checkpoint_path}: no checkpoint to resume. Start without resuming.")
    device = resolve_device(settings.device)
    tiles = torch.from_numpy(sample_tiles(tiled_frames, settings)).to(device)
    output_directory.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(settings.seed)
    vae = NETWORKS[settings.architecture]().to(device)
    objective = OBJECTIVES[settings.architecture]
    optimizer = objective.create_optimizer(vae.parameters())
    completed_steps = load_checkpoint(checkpoint_path, vae, optimizer, settings) if resume else 0
    while completed_steps < settings.steps:
        torch.manual_seed(settings.seed * 1_000_003 + completed_steps)
        losses = []
        for step in range(completed_steps, min(completed_steps + _STEPS_PER_CHECKPOINT, settings.steps)):
            if settings.architecture == "compact":  # the paper uses a constant learning rate
                optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * (1 - step / settings.steps)
            optimizer.zero_grad()
            loss = objective.compute_loss(vae, tiles[torch.randint(len(tiles), (objective.batch_size,))])
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            losses.append(loss.detach())
        completed_steps += len(losses)
        save_checkpoint(checkpoint_path, vae, optimizer, settings, completed_steps)
        on_progress(completed_steps, float(torch.stack(losses).mean()))

    card = ModelCard(
        kind="vae",
        architecture={"name": settings.architecture, "latent_size": LATENT_SIZE, "steps": settings.steps},
        data=list(settings.data),
        licence=settings.licence,
    )
    save_model(
        output_directory,
        vae,
        card,
        torch.zeros(2, 3, TILE_SIDE_PX, TILE_SIDE_PX),
        {0: "tiles"},
        ["latents", "errors"],
    )
    checkpoint_path.unlink()
