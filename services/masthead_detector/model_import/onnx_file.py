"""Imports a detector that ultralytics exported to ONNX. The file is copied unchanged; torch is not needed."""

import ast
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from masthead_detector.exported_network import ExportFormat, OutputLayout
from masthead_detector.model_import.request import ImportRequest
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import ONNX_FILENAME, write_card
from masthead_shared.models.network import open_onnx_session

_PRECISIONS = {"tensor(float)": "float32", "tensor(float16)": "float16"}
_STRIDE_PX = 32
_END_TO_END_COLUMNS = 6
_MAX_END_TO_END_ROWS = 1000
"""Without metadata, distinguishes end-to-end rows (typically 300) from a one-class YOLOv5's anchors."""


def import_onnx(request: ImportRequest, directory: Path) -> None:
    file = request.file
    session = open_onnx_session(file.read_bytes(), file, thread_count=1)
    metadata = session.get_modelmeta().custom_metadata_map
    request.check_task(metadata.get("task", "detect"), metadata.get("head", "unstated"))
    image_input, *other_inputs = session.get_inputs()
    if (
        other_inputs
        or len(image_input.shape) != 4
        or image_input.shape[1] != 3
        or image_input.type not in _PRECISIONS
    ):
        raise MastheadError(
            f"{file}: does not take RGB floats as (batch, 3, height, width). Export it with ultralytics."
        )
    batch, _, height, width = (size if isinstance(size, int) else None for size in image_input.shape)
    architecture = _resolve_input_size(request, metadata, width, height)
    export_format = ExportFormat(layout="anchors", precision=_PRECISIONS[image_input.type], batch=batch or 1)

    width, height = architecture.get("canvas_px", [architecture["input_px"]] * 2)
    try:
        outputs = session.run(
            None, {image_input.name: export_format.prepare_batch(np.zeros((height, width, 3), np.uint8))}
        )
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise MastheadError(
            f"{file}: inference fails on a {width}x{height} image. Export it again."
        ) from error
    export_format.layout, class_count = _infer_layout(file, metadata, outputs)
    names = _parse_metadata(file, metadata, "names") or []
    declared = [str(name) for name in (names.values() if isinstance(names, dict) else names)]
    classes = request.resolve_class_names(declared, class_count or len(declared) or None)

    shutil.copyfile(file, directory / ONNX_FILENAME)
    architecture["export"] = export_format.model_dump()
    write_card(directory, request.build_card(classes, architecture, metadata.get("license")))


def _resolve_input_size(
    request: ImportRequest, metadata: Mapping[str, str], width: int | None, height: int | None
) -> dict[str, Any]:
    if width and height:
        if request.input_px not in (None, max(width, height)):
            raise MastheadError(f"{request.file}: takes only {width}x{height}. Omit --input-size.")
        return {"input_px": max(width, height), "canvas_px": [width, height]}
    # A square input maximizes the anchors; an end-to-end head fails with fewer anchors than output rows.
    stride_px = _parse_metadata(request.file, metadata, "stride") or _STRIDE_PX
    side_px = request.resolve_input_px(_parse_metadata(request.file, metadata, "imgsz"), stride_px)
    return {"input_px": side_px, "canvas_px": [side_px, side_px]}


def _infer_layout(
    file: Path, metadata: Mapping[str, str], outputs: list[Any]
) -> tuple[OutputLayout, int | None]:
    """Returns the layout, and the class count if the output shape determines it."""
    shapes = [np.shape(output) for output in outputs]
    if len(shapes) == 1 and len(shapes[0]) == 3:
        _, rows, columns = shapes[0]
        if columns == _END_TO_END_COLUMNS and (rows <= _MAX_END_TO_END_ROWS or "end2end" in metadata):
            return "end-to-end", None
        if 4 < rows < columns:
            return "anchors", rows - 4
        if 5 < columns < rows:
            return "objectness", columns - 5
    raise MastheadError(
        f"{file}: its outputs, {shapes}, are not those of a YOLO box detector. Export one with ultralytics."
    )


def _parse_metadata(file: Path, metadata: Mapping[str, str], key: str) -> Any:
    """Ultralytics stores each metadata value as a Python literal."""
    try:
        return ast.literal_eval(metadata.get(key, "None"))
    except (SyntaxError, ValueError) as error:
        raise MastheadError(f"{file}: cannot read `{key}` in its metadata. Export it again.") from error
