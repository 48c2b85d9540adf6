"""Imports an ultralytics `.pt` file. No other code reads a user's pickle, and this uses the safe loader."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from masthead_detector.model_import.request import ImportRequest
from masthead_detector.yolo import Yolo, load_checkpoint, save_detector
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import WEIGHTS_FILENAME

_STRIDE_PX = 32
_HEADS = ("Detect", "v10Detect")


def import_checkpoint(request: ImportRequest, directory: Path) -> None:
    try:
        # Pass an absolute path, because ultralytics downloads some bare file names.
        detection, checkpoint = load_checkpoint(request.file.resolve())
        head = detection.model[-1]
    except Exception as error:  # rejected and corrupt files raise many unrelated exception types
        raise MastheadError(
            f"{request.file}: is corrupt, or contains objects that ultralytics' safe loader rejects. "
            "Export it to ONNX where it was trained, and import that."
        ) from error
    head_name = type(head).__name__
    request.check_task(detection.task if head_name in _HEADS else "other", head_name)
    if detection.yaml.get("channels", 3) != 3:
        raise MastheadError(f"{request.file}: does not take RGB images. Import a detector that does.")
    classes = request.resolve_class_names([str(name) for name in detection.names.values()], head.nc)
    stride_px = max(_STRIDE_PX, int(detection.stride.max()))
    trained_px = (checkpoint.get("train_args") or {}).get("imgsz")
    side_px = request.resolve_input_px(trained_px, stride_px)
    architecture: dict[str, Any] = {"input_px": side_px}
    if stride_px > _STRIDE_PX:
        architecture["canvas_px"] = [side_px, side_px]

    _remove_second_head(head)
    model = Yolo(detection).eval()
    example = torch.randint(256, (1, 2 * stride_px, 3 * stride_px, 3), dtype=torch.uint8)
    yolo_config = {**detection.yaml, "nc": head.nc, "end2end": False}
    yolo_config.pop("yaml_file", None)
    if _can_rebuild(yolo_config, model, example):
        architecture["yolo"] = yolo_config
    save_detector(
        directory, model, request.build_card(classes, architecture, checkpoint.get("license")), stride_px
    )
    if "yolo" not in architecture:
        (directory / WEIGHTS_FILENAME).unlink()


def _remove_second_head(head: Any) -> None:
    """Of a dual head, keeps the branch that ultralytics predicts with: one-to-many, if it still exists."""
    for name in ("cv2", "cv3"):
        if getattr(head, name) is None:
            setattr(head, name, getattr(head, f"one2one_{name}"))
        setattr(head, f"one2one_{name}", None)


def _can_rebuild(yolo_config: dict[str, Any], model: nn.Module, example: torch.Tensor) -> bool:
    """Whether the torch runtime reproduces `model` from `yolo_config`. Fused and older files may differ."""
    try:
        rebuilt = Yolo(yolo_config).eval()
        rebuilt.load_state_dict(model.state_dict())
    except LookupError, RuntimeError, TypeError, ValueError:
        return False
    with torch.no_grad():
        return torch.allclose(rebuilt(example), model(example), atol=1e-4)
