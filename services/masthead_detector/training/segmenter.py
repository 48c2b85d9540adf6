"""Trains the water, land and sky segmenter: a dilated context module on frozen MobileNetV4 features."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from numpy.random import Generator
from torch import nn
from torch.nn import functional

from masthead_detector.segmenter import CLASSES, INPUT_SIDE_PX
from masthead_detector.training import imagenet
from masthead_detector.training.batches import Batch, BatchLoader, collate_crops
from masthead_detector.training.crops import Location, create_sampler
from masthead_detector.training.dataset import MaskValue
from masthead_detector.training.optimizer import MuonOptimizer, enable_mixed_precision
from masthead_detector.training.photometric import sample_log_uniform
from masthead_detector.training.quantization import store_in_half_precision
from masthead_detector.training.schedule import Progress, Schedule, compute_rate_factor
from masthead_detector.training.settings import SegmenterSettings, TrainingSettings
from masthead_detector.yolo import Conv, Yolo, read_architecture
from masthead_shared.models.directory import ONNX_FILENAME, ModelCard, ModelDirectory
from masthead_shared.models.network import resolve_device
from masthead_shared.models.torch_network import save_onnx_model

_CROP_PX = 160
_STRIDE_8_LAYER_COUNT = 5
_FINE_CHANNELS, _COARSE_CHANNELS = 64, 96
_WEIGHT_DECAY = 0.03
_IGNORED = -100
_SURFACES = {
    MaskValue.WATER: "water",
    MaskValue.VESSEL: "water",
    MaskValue.LAND: "land",
    MaskValue.SKY: "sky",
}
"""A vessel counts as water, so that it is never inland."""


class SegmenterNetwork(nn.Module):
    """Maps uint8 RGB (batch, height, width, 3) to logits (batch, class, height / 8, width / 8)."""

    def __init__(self, imagenet_weights: Path | None) -> None:
        super().__init__()
        yolo = Yolo(read_architecture(TrainingSettings.model_fields["architecture"].default, len(CLASSES)))
        if imagenet_weights:
            imagenet.load_imagenet_weights(yolo, imagenet_weights)
        self.backbone = yolo.backbone.requires_grad_(False)
        wide = 3 * _COARSE_CHANNELS
        self.context = nn.ModuleList(
            nn.Sequential(
                Conv(_COARSE_CHANNELS, wide),
                Conv(wide, wide, 3, g=wide, d=dilation),
                Conv(wide, _COARSE_CHANNELS, act=False),
            )
            for dilation in (2, 4, 2)
        )
        self.global_context = nn.Conv2d(_COARSE_CHANNELS, _COARSE_CHANNELS, 1)
        self.decoder = nn.Sequential(
            Conv(_FINE_CHANNELS + _COARSE_CHANNELS, _FINE_CHANNELS),
            Conv(_FINE_CHANNELS, _FINE_CHANNELS, 3, g=_FINE_CHANNELS),
            Conv(_FINE_CHANNELS, _FINE_CHANNELS),
            nn.Conv2d(_FINE_CHANNELS, len(CLASSES), 1),
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        fine = self.backbone[:_STRIDE_8_LAYER_COUNT](pixels.permute(0, 3, 1, 2).float() * (1 / 255))
        coarse = self.backbone[_STRIDE_8_LAYER_COUNT:](fine)
        for block in self.context:
            coarse = coarse + block(coarse + self.global_context(coarse.mean(dim=(2, 3), keepdim=True)))
        upsampled = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
        logits: torch.Tensor = self.decoder(torch.cat([fine, upsampled], dim=1))
        return logits


def train_segmenter(
    settings: SegmenterSettings,
    output_directory: Path,
    *,
    device: str = "auto",
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> ModelDirectory:
    """Trains the segmenter, and writes its model directory."""
    device = resolve_device(device)
    output_directory.mkdir(parents=True, exist_ok=True)
    sampler = create_sampler(settings, output_directory)

    def sample_batch(_step: int, random: Generator, _false_positives: Sequence[Location]) -> Batch:
        sides_px = (INPUT_SIDE_PX * sample_log_uniform(random, 0.7, 2.2) for _ in range(settings.batch_size))
        return collate_crops(
            [sampler.sample_overview_crop(_CROP_PX, side_px, random) for side_px in sides_px]
        )

    batches = BatchLoader(sample_batch, settings).iterate_batches()
    torch.manual_seed(settings.seed)
    network = SegmenterNetwork(settings.imagenet_weights).to(device)
    optimizer = MuonOptimizer(network, network.backbone, 1.0, _WEIGHT_DECAY)
    labels = [CLASSES.index(_SURFACES[value]) if value in _SURFACES else _IGNORED for value in MaskValue]
    label_table = torch.tensor(labels, device=device)
    schedule = Schedule(settings.steps, settings.time_limit_s)
    while schedule.fraction < 1:
        batch = next(batches)
        schedule.advance_step()
        with enable_mixed_precision(device):
            logits = network(batch.pixels.to(device))
        targets = label_table[batch.masks[:, 2::4, 2::4].to(device).long()]
        upsampled = functional.interpolate(logits.float(), scale_factor=2, mode="bilinear")
        loss = functional.cross_entropy(upsampled, targets, ignore_index=_IGNORED, label_smoothing=0.02)
        optimizer.minimize_loss(loss, settings.learning_rate * compute_rate_factor(schedule.fraction))
        on_progress(Progress(schedule.step, schedule.steps, loss.item()))

    card = ModelCard(
        kind="segmenter",
        classes=list(CLASSES),
        architecture={"backbone": imagenet.HUB_NAME},
        data=[imagenet.CREDIT, *settings.credits],
        licence="AGPL-3.0-only",
    )
    example = torch.zeros((1, 64, 96, 3), dtype=torch.uint8)
    save_onnx_model(
        output_directory, network, card, example, {0: "batch", 1: "height", 2: "width"}, ["logits"]
    )
    store_in_half_precision(output_directory / ONNX_FILENAME)
    return ModelDirectory(output_directory, "segmenter")
