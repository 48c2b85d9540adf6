"""Reads labeled datasets: COCO, MOTChallenge, YOLO boxes and polygons, and Pascal VOC."""

import csv
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import cv2
import numpy as np
import yaml

from masthead_shared.arrays import Floats, Pixels
from masthead_shared.datasets import mot
from masthead_shared.datasets.seqinfo import read_seqinfo
from masthead_shared.errors import MastheadError
from masthead_shared.geometry.boxes import BoxTuple

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_ENCODING = "utf-8-sig"  # Windows editors start a file with a byte-order mark.
_PARSE_ERRORS = (csv.Error, ElementTree.ParseError, yaml.YAMLError)


@dataclass(frozen=True)
class LabeledObject:
    label: str
    box: BoxTuple
    """x, y, width, height in image pixels. `read_labels` drops boxes of zero size."""
    track_id: int | None = None
    is_crowd: bool = False
    """COCO's `iscrowd`: the box contains any number of objects that are not labeled individually."""


@dataclass(frozen=True)
class LabeledFrame:
    path: Path
    objects: tuple[LabeledObject, ...]

    def load_image(self) -> Pixels:
        """Decodes the frame as RGB."""
        return _decode_image(self.path)


def stack_object_boxes(objects: Sequence[LabeledObject]) -> Floats:
    return np.array([item.box for item in objects], np.float64).reshape(-1, 4)


def read_labels(source: Path, image_directory: Path | None = None) -> list[LabeledFrame]:
    """Returns every frame of a dataset, including frames without objects.

    `source` is a COCO file, a MOTChallenge sequence, a YOLO `data.yaml` (all splits), a directory that
    contains one of these or Pascal VOC files, or the directory of one YOLO split. `image_directory` holds a
    COCO file's images, and defaults to that file's directory.
    """
    if not source.exists():
        raise MastheadError(f"{source}: no such file or directory. Check the path.")
    try:
        frames = _read_any_format(source, image_directory)
    except (OSError, LookupError, TypeError, ValueError, *_PARSE_ERRORS) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise MastheadError(f"{source}: cannot read the labels ({cause}). Export them again.") from error
    if not frames:
        raise MastheadError(
            f"{source}: no labeled frames. Specify a COCO file or a MOTChallenge, YOLO or VOC directory."
        )
    return [
        LabeledFrame(frame.path, tuple(item for item in frame.objects if min(item.box[2:]) > 0))
        for frame in frames
    ]


def _read_any_format(source: Path, image_directory: Path | None) -> list[LabeledFrame]:
    if source.is_file():
        if source.suffix.lower() in {".yaml", ".yml"}:
            return _read_yolo(source)
        return _read_coco(source, image_directory or source.parent)
    if (source / "gt" / "gt.txt").is_file():
        return _read_mot(source)
    for config_path in (source / "data.yaml", source.resolve().parent / "data.yaml"):
        if config_path.is_file():
            frames = _read_yolo(config_path)
            return [frame for frame in frames if frame.path.is_relative_to(source.resolve())]
    if voc_files := sorted(source.glob("*.xml")):
        return [_read_voc(path, source) for path in voc_files]
    if voc_files := sorted(source.glob("Annotations/*.xml")):
        return [_read_voc(path, source / "JPEGImages") for path in voc_files]
    coco_files = [
        path for path in sorted(source.glob("*.json")) if "annotations" in json.loads(path.read_bytes())
    ]
    return [frame for path in coco_files for frame in _read_coco(path, image_directory or source)]


def _read_coco(path: Path, image_directory: Path) -> list[LabeledFrame]:
    document = json.loads(path.read_bytes())
    names = {category["id"]: category["name"] for category in document["categories"]}
    objects = defaultdict(list)
    for annotation in document["annotations"]:
        x, y, width, height = map(float, annotation["bbox"])
        label, is_crowd = names[annotation["category_id"]], annotation.get("iscrowd") in (1, "1")
        objects[annotation["image_id"]].append(
            LabeledObject(label, (x, y, width, height), annotation.get("track_id"), is_crowd)
        )
    return [
        LabeledFrame(image_directory / _to_posix_path(image["file_name"]), tuple(objects[image["id"]]))
        for image in document["images"]
    ]


