"""Creates a model directory from a user's file, after verifying that the model runs."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from masthead_detector.model_import.onnx_file import import_onnx
from masthead_detector.model_import.request import ImportRequest
from masthead_detector.settings import DetectorSettings
from masthead_detector.stage import Detector
from masthead_detector.training.scores import detect_still
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import ModelDirectory, check_directory_empty
from masthead_shared.models.network import require_torch
from masthead_shared.models.settings import RuntimeSettings


def import_model(
    file: Path, output_directory: Path, classes: Sequence[str] = (), input_px: int | None = None
) -> ModelDirectory:
    """`classes` and `input_px` override the file's metadata."""
    if not file.is_file():
        raise MastheadError(f"{file}: no such file. Specify an ultralytics .pt file or an .onnx file.")
    check_directory_empty(output_directory)
    request = ImportRequest(file, tuple(classes), input_px)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        match file.suffix.lower():
            case ".onnx":
                import_onnx(request, directory)
            case ".pt":
                require_torch("train")
                from masthead_detector.model_import.checkpoint import import_checkpoint

                import_checkpoint(request, directory)
            case _:
                raise MastheadError(f"{file}: is neither a .pt nor an .onnx file. Export the model to ONNX.")
        detector = Detector(DetectorSettings(model=directory), RuntimeSettings(device="cpu"))
        detect_still(detector, np.zeros((360, 640, 3), np.uint8))
        output_directory.mkdir(parents=True, exist_ok=True)
        for path in directory.iterdir():
            shutil.copyfile(path, output_directory / path.name)
    return ModelDirectory(output_directory, "detector")
