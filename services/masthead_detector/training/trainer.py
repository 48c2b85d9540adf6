"""The detector's training loop, with checkpoints. Its result is a model directory."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file

from masthead_detector.training.batches import Batch, BatchLoader, collate_crops
from masthead_detector.training.crops import Location, create_sampler
from masthead_detector.training.imagenet import load_imagenet_weights
from masthead_detector.training.loss import CropLoss
from masthead_detector.training.optimizer import MuonOptimizer, enable_mixed_precision
from masthead_detector.training.quantization import quantize_detector, round_kernels
from masthead_detector.training.schedule import MIN_RATE_FACTOR, Progress, Schedule, compute_rate_factor
from masthead_detector.training.settings import TrainingSettings
from masthead_detector.yolo import Yolo, read_architecture, save_detector
from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import (
    CARD_FILENAME,
    ONNX_FILENAME,
    WEIGHTS_FILENAME,
    ModelCard,
    ModelDirectory,
)
from masthead_shared.models.network import resolve_device

CHECKPOINT = "checkpoint.pt"
_CHECKPOINT_FORMAT = 2
_MOSAIC_PX, _MIN_MOSAIC_STRIDE_PX = 256, 32
_ROUNDING_STEP_FRACTION = 0.1
"""Extra steps for a network that is quantized, as a fraction of `TrainingSettings.steps`."""
_ROUNDING_RATE_FACTOR = 0.15
_ALL_ROUNDED_FRACTION = 0.75
_CALIBRATION_BATCH_COUNT, _CALIBRATION_BATCH_SIZE = 8, 32


def train_detector(
    settings: TrainingSettings,
    out: Path,
    *,
    device: str = "auto",
    resume: bool = False,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> ModelDirectory:
    """Trains a detector, and writes its model directory to `out` with a checkpoint beside it.

    With `resume`, a run with the same settings continues from that checkpoint.
    """
    checkpoint = out / CHECKPOINT
    if not (resume and checkpoint.exists()) and (checkpoint.exists() or (out / CARD_FILENAME).exists()):
        raise MastheadError(
            f"{out}: already holds a model or checkpoint. Resume, or choose another directory."
        )
    out.mkdir(parents=True, exist_ok=True)
    run = _DetectorRun(settings, resolve_device(device), out)
    if checkpoint.exists():
        run.load_checkpoint(checkpoint)
    schedule = run.schedule
    batches = run.loader.iterate_batches(schedule.step)
    while schedule.fraction < 1:
        loss = run.train_batch(next(batches))
        if schedule.step % settings.checkpoint_steps == 0 or schedule.fraction == 1:
            run.save_checkpoint(checkpoint)
        on_progress(Progress(schedule.step, schedule.steps, loss))

    card = ModelCard(
        kind="detector",
        classes=list(settings.classes),
        architecture={"yolo": run.architecture},
        data=settings.credits,
        licence="AGPL-3.0-only",
    )
    save_detector(out, run.model, card)
    if run.architecture.get("int8"):
        quantize_detector(out / ONNX_FILENAME, run.sample_calibration_batches())
    return ModelDirectory(out, "detector")


class _DetectorRun:
    def __init__(self, settings: TrainingSettings, device: str, scratch_directory: Path) -> None:
        self.architecture = read_architecture(settings.architecture, len(settings.classes))
        rounding_steps = (
            math.ceil(_ROUNDING_STEP_FRACTION * settings.steps) if self.architecture.get("int8") else 0
        )
        self.schedule = Schedule(settings.steps + rounding_steps, settings.time_limit_s)
        self.loader = BatchLoader(self._sample_batch, settings)
        self._settings = settings
        self._device = device
        self._sampler = create_sampler(settings, scratch_directory)
        torch.manual_seed(settings.seed)
        self.model = Yolo(self.architecture)
        self._uses_mosaics = bool(self.model.detection.stride.max() >= _MIN_MOSAIC_STRIDE_PX)
        if settings.imagenet_weights:
            load_imagenet_weights(self.model, settings.imagenet_weights)
        if settings.start_from:
            _load_initial_weights(self.model, ModelDirectory(settings.start_from, "detector"))
        self.model.backbone[: settings.frozen_layer_count].requires_grad_(False)
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in self.model.modules() if device == "cpu" else ():
            if isinstance(layer, torch.nn.Conv2d) and layer.groups > 1 and layer.kernel_size[0] > 3:
                _force_float32(layer)
        self._loss = CropLoss(self.model)
        self._optimizer = MuonOptimizer(
            self.model, self.model.backbone, settings.backbone_rate_factor, settings.weight_decay
        )

    def train_batch(self, batch: Batch) -> float:
        self.schedule.advance_step()
        fraction = self.schedule.fraction * self.schedule.steps / self._settings.steps
        rate_factor = compute_rate_factor(fraction)
        if self.schedule.steps > self._settings.steps and fraction > 1:
            rounding_fraction = (fraction - 1) / (self.schedule.steps / self._settings.steps - 1)
            round_kernels(self.model, rounding_fraction / _ALL_ROUNDED_FRACTION)
            rate_factor = max(_ROUNDING_RATE_FACTOR * (1 - rounding_fraction), MIN_RATE_FACTOR)
        with enable_mixed_precision(self._device):
            raw = self.model(batch.pixels.to(self._device))
        loss, false_positives = self._loss(raw, batch)
        self.loader.record_false_positives(batch, false_positives)
        self._optimizer.minimize_loss(loss, self._settings.learning_rate * rate_factor)
        return loss.item()

    def sample_calibration_batches(self) -> Iterator[Pixels]:
        random, size = np.random.default_rng(self._settings.seed), min(self._settings.crop_sizes_px)
        for _ in range(_CALIBRATION_BATCH_COUNT):
            yield np.stack(
                [self._sampler.sample_crop(size, random).pixels for _ in range(_CALIBRATION_BATCH_SIZE)]
            )

    def save_checkpoint(self, path: Path) -> None:
        partial_path = path.with_suffix(".part")
        state = {
            "format_version": _CHECKPOINT_FORMAT,
            "settings": self._settings.model_dump_json(),
            "step": self.schedule.step,
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "false_positives": [tuple(location) for location in self.loader.false_positives],
        }
        torch.save(state, partial_path)
        partial_path.replace(path)

    def load_checkpoint(self, path: Path) -> None:
        try:
            state = torch.load(path, map_location=self._device, weights_only=True)
        except (EOFError, OSError, RuntimeError, UnpicklingError) as error:
            raise MastheadError(f"{path}: damaged. Start again in another directory.") from error
        if (state["format_version"], state["settings"]) != (
            _CHECKPOINT_FORMAT,
            self._settings.model_dump_json(),
        ):
            raise MastheadError(f"{path}: made with other settings. Use those, or choose another directory.")
        self.schedule.step = state["step"]
        self.model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        self.loader.false_positives.extend(Location(*values) for values in state["false_positives"])

    def _sample_batch(self, step: int, random: Generator, false_positives: Sequence[Location]) -> Batch:
        size = self._settings.crop_sizes_px[step % len(self._settings.crop_sizes_px)]
        side_count = max(1, round(_MOSAIC_PX / size)) if self._uses_mosaics else 1
        count = max(2, self._settings.batch_px // (size * side_count) ** 2) * side_count**2
        return collate_crops(
            [self._sampler.sample_crop(size, random, false_positives) for _ in range(count)], side_count
        )


def _force_float32(layer: torch.nn.Module) -> None:
    """oneDNN takes ten times as long for the gradients of a wide depthwise kernel in bfloat16."""
    convolve = torch.autocast("cpu", enabled=False)(layer.forward)
    layer.forward = lambda features: convolve(features.float()).to(features.dtype)


def _load_initial_weights(model: Yolo, source: ModelDirectory) -> None:
    """Layers whose shape depends on the number of classes keep random weights if that number differs."""
    own = model.state_dict()
    given = load_file(source.path / WEIGHTS_FILENAME) if "yolo" in source.card.architecture else {}
    if own.keys() != given.keys():
        raise MastheadError(f"start_from: {source.path} has another architecture. Use the same one.")
    model.load_state_dict(
        {name: given[name] if given[name].shape == own[name].shape else own[name] for name in own}
    )
