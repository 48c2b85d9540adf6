"""Detection on waters that no bundled weights were trained on, with DETR as the peer."""

import importlib.util
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from masthead.pipeline import Pipeline, UnreadableImage
from masthead_evaluation.report.tables import Table, format_number
from masthead_loadtest.accuracy.datasets import DEFAULTS, TUNED_ON, DetectorVariant, read_images
from masthead_loadtest.data_directory import get_data_path
from masthead_shared.datasets.average_precision import (
    LabeledBoxes,
    compute_average_precision,
    match_detections,
)
from masthead_shared.datasets.labels import LabeledFrame, stack_object_boxes
from masthead_shared.geometry import boxes

type ImageDetector = Callable[[list[Path]], Iterable[LabeledBoxes]]

_MATCH_IOU = 0.25
_LABELS = {"person": "swimmer", "swimmer": "swimmer", "boat": "boat"}
_DETR_HUB_NAME = "facebook/detr-resnet-50"
_DETR_MIN_SCORE, _DETR_COUNTED_SCORE = 0.05, 0.5
_ROWS = {
    "`aerial-swimmers`, AP25": "0.80",
    "`afo` people, AP25": "0.60",
    "`harbour` vessels, recall": "0.70",
    "`harbour` vessels, AP25": "0.50",
    "False people in `harbour`": "4",
    "False people in `river` and `glint-shark.jpg`": "6",
}


def measure_section(_detectors: list[DetectorVariant]) -> list[Table]:
    counted_score = DEFAULTS.outputs.scan_firm_score
    columns = {"Masthead": _measure_detector(_scan_images, counted_score)}
    note = (
        f"Each image is scanned as a still. Masthead was not trained on these sets, but was {TUNED_ON} "
        f"them. Recall and false people count scores from {counted_score:g}"
    )
    if all(map(importlib.util.find_spec, ("transformers", "timm", "kernels"))):
        columns["DETR-ResNet-50"] = _measure_detector(_run_detr, _DETR_COUNTED_SCORE)
        note += f", and DETR's from {_DETR_COUNTED_SCORE:g}. DETR's people include those on land and aboard."
    else:
        note += ". Install `transformers`, `timm` and `kernels` to measure DETR as the peer."
    rows = [
        [name, *cells, target]
        for (name, target), *cells in zip(_ROWS.items(), *columns.values(), strict=True)
    ]
    return [Table("Unfamiliar waters", ["Metric", *columns, "Target"], rows, note)]


def _measure_detector(detect: ImageDetector, counted_score: float) -> list[str]:
    """Returns the values of `_ROWS`."""
    swimmers, afo, harbor = (
        _pair_with_truth(detect, read_images(f"measure-only/{name}"))
        for name in ("aerial-swimmers", "afo", "harbour")
    )
    empty_paths = sorted(get_data_path("measure-only/river/images").iterdir())
    empty_paths.append(get_data_path("measure-only/glint-shark.jpg"))
    hit_count = sum(
        np.count_nonzero(match_detections(truth, detections[detections.scores >= counted_score], _MATCH_IOU))
        for truth, detections in harbor
    )
    ratios = [
        compute_average_precision(swimmers, "swimmer", _MATCH_IOU),
        compute_average_precision(afo, "swimmer", _MATCH_IOU),
        hit_count / sum(len(truth.boxes) for truth, _ in harbor),
        compute_average_precision(harbor, "boat", _MATCH_IOU),
    ]
    false_counts = [
        sum(np.count_nonzero((each.labels == "swimmer") & (each.scores >= counted_score)) for each in images)
        for images in ([detections for _, detections in harbor], detect(empty_paths))
    ]
    return [*(format_number(float(ratio), 2) for ratio in ratios), *map(str, false_counts)]


def _pair_with_truth(
    detect: ImageDetector, frames: list[LabeledFrame]
) -> list[tuple[LabeledBoxes, LabeledBoxes]]:
    truths = [
        LabeledBoxes.from_columns(
            stack_object_boxes(frame.objects), [_LABELS[item.label] for item in frame.objects]
        )
        for frame in frames
    ]
    return list(zip(truths, detect([frame.path for frame in frames]), strict=True))


def _scan_images(paths: list[Path]) -> Iterable[LabeledBoxes]:
    for result in Pipeline(DEFAULTS).scan_images(paths):
        if isinstance(result, UnreadableImage):
            raise result.error
        detections = result.segment.detections
        yield LabeledBoxes.from_columns(
            boxes.to_array(item.box for item in detections),
            [item.label for item in detections],
            [item.score for item in detections],
        )


def _run_detr(paths: list[Path]) -> Iterable[LabeledBoxes]:
    """Runs DETR with its published COCO weights on each whole image."""
    from transformers import pipeline

    detector = pipeline("object-detection", _DETR_HUB_NAME)
    for path in paths:
        results = [
            item for item in detector(str(path), threshold=_DETR_MIN_SCORE) if item["label"] in _LABELS
        ]
        corners = np.reshape(
            [[item["box"][key] for key in ("xmin", "ymin", "xmax", "ymax")] for item in results], (-1, 4)
        )
        yield LabeledBoxes.from_columns(
            np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).astype(float),
            [_LABELS[item["label"]] for item in results],
            [item["score"] for item in results],
        )
