import shutil
from functools import partial
from unittest.mock import Mock

import pytest
import torch

from masthead_shared.errors import MastheadError
from masthead_shared.models.network import resolve_device


@pytest.fixture(autouse=True)
def simulated_gpu(monkeypatch):
    create_ones = partial(torch.ones, device="cpu")
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: create_ones(*shape))


def test_supported_gpu_is_selected():
    assert [resolve_device(device) for device in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]


@pytest.mark.parametrize(
    ("target", "replacement", "expected_reason"),
    [
        ("torch.cuda.is_available", lambda: False, "torch finds no GPU"),
        ("torch.ones", Mock(side_effect=RuntimeError("no kernel image\nadvice")), "GPU (no kernel image)"),
        ("torch.conv2d", Mock(side_effect=RuntimeError("no cuDNN engine")), "GPU (no cuDNN engine)"),
    ],
)
def test_unsupported_gpu_is_a_fallback_for_auto_and_an_error_for_cuda(
    monkeypatch, caplog, target, replacement, expected_reason
):
    monkeypatch.setattr(target, replacement)
    assert resolve_device("auto") == "cpu"
    assert expected_reason in caplog.text
    with pytest.raises(MastheadError) as raised:
        resolve_device("cuda")
    assert expected_reason in str(raised.value)
