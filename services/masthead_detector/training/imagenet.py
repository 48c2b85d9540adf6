"""Initializes the bundled architecture's backbone from timm's MobileNetV4 weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from masthead_detector.yolo import Conv, Yolo

HUB_NAME = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
CREDIT = f"Initial weights of the backbone: {HUB_NAME} (Ross Wightman; Apache-2.0), trained on ImageNet-1k"

_LAYERS = [
    ("conv_stem", "bn1"),
    *((f"blocks.{block}.conv", f"blocks.{block}.bn1") for block in ("0.0", "0.1", "1.0", "1.1")),
    *(
        (f"blocks.2.{block}.{part}.conv", f"blocks.2.{block}.{part}.bn")
        for block in range(5)
        for part in ("dw_start", "pw_exp", "dw_mid", "pw_proj")[block > 0 :]
    ),
]
"""timm's names for each convolution and its normalization, in the backbone's order."""
_CHANNEL_DEVIATIONS = (0.229, 0.224, 0.225)


@torch.no_grad()
def load_imagenet_weights(model: Yolo, file: Path) -> None:
    weights = load_file(file)
    weights["conv_stem.weight"] /= torch.tensor(_CHANNEL_DEVIATIONS)[:, None, None]
    layers = [layer for layer in model.backbone.modules() if isinstance(layer, Conv)]
    for layer, (convolution, normalization) in zip(layers, _LAYERS, strict=True):
        kernel = weights[f"{convolution}.weight"]
        # Batch normalization cancels a kernel's scale. Equal scales make the learning rate act equally.
        layer.conv.weight.copy_(kernel / kernel.flatten(1).norm(dim=1).median())
        layer.bn.weight.copy_(weights[f"{normalization}.weight"])
        layer.bn.bias.copy_(weights[f"{normalization}.bias"])
