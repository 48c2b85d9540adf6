"""Loads, runs and saves the torch module of a model directory."""

import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from masthead_shared.arrays import Array
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import (
    ONNX_FILENAME,
    WEIGHTS_FILENAME,
    ModelCard,
    ModelDirectory,
    write_card,
)


class TorchNetwork:
    """Runs unpadded batches on the CPU and in full precision."""

    on_gpu = False

    def __init__(self, model: ModelDirectory, module: nn.Module) -> None:
        self._module = load_weights(module, model)

    def __call__(self, batch: Array) -> list[Array]:
        with torch.inference_mode():
            outputs = self._module(torch.tensor(batch))
        return [tensor.numpy() for tensor in to_tensors(outputs)]


def load_weights(module: nn.Module, model: ModelDirectory) -> nn.Module:
    try:
        module.load_state_dict(load_file(model.path / WEIGHTS_FILENAME))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise MastheadError(
            f"{model.path / WEIGHTS_FILENAME}: is missing, corrupt or for another network. "
            "Copy the model directory again."
        ) from error
    return module.eval()


def to_tensors(outputs: torch.Tensor | Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    return [outputs] if isinstance(outputs, torch.Tensor) else outputs


def save_model(
    directory: Path,
    module: nn.Module,
    card: ModelCard,
    example: torch.Tensor,
    free_axes: Mapping[int, str],
    outputs: Sequence[str],
) -> None:
    """Writes a model directory. `free_axes` names the input axes whose size may differ from `example`."""
    save_onnx_model(directory, module, card, example, free_axes, outputs)
    weights = {name: value.contiguous().clone() for name, value in module.state_dict().items()}
    save_file(weights, directory / WEIGHTS_FILENAME)
    # safetensors creates the file with mode 0600.
    shutil.copymode(directory / ONNX_FILENAME, directory / WEIGHTS_FILENAME)


def save_onnx_model(
    directory: Path,
    module: nn.Module,
    card: ModelCard,
    example: torch.Tensor,
    free_axes: Mapping[int, str],
    outputs: Sequence[str],
    *,
    fuse_gemm: bool = True,
) -> None:
    """Writes a model directory without `model.safetensors`, which only ONNX Runtime can run.

    Without `fuse_gemm`, linear layers remain MatMul nodes, which dynamic quantization requires.
    """
    import onnx
    import onnxslim

    directory.mkdir(parents=True, exist_ok=True)
    path = directory / ONNX_FILENAME
    with warnings.catch_warnings(action="ignore"):  # the tracer warns about each value that it makes constant
        torch.onnx.export(
            module.cpu().eval(),
            (example,),
            path,
            input_names=["pixels"],
            output_names=list(outputs),
            dynamic_axes={"pixels": dict(free_axes)},
            dynamo=False,
        )
    # slim() prints a table if it writes the file itself.
    onnx.save(onnxslim.slim(str(path), skip_fusion_patterns=None if fuse_gemm else ["FusionGemm"]), path)
    write_card(directory, card)
