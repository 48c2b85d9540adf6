"""The torch module of a detector. Only training, model import and the torch runtime import this."""

import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import ModelCard
from masthead_shared.models.torch_network import save_model

# Ultralytics reads these at import. Without them it accesses the network and installs packages.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", ULTRALYTICS_SAFE_LOAD="1", YOLO_VERBOSE="0")
with tempfile.TemporaryDirectory() as _config_directory:
    os.environ["YOLO_CONFIG_DIR"] = _config_directory
    from ultralytics.nn import tasks
    from ultralytics.nn.modules import Conv
    from ultralytics.nn.tasks import DetectionModel, load_checkpoint, yaml_model_load
    from ultralytics.optim.muon import muon_update
    from ultralytics.utils.loss import v8DetectionLoss

__all__ = [
    "Conv",
    "Yolo",
    "load_checkpoint",
    "muon_update",
    "read_architecture",
    "save_detector",
    "v8DetectionLoss",
]


class InvertedBottleneck(nn.Module):
    """MobileNet's block, which ultralytics lacks."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = 2 * channels
        self.branch = nn.Sequential(
            Conv(channels, hidden_channels),
            Conv(hidden_channels, hidden_channels, 3, g=hidden_channels),
            Conv(hidden_channels, channels, act=False),
        )

    def forward(self, features: torch.Tensor) -> Any:
        return features + self.branch(features)


tasks.InvertedBottleneck = InvertedBottleneck  # ultralytics resolves module names in this namespace


class Yolo(nn.Module):
    """Takes uint8 RGB as (batch, height, width, 3).

    Returns (batch, 4 + classes, anchors): center x, center y, width, height, then a score for each class.
    In training mode it returns the raw predictions that ultralytics' loss takes.
    """

    def __init__(self, network: dict[str, Any] | DetectionModel) -> None:
        """`network` is an architecture to build, or an existing model."""
        super().__init__()
        self.detection = DetectionModel(network, verbose=False) if isinstance(network, dict) else network
        head = self.detection.model[-1]
        head.export = head.dynamic = True
        head.dfl.register_forward_hook(_cast_to_float32)

    @property
    def backbone(self) -> nn.Sequential:
        layers: nn.Sequential = self.detection.model[: len(self.detection.yaml["backbone"])]
        return layers

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.detection(pixels.permute(0, 3, 1, 2).float() * (1 / 255))


def _cast_to_float32(_module: nn.Module, _inputs: object, distances: torch.Tensor) -> torch.Tensor:
    """Boxes are decoded from these. float16 would round coordinates above 1,024 to whole pixels."""
    return distances.float()


def save_detector(directory: Path, model: nn.Module, card: ModelCard, stride_px: int = 32) -> None:
    example = torch.zeros((2, 2 * stride_px, 3 * stride_px, 3), dtype=torch.uint8)
    save_model(directory, model, card, example, {0: "batch", 1: "height", 2: "width"}, ["boxes"])


def read_architecture(name: str, class_count: int) -> dict[str, Any]:
    """`name` is a file in this package, one of ultralytics' own such as `yolo12n.yaml`, or a path."""
    bundled = Path(__file__).parent / name
    try:
        architecture = yaml_model_load(bundled if bundled.is_file() else name)
    except FileNotFoundError as error:
        raise MastheadError(
            f"architecture: {name} was not found. Specify a file such as yolo12n.yaml."
        ) from error
    del architecture["yaml_file"]
    # The stage merges boxes across crops itself, so an NMS-free head has no benefit.
    return {**architecture, "nc": class_count, "end2end": False}
