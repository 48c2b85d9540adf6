"""The loss, optimizer and batch size of each VAE."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Adamax, AdamW, Optimizer

from masthead_encoder.networks import CompactVae, PaperVae
from masthead_encoder.training.augmentation import add_synthetic_foam, add_synthetic_objects, flip_and_jitter

_COMPACT_KL_WEIGHT = 0.01
_PAPER_NOISE_SCALE = 0.05


class Objective(NamedTuple):
    compute_loss: Callable[..., Tensor]
    create_optimizer: Callable[..., Optimizer]
    batch_size: int


def _compute_compact_loss(vae: CompactVae, tiles: Tensor) -> Tensor:
    augmented, coverage = add_synthetic_objects(add_synthetic_foam(flip_and_jitter(tiles)))
    mean, log_variance = vae.encode_distribution(augmented)
    logits = vae.decoder(_sample_latents(mean, log_variance, 1.0))
    target = functional.avg_pool2d(coverage, 2).flatten(1)
    losses = functional.binary_cross_entropy_with_logits(logits, target, reduction="none").sum(1)
    # Unlabeled data contains real objects, so each batch ignores the background tile with the highest loss.
    is_background = target.amax(1) == 0
    losses = losses.index_fill(0, (losses * is_background).argmax(keepdim=True), 0)
    return (losses + _COMPACT_KL_WEIGHT * _compute_kl_divergence(mean, log_variance)).mean()


def _compute_paper_loss(vae: PaperVae, tiles: Tensor) -> Tensor:
    """Sime and Loveland, equations 5 to 8."""
    tiles = tiles / 255
    features = vae.encoder(tiles)
    mean, log_variance = vae.mean(features), vae.log_variance(features)
    logits = vae.decoder(_sample_latents(mean, log_variance, _PAPER_NOISE_SCALE))
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, tiles, reduction="none")
    return (cross_entropy.sum((1, 2, 3)) + _compute_kl_divergence(mean, log_variance)).mean()


def _sample_latents(mean: Tensor, log_variance: Tensor, noise_scale: float) -> Tensor:
    return mean + noise_scale * torch.randn_like(mean) * (log_variance / 2).exp()


def _compute_kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    return -0.5 * (1 + log_variance - mean.square() - log_variance.exp()).sum(1)


OBJECTIVES = {
    "compact": Objective(_compute_compact_loss, partial(AdamW, lr=3e-3, weight_decay=0.05), batch_size=128),
    "paper": Objective(_compute_paper_loss, Adamax, batch_size=64),
}
