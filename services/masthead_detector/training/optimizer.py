"""Muon for the hidden convolutions and AdamW for the other parameters."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from masthead_detector.yolo import muon_update

_ADAMW_RATE_FACTOR = 0.3
_MIN_MUON_CHANNELS = 16
_MAX_GRADIENT_NORM = 10.0


class MuonOptimizer:
    def __init__(
        self, model: nn.Module, backbone: nn.Module, backbone_rate_factor: float, weight_decay: float
    ) -> None:
        self._model = model
        self._weight_decay = weight_decay
        in_backbone = set(backbone.parameters())
        self._rate_factors: dict[torch.Tensor, float] = {
            parameter: backbone_rate_factor if parameter in in_backbone else 1.0
            for parameter in model.parameters()
            if parameter.requires_grad
        }
        self._kernels: list[torch.Tensor] = []
        others: defaultdict[float, list[torch.Tensor]] = defaultdict(list)
        for parameter, factor in self._rate_factors.items():
            is_hidden = parameter.ndim == 4 and min(parameter.shape[:2]) >= _MIN_MUON_CHANNELS
            (self._kernels if is_hidden else others[factor]).append(parameter)
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        groups = [{"params": parameters, "rate_factor": factor} for factor, parameters in others.items()]
        self._adamw = torch.optim.AdamW(groups, weight_decay=0.0, fused=True)

    def minimize_loss(self, loss: torch.Tensor, learning_rate: float) -> None:
        """Takes one step down the gradient of `loss`."""
        self._model.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._model.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        for group in self._adamw.param_groups:
            group["lr"] = learning_rate * group["rate_factor"] * _ADAMW_RATE_FACTOR
        self._adamw.step()
        trainable = [index for index, kernel in enumerate(self._kernels) if kernel.grad is not None]
        kernels, momenta = ([each[index] for index in trainable] for each in (self._kernels, self._momenta))
        with torch.no_grad():
            updates = muon_update([kernel.grad for kernel in kernels], momenta, beta=0.9) if kernels else []
            for kernel, update in zip(kernels, updates, strict=True):
                rate = learning_rate * self._rate_factors[kernel]
                kernel.mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate)

    def state_dict(self) -> dict[str, Any]:
        return {"adamw": self._adamw.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adamw.load_state_dict(state["adamw"])
        self._momenta = state["momenta"]


def enable_mixed_precision(device: str) -> torch.autocast:
    """Returns a bfloat16 context. It is disabled where bfloat16 is emulated, which is slower than float32."""
    is_native = torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device, torch.bfloat16, enabled=is_native)
