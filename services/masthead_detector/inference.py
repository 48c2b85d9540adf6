"""Loads a detector's network and runs it on batches of images."""

from collections import defaultdict
from collections.abc import Callable
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from masthead_detector.exported_network import ExportedNetwork, ExportFormat
from masthead_shared.arrays import Array, Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import ModelCard, ModelDirectory
from masthead_shared.models.network import Network, OnnxNetwork, load_network
from masthead_shared.models.settings import RuntimeSettings

if TYPE_CHECKING:
    from torch import nn

_CPU_BATCH_PX = 40_000  # fits in one core's cache
_GPU_BATCH_PX = 16_000_000


def load_detector_network(model: ModelDirectory, runtime: RuntimeSettings) -> Network:
    architecture = model.card.architecture
    if "yolo" in architecture:
        return load_network(model, runtime, _build_module)
    if runtime.device == "cuda":
        raise MastheadError(
            f"detector.model: the card in {model.path} has no torch architecture. Use --device cpu."
        )
    network = OnnxNetwork(model, runtime.threads)
    if "export" in architecture:
        return ExportedNetwork(network, ExportFormat(**architecture["export"]), len(model.card.classes))
    return network


def run_inference(infer_batch: Callable[[Array], Array], images: list[Pixels], on_gpu: bool) -> list[Array]:
    """Batches images of equal size, and returns one output per image in the order of `images`."""
    indices_by_size = defaultdict(list)
    for index, image in enumerate(images):
        indices_by_size[image.shape[:2]].append(index)
    batch_px = _GPU_BATCH_PX if on_gpu else _CPU_BATCH_PX
    outputs: dict[int, Array] = {}
    for (height, width), indices in indices_by_size.items():
        for batch in batched(indices, max(1, batch_px // (height * width)), strict=False):
            outputs.update(zip(batch, infer_batch(np.stack([images[index] for index in batch])), strict=True))
    return [outputs[index] for index in range(len(images))]


def _build_module(card: ModelCard) -> nn.Module:
    from masthead_detector.yolo import Yolo

    return Yolo(card.architecture["yolo"])
