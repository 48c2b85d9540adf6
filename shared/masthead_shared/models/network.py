"""A common interface to ONNX Runtime and torch networks."""

import importlib.util
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from masthead_shared.arrays import Array
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import ONNX_FILENAME, ModelCard, ModelDirectory
from masthead_shared.models.settings import RuntimeSettings

if TYPE_CHECKING:
    from torch import nn

_log = logging.getLogger(__name__)


class Network(Protocol):
    on_gpu: bool
    """Whether to batch across streams. A CPU gains no speed, and its results must not depend on batching."""

    def __call__(self, batch: Array) -> list[Array]: ...


class OnnxNetwork:
    on_gpu = False

    def __init__(self, model: ModelDirectory, thread_count: int) -> None:
        self._session = open_onnx_session(model.onnx, model.path / ONNX_FILENAME, thread_count)
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: Array) -> list[Array]:
        return list(self._session.run(None, {self._input: batch}))


def open_onnx_session(onnx: bytes, path: Path, thread_count: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; Masthead sends no telemetry
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise MastheadError(f"{path}: cannot be loaded. Export the model again, as a single file.") from error


def load_network(
    model: ModelDirectory, settings: RuntimeSettings, build_module: Callable[[ModelCard], nn.Module]
) -> Network:
    """`build_module` creates the untrained torch module of the model. It is not called for ONNX Runtime."""
    device = resolve_device(settings.device)
    if device == "cpu" and settings.cpu_engine == "onnx":
        return OnnxNetwork(model, settings.threads)
    require_torch("gpu")
    from masthead_shared.models.gpu_network import GpuNetwork
    from masthead_shared.models.torch_network import TorchNetwork

    if device == "cpu" and settings.cpu_engine == "torch":
        return TorchNetwork(model, build_module(model.card))
    return GpuNetwork(model, build_module(model.card), device, settings.half_precision)


def resolve_device(device: str) -> str:
    # Importing torch takes seconds, so `auto` queries it only if the NVIDIA driver is installed.
    if device == "auto" and shutil.which("nvidia-smi") and importlib.util.find_spec("torch"):
        if reason := _find_cuda_error():
            _log.warning("using the CPU, because %s", reason)
        return "cpu" if reason else "cuda"
    if device == "cuda":
        require_torch("gpu")
        if reason := _find_cuda_error():
            raise MastheadError(f"device is cuda, but {reason}. Check the driver, or use --device cpu.")
        return "cuda"
    return "cpu"


def require_torch(extra: str) -> None:
    if not importlib.util.find_spec("torch"):
        raise MastheadError(f"torch is not installed. Install Masthead with its `{extra}` extra.")


def _find_cuda_error() -> str:
    """Run a kernel, because `is_available` is also true for a card for which torch has no kernels."""
    import torch

    if not torch.cuda.is_available():
        return "torch finds no GPU"
    try:
        pixels = torch.ones(1, 1, 3, 3, device="cuda")
        torch.conv2d(pixels, pixels).item()
    except Exception as error:  # CUDA's initialization errors have no common base class
        return f"torch cannot use the GPU ({str(error).strip().partition('\n')[0][:200]})"
    return ""


def compute_softmax(logits: Array, axis: int) -> Array:
    """Equal to scipy's, whose import would add 0.2 s to every command."""
    exponentials = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=axis, keepdims=True))
