"""GPU inference with half precision, pinned memory and a small set of batch shapes."""

import numpy as np
import torch
from torch import nn

from masthead_shared.arrays import Array
from masthead_shared.models.directory import ModelDirectory
from masthead_shared.models.torch_network import load_weights, to_tensors

MAX_PASS_VALUES = 24_000_000
"""Bounds the memory of one pass: eight images of 1280x736, or a thousand small crops."""


class GpuNetwork:
    """With `device` "cpu", only memory pinning is skipped, so that this path is testable without a GPU."""

    on_gpu = True

    def __init__(self, model: ModelDirectory, module: nn.Module, device: str, half_precision: bool) -> None:
        self._module = load_weights(module, model).to(device)
        self._device = device
        self._pin_memory = device == "cuda"
        self._half_precision = half_precision

    def __call__(self, batch: Array) -> list[Array]:
        max_length = _floor_to_power_of_two(max(MAX_PASS_VALUES // batch[0].size, 1))
        passes = [
            self._run_pass(batch[start : start + max_length]) for start in range(0, len(batch), max_length)
        ]
        return [np.concatenate(column) for column in zip(*passes, strict=True)]

    def _run_pass(self, batch: Array) -> list[Array]:
        with torch.inference_mode():
            padded = self._upload_batch(batch)
            outputs = self._run_inference(padded, len(batch), self._half_precision)
            # float16 overflows above 65,504, and a NaN score would be reported as no detection.
            if self._half_precision and not all(np.isfinite(output).all() for output in outputs):
                return self._run_inference(padded, len(batch), half_precision=False)
            return outputs

    def _upload_batch(self, batch: Array) -> torch.Tensor:
        """Pads `batch` to a power-of-two length, because cuDNN replans every layer for each new shape."""
        rows = torch.from_numpy(np.ascontiguousarray(batch))
        length = _floor_to_power_of_two(2 * len(batch) - 1)
        padded = torch.zeros((length, *batch.shape[1:]), dtype=rows.dtype, device=self._device)
        # torch caches pinned blocks, and does not reuse one until its pending copy has completed.
        padded[: len(batch)].copy_(self._copy_to_host(rows), non_blocking=True)
        return padded

    def _run_inference(self, padded: torch.Tensor, row_count: int, half_precision: bool) -> list[Array]:
        with torch.autocast(self._device, torch.float16, enabled=half_precision):
            outputs = to_tensors(self._module(padded))
        return [self._copy_to_host(output[:row_count].float()).numpy() for output in outputs]

    def _copy_to_host(self, tensor: torch.Tensor) -> torch.Tensor:
        """Synchronizes with the device, so the result can be read immediately."""
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=self._pin_memory).copy_(tensor)


def _floor_to_power_of_two(number: int) -> int:
    return 1 << (number.bit_length() - 1)