def _read_mot(sequence: Path) -> list[LabeledFrame]:
    """A class's name comes from `gt/labels.txt`, as CVAT writes it, or else is its number."""
    names = {
        str(number): name for number, name in enumerate(_read_lines(sequence / "gt/labels.txt"), start=1)
    }
    objects = defaultdict(list)
    for line in _read_lines(sequence / "gt/gt.txt"):
        row = mot.parse_row(mot.split_row(line), min_frame_number=0)
        if row.confidence != 0:
            label = names.get(row.class_id, row.class_id)
            objects[row.frame_number].append(LabeledObject(label, row.box, row.track_id))
    paths = _list_images(read_seqinfo(sequence).image_directory)
    return [LabeledFrame(path, tuple(objects[number])) for number, path in enumerate(paths, start=1)]


def find_yolo_root(config_path: Path) -> Path:
    """Returns the `path` that a `data.yaml` specifies if the dataset is there, else the file's directory."""
    config_directory = config_path.resolve().parent
    document = yaml.safe_load(config_path.read_bytes())
    configured_root = (config_directory / str(document.get("path") or "")).resolve()
    is_copy = _has_image_directory(config_directory) and not configured_root.is_relative_to(config_directory)
    return configured_root if _has_image_directory(configured_root) and not is_copy else config_directory


def _has_image_directory(directory: Path) -> bool:
    return any(directory.glob("images")) or any(directory.glob("*/images"))


def _read_yolo(config_path: Path) -> list[LabeledFrame]:
    document = yaml.safe_load(config_path.read_bytes())
    class_names = document["names"]
    names = class_names if isinstance(class_names, dict) else dict(enumerate(class_names))
    # Split paths in the file often refer to another machine, so the root directory is searched instead.
    root = find_yolo_root(config_path)
    frames = []
    for path in _list_images(root):
        parts = path.relative_to(root).parts
        if "images" not in parts:
            continue
        label_file = root.joinpath(*("labels" if part == "images" else part for part in parts))
        rows = [line.split() for line in _read_lines(label_file.with_suffix(".txt"))]
        height, width = _decode_image(path).shape[:2] if rows else (0, 0)
        objects = [
            LabeledObject(str(names[int(row[0])]), _parse_yolo_box(row[1:], width, height)) for row in rows
        ]
        frames.append(LabeledFrame(path, tuple(objects)))
    return frames


def _parse_yolo_box(fields: list[str], width: int, height: int) -> BoxTuple:
    points = np.array(fields, dtype=float).reshape(-1, 2) * (width, height)
    if len(points) == 2:
        center, size = points
        corner = center - size / 2
    else:
        corner, size = points.min(axis=0), np.ptp(points, axis=0)
    return float(corner[0]), float(corner[1]), float(size[0]), float(size[1])


def _read_voc(path: Path, image_directory: Path) -> LabeledFrame:
    root = ElementTree.parse(path).getroot()
    objects = []
    for item in root.iterfind("object"):
        left, top, right, bottom = (
            float(item.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax")
        )
        objects.append(LabeledObject(item.findtext("name", ""), (left, top, right - left, bottom - top)))
    name = _to_posix_path(root.findtext("filename", f"{path.stem}.jpg")).name
    return LabeledFrame(image_directory / name, tuple(objects))


def _to_posix_path(name: str) -> Path:
    return Path(PureWindowsPath(name).as_posix())


def _read_lines(path: Path) -> list[str]:
    """Returns the non-blank lines, or an empty list if `path` does not exist."""
    text = path.read_text(encoding=_ENCODING) if path.is_file() else ""
    return [line.strip() for line in text.splitlines() if line.strip()]


def _list_images(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)


def _decode_image(path: Path) -> Pixels:
    image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) if path.is_file() else None
    if image is None:
        raise MastheadError(
            f"{path}: the labeled image is missing or corrupt. Restore it or remove its labels."
        )
    return np.asarray(image, dtype=np.uint8)
