"""Reads a `scan.json` and matches its images to labeled frames."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Literal

from PIL import ExifTags
from pydantic import BaseModel, ValidationError

from masthead.outputs.summary import SUMMARY_FILE, ScanSummary
from masthead_evaluation.images import EvaluatedImage
from masthead_ingest.sources.images import open_image
from masthead_shared.datasets.labels import LabeledFrame
from masthead_shared.errors import MastheadError
from masthead_shared.geometry import boxes
from masthead_shared.v1.geometry_pb2 import Point
from masthead_shared.v1.search_pb2 import Detection, Region

_FIRST_TRANSPOSED_ORIENTATION = 5


class _ScoredBoxSchema(BaseModel):
    box: boxes.BoxTuple
    score: float


class _AnomalySchema(_ScoredBoxSchema):
    peak: tuple[float, float]


class _DetectionSchema(_ScoredBoxSchema):
    label: str


class _ImageSchema(BaseModel):
    file: str
    anomalies: list[_AnomalySchema]
    detections: list[_DetectionSchema]


class _ScanSchema(BaseModel):
    format_version: Literal[1] = 1
    images: list[_ImageSchema]


def read_scan(file: Path, frames: Sequence[LabeledFrame]) -> tuple[dict[Path, EvaluatedImage], list[str]]:
    """Returns the scanned images that have labels, by path, and the names of those that have none."""
    try:
        scan = _ScanSchema.model_validate_json(file.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "top level"
        raise MastheadError(
            f"{file}: is not a scan.json ({location}: {first_error['msg']}). "
            "Specify the output of `masthead scan`."
        ) from error
    frames_by_name = defaultdict(list)
    for frame in frames:
        frames_by_name[frame.path.name].append(frame)
    images_by_path, unlabeled_names = {}, []
    for image in scan.images:
        parts = PureWindowsPath(image.file).parts or ("",)
        matching = frames_by_name[parts[-1]]
        if len(parts) > 1:
            matching = [frame for frame in matching if frame.path.absolute().parts[-len(parts) :] == parts]
        if len(matching) > 1 or (matching and matching[0].path in images_by_path):
            raise MastheadError(
                f"{file}: {image.file} matches more than one image. Score one image directory at a time."
            )
        if matching:
            images_by_path[matching[0].path] = _to_evaluated_image(image, matching[0])
        else:
            unlabeled_names.append(image.file)
    if not images_by_path:
        raise MastheadError(f"{file}: contains none of the labeled images. Scan those, or use other labels.")
    return images_by_path, unlabeled_names


def read_firm_score(file: Path) -> float | None:
    """Returns the score from which the scan's report counts detections, if its summary records one."""
    try:
        return ScanSummary.model_validate_json(file.with_name(SUMMARY_FILE).read_bytes()).firm_score
    except OSError, ValidationError:
        return None


def read_image_size(path: Path) -> tuple[int, int] | None:
    """Returns the size after EXIF rotation. None if the image is unreadable, which a saved scan allows."""
    try:
        with open_image(path, path) as image:
            is_transposed = image.getexif().get(ExifTags.Base.Orientation, 1) >= _FIRST_TRANSPOSED_ORIENTATION
            return (image.height, image.width) if is_transposed else image.size
    except MastheadError:
        return None


def _to_evaluated_image(image: _ImageSchema, frame: LabeledFrame) -> EvaluatedImage:
    detections = [
        Detection(box=boxes.to_message(item.box), label=item.label, score=item.score)
        for item in image.detections
    ]
    anomalies = [
        Region(box=boxes.to_message(item.box), peak=Point(x=item.peak[0], y=item.peak[1]), score=item.score)
        for item in image.anomalies
    ]
    return EvaluatedImage(image.file, frame.objects, detections, anomalies, read_image_size(frame.path))
