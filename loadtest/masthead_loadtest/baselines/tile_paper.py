"""Times the tile paper's pipeline (Sime and Loveland, 2025). Prints CPU seconds per image.

Every 16 px tile at stride 8 passes through the VAE's encoder in eager torch, and scikit-learn's isolation
forest is fitted to the latents and scores them. Random weights cost the same as trained ones.
"""

import time
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from sklearn.ensemble import IsolationForest

from masthead_encoder.networks import PaperVae
from masthead_shared.arrays import Array

_TILE_PX, _STRIDE_PX = 16, 8
_BATCH_SIZE = 256


@torch.inference_mode()
def score_tiles(vae: PaperVae, path: Path) -> Array:
    rgb = torch.from_numpy(np.array(Image.open(path).convert("RGB")))
    tiles = rgb.unfold(0, _TILE_PX, _STRIDE_PX).unfold(1, _TILE_PX, _STRIDE_PX).flatten(0, 1)
    latents = np.concatenate(
        [vae.mean(vae.encoder(batch / 255)) for batch in torch.split(tiles, _BATCH_SIZE)]
    )
    return np.asarray(-IsolationForest(random_state=0).fit(latents).score_samples(latents))


def measure_cpu_time(images: list[Path]) -> None:
    torch.manual_seed(0)
    vae, start_s = PaperVae().eval(), time.process_time()
    for path in images:
        score_tiles(vae, path)
    print((time.process_time() - start_s) / len(images))


if __name__ == "__main__":
    typer.run(measure_cpu_time)
