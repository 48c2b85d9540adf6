"""Tests the CUDA code path on the CPU, and on a GPU if there is one."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from masthead_detector.settings import DetectorSettings
from masthead_detector.stage import load_detector_model
from masthead_detector.yolo import Yolo
from masthead_encoder.settings import EncoderSettings
from masthead_encoder.stage import BUNDLED_MODELS_DIRECTORY, Encoder
from masthead_loadtest.benchmarks import gpu
from masthead_loadtest.benchmarks.keyframes import KeyframeRecording
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.errors import MastheadError
from masthead_shared.models import gpu_network
from masthead_shared.models.directory import WEIGHTS_FILENAME, ModelDirectory
from masthead_shared.models.gpu_network import GpuNetwork
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.models.torch_network import TorchNetwork
from tests.support.flights import get_short_flight

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_gpu)])


class RecordingScaler(nn.Linear):
    """Multiplies by 1,000, and records its batch lengths and output dtypes."""

    def __init__(self):
        super().__init__(4, 4, bias=False)
        self.lengths, self.dtypes = [], []

    def forward(self, rows):
        scaled = super().forward(rows)
        self.lengths.append(len(rows))
        self.dtypes.append(scaled.dtype)
        return scaled, rows.sum(1)


@pytest.fixture
def model_directory(tmp_path):
    shutil.copytree(BUNDLED_MODELS_DIRECTORY / "compact", tmp_path / "model")
    save_file({"weight": 1000 * torch.eye(4)}, tmp_path / "model" / WEIGHTS_FILENAME)
    return ModelDirectory(tmp_path / "model", "vae")


@pytest.fixture(scope="module")
def keyframes():
    return KeyframeRecording(
        Scenario(width=384, height=216, swimmers=3, boats=0), stream_count=3, keyframe_count=1
    )


def make_gpu_runtime(device):
    return RuntimeSettings(device=device, cpu_engine="gpu-rehearsal")


@on_each_device
def test_batches_are_padded_to_few_shapes_and_outputs_are_complete(model_directory, device, monkeypatch):
    monkeypatch.setattr(gpu_network, "MAX_PASS_VALUES", 4 * 20)
    module = RecordingScaler()
    network = GpuNetwork(model_directory, module, device, half_precision=True)
    batches = [np.random.default_rng(length).random((length, 4), np.float32) for length in range(1, 50)]
    results = [network(batch) for batch in batches]  # checked later, to detect buffer reuse
    for batch, (scaled, sums) in zip(batches, results, strict=True):
        assert scaled.dtype == np.float32
        np.testing.assert_allclose(scaled, 1000 * batch, rtol=2e-3, atol=1e-3)
        np.testing.assert_allclose(sums, batch.sum(axis=1), rtol=1e-5)
    assert set(module.lengths) == {1, 2, 4, 8, 16}
    assert set(module.dtypes) == {torch.float16}


@on_each_device
def test_half_precision_overflow_is_retried_in_full_precision(model_directory, device):
    module = RecordingScaler()
    scaled, _ = GpuNetwork(model_directory, module, device, half_precision=True)(
        np.full((3, 4), 70, np.float32)
    )
    assert (scaled == 70_000).all()
    assert module.dtypes == [torch.float16, torch.float32]


@on_each_device
def test_half_precision_can_be_disabled(model_directory, device):
    module = RecordingScaler()
    GpuNetwork(model_directory, module, device, half_precision=False)(np.ones((1, 4), np.float32))
    assert module.dtypes == [torch.float32]


@on_each_device
@pytest.mark.parametrize("architecture", ["small", "paper"])
def test_large_box_coordinates_keep_precision(architecture, device):
    """Above 2,048, consecutive float16 values are 2 apart."""
    model = load_detector_model(DetectorSettings(architecture=architecture))
    flight, images = get_short_flight()
    top = round(flight.truth(0)[0].box[1]) - 24
    strip = np.tile(images[0][top : top + 64], (1, 4, 1))[None]
    (full,) = TorchNetwork(model, Yolo(model.card.architecture["yolo"]))(strip)
    (half,) = GpuNetwork(model, Yolo(model.card.architecture["yolo"]), device, half_precision=True)(strip)
    is_detected = full[0, 4:].max(axis=0) > 0.05
    assert full[0, 0, is_detected].max() > 2048
    np.testing.assert_allclose(half[0, :4, is_detected], full[0, :4, is_detected], atol=0.2)
    np.testing.assert_allclose(half[0, 4:], full[0, 4:], atol=0.02)


@on_each_device
def test_stages_batch_across_streams_and_match_onnx_runtime(keyframes, device, monkeypatch):
    lengths, run = [], GpuNetwork.__call__

    def record_call(network, batch):
        lengths.append((batch.shape[1:], len(batch)))
        return run(network, batch)

    monkeypatch.setattr(GpuNetwork, "__call__", record_call)
    actual, expected = (
        keyframes.replay(make_gpu_runtime(device)),
        keyframes.replay(RuntimeSettings(device="cpu")),
    )

    assert actual.compute_agreement(expected, gpu.TOLERANCES["onnx"]).is_within(gpu.TOLERANCES["onnx"])
    for actual_segment, expected_segment in zip(actual.encoded, expected.encoded, strict=True):
        latents = (
            np.frombuffer(side.encodings.latents, "<f4") for side in (actual_segment, expected_segment)
        )
        np.testing.assert_allclose(*latents, atol=0.03)
    tiles = [len(segment.tiles.x) for segment in actual.encoded]
    assert [length for shape, length in lengths if shape == (3, 16, 16)] == [sum(tiles[:3]), sum(tiles[3:])]
    assert max(lengths, key=lambda call: np.prod(call[0]))[1] == 3  # each stream's overview


def test_agreement_check_detects_missing_detection(keyframes):
    complete, incomplete = (keyframes.replay(RuntimeSettings(device="cpu")) for _ in range(2))
    incomplete.detected[0].ClearField("detections")
    tolerance = gpu.TOLERANCES["torch"]
    assert complete.compute_agreement(complete, tolerance).is_within(tolerance)
    assert not complete.compute_agreement(incomplete, tolerance).is_within(tolerance)
    assert not incomplete.compute_agreement(complete, tolerance).is_within(tolerance)


@on_each_device
def test_benchmark_verifies_results_and_compares_with_ultralytics(device, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    status = gpu.main(f"--device {device} --streams 2 --keyframes 1 --height 180 --imgsz 64".split())
    torch.set_num_threads(threads)  # which ultralytics changes
    assert status == 0
    assert "| **Against it** | **" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_mismatched_weights_error_names_file(model_directory):
    with pytest.raises(MastheadError, match=r"model\.safetensors: is missing, corrupt or for another"):
        Encoder(EncoderSettings(model=model_directory.path), make_gpu_runtime("cpu"))
