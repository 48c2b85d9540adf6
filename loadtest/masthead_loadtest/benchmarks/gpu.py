"""Checks a GPU's results against the CPU's, and compares its throughput with that of ultralytics."""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2

from masthead_loadtest.benchmarks.keyframes import (
    KEYFRAME_RATE_HZ,
    KeyframeRecording,
    ReplayResult,
    Tolerance,
)
from masthead_loadtest.benchmarks.metrics import Metric, print_metrics
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.models.network import require_torch, resolve_device
from masthead_shared.models.settings import RuntimeSettings

FRAME_RATE_HZ = 30
TOLERANCES = {
    "torch": Tolerance(iou=0.9, score=0.02, reconstruction_error=0.01, min_match_fraction=0.98),
    "onnx": Tolerance(iou=0.6, score=0.15, reconstruction_error=0.01, min_match_fraction=0.9),
}
"""Keyed by CPU engine. torch uses the same weights as the GPU; an ONNX file may have quantized them."""
_ENGINE_DESCRIPTIONS = {"torch": "torch in full precision", "onnx": "ONNX Runtime"}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m masthead_loadtest.benchmarks.gpu",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a dry run")
    parser.add_argument("--streams", type=int, default=8, help="streams per batch")
    parser.add_argument("--keyframes", type=int, default=20, help="timed keyframes per stream")
    parser.add_argument("--height", type=int, default=1080, help="height of the 16:9 frames")
    parser.add_argument("--imgsz", type=int, default=1280, help="input size for ultralytics")
    parser.add_argument("--model", type=Path, help="detector model directory; bundled if unset")
    options = parser.parse_args(arguments)
    if min(options.streams, options.keyframes) < 1 or not 64 <= options.height <= 4320 or options.imgsz < 32:
        parser.error("expected --streams and --keyframes >= 1, --height 64 to 4320, and --imgsz >= 32")
    scenario = Scenario(width=2 * round(options.height * 8 / 9), height=options.height // 2 * 2)
    try:
        require_torch("gpu")
        device = resolve_device(options.device)
        keyframes = KeyframeRecording(scenario, options.streams, options.keyframes, options.model)
        result = keyframes.replay(
            RuntimeSettings(device=options.device, cpu_engine="gpu-rehearsal"), pass_count=2
        )
    except MastheadError as error:
        parser.exit(1, f"error: {error}\n")

    errors: list[str] = []
    print_metrics(
        f"{_describe_device(device)} against the CPU", _measure_agreement(keyframes, result, errors)
    )
    print_metrics(
        f"Simulated {scenario.height}p{FRAME_RATE_HZ} streams that one process serves, "
        f"{options.streams} to a batch, without decoding or tracking",
        _list_throughput_metrics(
            result,
            _measure_predict_fps(keyframes.get_last_frames(), device, options.imgsz, options.keyframes),
        ),
    )
    for message in errors:
        print(f"error: {message}", file=sys.stderr)
    return 1 if errors else 0


def _measure_agreement(
    keyframes: KeyframeRecording, result: ReplayResult, errors: list[str]
) -> Iterator[Metric]:
    for engine, tolerance in TOLERANCES.items():
        reference = keyframes.replay(RuntimeSettings.model_validate({"device": "cpu", "cpu_engine": engine}))
        agreement = result.compute_agreement(reference, tolerance)
        yield Metric(
            f"High-confidence detections that {_ENGINE_DESCRIPTIONS[engine]} matches, "
            f"at IoU {tolerance.iou} and within {tolerance.score} of the score",
            f"{agreement.matched_count} of {agreement.detection_count}",
            f"{tolerance.min_match_fraction:.0%}",
        )
        yield Metric(
            "Largest difference from it in a tile's reconstruction error",
            f"{agreement.reconstruction_error:.4f}",
            f"under {tolerance.reconstruction_error}",
        )
        if not agreement.is_within(tolerance):
            errors.append(
                f"the results differ from those of {_ENGINE_DESCRIPTIONS[engine]}. Do not use this device."
            )


def _list_throughput_metrics(result: ReplayResult, predict_fps: float) -> Iterator[Metric]:
    stream_count = result.timed_keyframe_count / sum(result.elapsed_s.values()) / KEYFRAME_RATE_HZ
    yield Metric(
        "Milliseconds per keyframe",
        ", ".join(
            f"{name} {1000 * elapsed_s / result.timed_keyframe_count:.2f}"
            for name, elapsed_s in result.elapsed_s.items()
        ),
    )
    yield Metric("Encoder and detector", f"{stream_count:.3g} streams")
    baseline_stream_count = predict_fps / FRAME_RATE_HZ
    yield Metric(
        "ultralytics' `predict` with YOLOv12n on every frame", f"{baseline_stream_count:.3g} streams"
    )
    yield Metric("**Against it**", f"**{stream_count / baseline_stream_count:.1f}x**", "10x")
    yield Metric("Against it on keyframes alone", f"{stream_count * KEYFRAME_RATE_HZ / predict_fps:.1f}x")


def _measure_predict_fps(rgb_frames: list[Pixels], device: str, side_px: int, batch_count: int) -> float:
    """Measure ultralytics in batches, with half precision on a GPU. Untrained weights run equally fast."""
    import masthead_detector.yolo  # noqa: F401 (keeps ultralytics off the network)

    # isort: split
    import torch
    from ultralytics import YOLO

    model, frames = YOLO("yolo12n.yaml"), [cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) for rgb in rgb_frames]
    options = {"device": torch.device(device), "quantize": 16, "conf": 0.5, "iou": 0.45, "verbose": False}

    def time_prediction() -> float:
        start_s = time.perf_counter()
        for result in model.predict(frames, imgsz=side_px, **options):
            result.boxes.cpu()
        return time.perf_counter() - start_s

    time_prediction()
    return batch_count * len(frames) / sum(time_prediction() for _ in range(batch_count))


def _describe_device(device: str) -> str:
    import torch

    name = torch.cuda.get_device_name() if device == "cuda" else "The GPU's code run on the CPU"
    return f"{name}, with torch {torch.__version__},"


if __name__ == "__main__":
    sys.exit(main())
