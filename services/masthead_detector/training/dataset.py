"""Labeled images, decoded once and laid out for sampling many small crops."""

import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from numpy.typing import NDArray

from masthead_detector.training.settings import LabelledSet
from masthead_shared.datasets.cutouts import Cutout, extract_cutout
from masthead_shared.datasets.labels import IMAGE_SUFFIXES, LabeledFrame, LabeledObject, read_labels
from masthead_shared.errors import MastheadError

type Image = NDArray[np.uint8]

_MIN_LEVEL_PX = 48
_MIN_CUTOUT_PX, _MAX_CUTOUT_PX = 13, 110
_MIN_MASKED_CUTOUT_PX = 32
_SAMPLE_POINT_COUNT = 1000
_CONTRAST_CELL_PX = 12
_MIN_WATER_AROUND_PERSON = 0.45
_MIN_PERSON_ASPECT, _MAX_GROUP_ASPECT = 1.7, 0.8
"""Height over width. A mask's box can span several people, and is then wide."""
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_UNIT_ELLIPSE = (np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) + 1) / 2


class MaskValue(IntEnum):
    """The pixel values of a set's masks."""

    UNLABELED = 0
    WATER = 1
    SKY = 2
    LAND = 3
    VESSEL = 4
    PERSON = 5


@dataclass(frozen=True)
class TrainingObject:
    class_index: int
    is_ignored: bool
    hull: NDArray[np.float64]
    """Points in source pixels whose bounding box is the label, and stays tight under rotation."""
    cutout: Cutout | None

    @property
    def size_px(self) -> float:
        return float(np.ptp(self.hull, axis=0).max())


@dataclass(frozen=True)
class TrainingImage:
    levels: list[Image]
    """An image pyramid: level n is reduced by 2**n."""
    mask: Image | None
    """A `MaskValue` for each pixel of level 1."""
    objects: list[TrainingObject]
    contrast_points: NDArray[np.float64]
    """Points sampled in proportion to local contrast: wakes, glint, shore and the edges of black masks."""
    water_points: NDArray[np.float64]
    """Points sampled uniformly from the mask's water, or from the whole image without a mask."""
    set_index: int


