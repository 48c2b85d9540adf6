"""Reduces the precision of ONNX files: INT8 for speed on a CPU, or half precision for size."""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import safetensors.torch
import torch
from onnxruntime import quantization

from masthead_detector.yolo import Conv, Yolo, save_detector
from masthead_shared.arrays import Pixels
from masthead_shared.models.directory import ONNX_FILENAME, WEIGHTS_FILENAME, ModelDirectory
from masthead_shared.models.torch_network import load_weights

_LEVELS = 64
"""On each side of zero. With all 8 bits, sums overflow on processors without VNNI."""
_MIN_HALVED_SIZE = 256
"""Smaller tensors hold scales and shapes, and would save nothing."""
_LAYER = re.compile(r"/detection/model\.(\d+)/")
_HIDDEN_IN_HEAD = re.compile(r"/cv\d\.\d\.[01]/")


class _CalibrationReader:
    def __init__(self, batches: Iterable[Pixels]) -> None:
        self._feeds = ({"pixels": batch} for batch in batches)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)


@torch.no_grad()
def round_kernels(model: Yolo, fraction: float) -> None:
    """Rounds the first `fraction` of the kernels as `quantize_detector` will, and freezes them.

    Rounded all at once after training, they lose half their accuracy on unfamiliar water. Rounded in order,
    the later layers learn to compensate for the earlier ones.
    """
    kernels = [layer.conv.weight for layer in model.modules() if isinstance(layer, Conv)]
    for kernel in kernels[: math.ceil(fraction * len(kernels))]:
        step = kernel.abs().amax(dim=(1, 2, 3), keepdim=True) / _LEVELS
        kernel.requires_grad_(False).copy_((kernel / step).round() * step)


def quantize_detector(file: Path, batches: Iterable[Pixels]) -> None:
    """Quantizes `file` in place. `batches` calibrate the activations. The outputs remain floats."""
    layers = {
        node.name: int(match[1]) for node in onnx.load(file).graph.node if (match := _LAYER.match(node.name))
    }
    head = max(layers.values())
    with _suppress_warnings():
        quantization.quantize_static(
            file,
            file,
            _CalibrationReader(batches),
            nodes_to_quantize=[
                name for name, index in layers.items() if index < head or _HIDDEN_IN_HEAD.search(name)
            ],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
        )


def quantize_transformer(file: Path) -> None:
    """Quantizes the matrix products of `file` in place, with activation ranges computed at run time."""
    with _suppress_warnings():
        quantization.quantize_dynamic(
            file,
            file,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,
            extra_options={"MatMulConstBOnly": True},
        )


@torch.no_grad()
def save_in_half_precision(source: ModelDirectory, directory: Path) -> None:
    """Writes the detector `source` to `directory` at half the size, with equal weights in both files.

    The ONNX export folds batch normalization into the kernels, so rounding must come after that folding.
    """
    model = load_weights(Yolo(source.card.architecture["yolo"]), source)
    for layer in (layer for layer in model.modules() if isinstance(layer, Conv)):
        norm = layer.bn
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        layer.conv.weight.mul_(scale[:, None, None, None])
        if layer.conv.bias is not None:
            norm.running_mean.sub_(layer.conv.bias)
            layer.conv.bias.zero_()
        norm.bias.sub_(scale * norm.running_mean)
        norm.weight.fill_(1)
        norm.running_mean.zero_()
        norm.running_var.fill_(1 - norm.eps)
    for parameter in model.parameters():
        parameter.copy_(parameter.half())
    save_detector(directory, model, source.card)
    store_in_half_precision(directory / ONNX_FILENAME)
    halved = {name: value.half() if value.ndim > 1 else value for name, value in model.state_dict().items()}
    (directory / WEIGHTS_FILENAME).write_bytes(safetensors.torch.save(halved))


def store_in_half_precision(file: Path) -> None:
    """Halves the size of the ONNX `file` in place. ONNX Runtime casts the weights back as it loads them."""
    model = onnx.load(file)
    for tensor in model.graph.initializer:
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= _MIN_HALVED_SIZE:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    del model.graph.value_info[:]
    onnx.save(model, file)


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """ONNX Runtime's quantizer advises a simplification that the export has already made."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