def read_labeled_frames(labeled_set: LabelledSet) -> list[LabeledFrame]:
    """Returns the frames that `labeled_set.only` selects, with their labels renamed."""
    if labeled_set.background_only:
        paths = sorted(path for path in labeled_set.labels.glob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
        frames = [LabeledFrame(path, ()) for path in paths]
    else:
        frames = read_labels(labeled_set.labels, labeled_set.pictures)
    selected = [
        LabeledFrame(
            frame.path,
            tuple(
                replace(item, label=labeled_set.rename.get(item.label, item.label)) for item in frame.objects
            ),
        )
        for frame in frames
        if re.match(labeled_set.only, frame.path.name)
    ]
    if not selected:
        raise MastheadError(
            f"{labeled_set.labels}: no image's name matches only={labeled_set.only!r}. Change it."
        )
    return selected


def read_mask(path: Path, shape: Sequence[int]) -> Image:
    """Reads a mask, resampled to `shape` (rows, columns)."""
    mask = cv2.imread(path, cv2.IMREAD_GRAYSCALE) if path.is_file() else None
    if mask is None:
        raise MastheadError(f"{path}: the mask is missing or damaged. Restore it, or unset the set's masks.")
    return np.asarray(cv2.resize(mask, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


def load_images(
    sets: Sequence[LabelledSet], classes: Sequence[str], scratch_directory: Path, thread_count: int = 1
) -> list[TrainingImage]:
    """Pixels go to one memory-mapped file in `scratch_directory`, so a set may be larger than memory."""
    loaded = []
    with tempfile.TemporaryFile(dir=scratch_directory) as file, ThreadPoolExecutor(thread_count) as pool:
        for set_index, labeled_set in enumerate(sets):
            frames = read_labeled_frames(labeled_set)
            for start in range(0, len(frames), 4 * thread_count):  # bounds the decoded images in memory
                futures = [
                    pool.submit(_load_image, frame, labeled_set, set_index, classes)
                    for frame in frames[start : start + 4 * thread_count]
                ]
                for image in (future.result() for future in futures):
                    loaded.append((replace(image, levels=[]), _append_levels(file, image.levels)))
        file.flush()
        pixels = np.asarray(np.memmap(file, np.uint8, "r"))
    return [
        replace(image, levels=[pixels[span].reshape(shape) for span, shape in spans])
        for image, spans in loaded
    ]


def _load_image(
    frame: LabeledFrame, labeled_set: LabelledSet, set_index: int, classes: Sequence[str]
) -> TrainingImage:
    levels = _build_pyramid(frame.load_image())
    height, width = levels[0].shape[:2]
    mask = None
    if labeled_set.masks:
        mask = read_mask(labeled_set.masks / f"{frame.path.stem}.png", (height, width))
    objects = []
    for item in frame.objects:
        if (name := labeled_set.maybe.get(item.label, item.label)) in classes:
            is_ignored = item.label in labeled_set.maybe
            if mask is not None and labeled_set.side_view:
                objects.append(_load_masked_object(levels[0], mask, item, classes.index(name)))
            else:
                objects.append(_load_object(levels, item, classes.index(name), is_ignored))
    random = np.random.default_rng(0)
    if mask is None:
        water_points = random.random((_SAMPLE_POINT_COUNT, 2)) * (width, height)
    else:
        mask = np.ascontiguousarray(mask[::2, ::2])
        water = cv2.erode((mask == MaskValue.WATER).astype(np.uint8), np.ones((7, 7), np.uint8))
        points = np.asarray(4 * np.argwhere(water[::2, ::2])[:, ::-1], np.float64)
        water_points = random.choice(points, min(len(points), _SAMPLE_POINT_COUNT))
    return TrainingImage(levels, mask, objects, _sample_contrast_points(levels), water_points, set_index)


def _append_levels(file: IO[bytes], levels: list[Image]) -> list[tuple[slice, tuple[int, ...]]]:
    spans = []
    for level in levels:
        spans.append((slice(file.tell(), file.tell() + level.size), level.shape))
        file.write(level.tobytes())
    return spans


def _build_pyramid(image: Image) -> list[Image]:
    levels = [image]
    while min(levels[-1].shape[:2]) >= 2 * _MIN_LEVEL_PX:
        half = cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        levels.append(np.asarray(half, np.uint8))
    return levels


def _load_object(
    levels: list[Image], item: LabeledObject, class_index: int, is_ignored: bool
) -> TrainingObject:
    """The cut-out is matted by color distance from the surrounding water."""
    box = np.array(item.box)
    level = int(np.clip(np.ceil(np.log2(box[2:].max() / _MAX_CUTOUT_PX)), 0, len(levels) - 1))
    has_cutout = not is_ignored and box[2:].max() >= _MIN_CUTOUT_PX
    cutout = extract_cutout(levels[level], (box / 2**level).tolist()) if has_cutout else None
    shape: NDArray[np.floating] = _UNIT_ELLIPSE
    if cutout is not None:
        shape = (cutout.hull - cutout.hull.min(axis=0)) / np.ptp(cutout.hull, axis=0)
    return TrainingObject(class_index, is_ignored, box[:2] + shape.astype(float) * box[2:], cutout)


def _load_masked_object(image: Image, mask: Image, item: LabeledObject, class_index: int) -> TrainingObject:
    """The cut-out is matted by the mask. People on land or aboard, and groups of people, are ignored."""
    x, y, width, height = (round(value) for value in item.box)
    window = np.s_[max(y, 0) : y + height + 1, max(x, 0) : x + width + 1]
    counts = np.bincount(mask[window].ravel(), minlength=len(MaskValue))
    value = max((MaskValue.VESSEL, MaskValue.PERSON), key=lambda candidate: counts[candidate])
    is_ignored = False
    if value == MaskValue.PERSON:
        margin_px = max(width, height) // 2 + 2
        around = mask[y + height // 2 : y + height + margin_px, max(x - margin_px, 0) : x + width + margin_px]
        is_in_water = (around == MaskValue.WATER).sum() >= _MIN_WATER_AROUND_PERSON * around.size
        is_ignored = not is_in_water or (height < _MAX_GROUP_ASPECT * width and width > _MIN_MASKED_CUTOUT_PX)
    alpha = (mask[window] == value).astype(np.float32)
    if value == MaskValue.VESSEL:
        alpha += mask[window] == MaskValue.PERSON
    is_truncated = min(x, y) <= 1 or x + width >= mask.shape[1] - 2
    is_single = value == MaskValue.VESSEL or height >= _MIN_PERSON_ASPECT * width
    cutout = None
    if is_single and not is_truncated and max(width, height) >= _MIN_MASKED_CUTOUT_PX and alpha.mean() > 0.25:
        cutout = create_cutout(image[window], alpha, _MAX_CUTOUT_PX)
    return TrainingObject(class_index, is_ignored, item.box[:2] + _UNIT_ELLIPSE * item.box[2:], cutout)


def create_cutout(pixels: Image, alpha: NDArray[np.float32], max_side_px: int) -> Cutout:
    """Returns an opaque object's cut-out, reduced to `max_side_px`. Its hull is the hull of `alpha`."""
    scale = min(1, max_side_px / max(alpha.shape))
    size = [max(2, round(side * scale)) for side in alpha.shape[::-1]]
    pixels = np.pad(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), ((2, 2), (2, 2), (0, 0)), "edge")
    alpha = np.pad(cv2.resize(alpha, size, interpolation=cv2.INTER_AREA), 2).astype(np.float32)
    hull = cv2.convexHull(cv2.findNonZero((alpha >= 0.3 * alpha.max()).astype(np.uint8))).reshape(-1, 2)
    hull = np.vstack([hull, hull + 1]).astype(np.float32)
    return Cutout(
        pixels.astype(np.uint8), np.asarray(cv2.GaussianBlur(alpha, (3, 3), 0.5), np.float32), None, hull
    )


def _sample_contrast_points(levels: list[Image]) -> NDArray[np.float64]:
    level = min(1, len(levels) - 1)
    gray = cv2.cvtColor(levels[level], cv2.COLOR_RGB2GRAY)
    contrast = cv2.absdiff(gray, cv2.blur(gray, (15, 15)))
    # Each cell is weighted by its peak, so that an isolated bubble is sampled as often as a piece of wake.
    kernel = np.ones((_CONTRAST_CELL_PX, _CONTRAST_CELL_PX), np.uint8)
    peaks = cv2.dilate(contrast, kernel, anchor=(0, 0))[::_CONTRAST_CELL_PX, ::_CONTRAST_CELL_PX]
    weights = peaks.ravel() ** 2.5 + 1
    chosen = np.random.default_rng(0).choice(weights.size, _SAMPLE_POINT_COUNT, p=weights / weights.sum())
    rows, columns = np.divmod(chosen, peaks.shape[1])
    return np.asarray((np.column_stack([columns, rows]) + 0.5) * _CONTRAST_CELL_PX * 2**level, np.float64)
