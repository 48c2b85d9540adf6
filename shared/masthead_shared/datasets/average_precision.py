"""Detection metrics: COCO matching, precision and recall, and average precision by `faster-coco-eval`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from masthead_shared.arrays import Array, Floats
from masthead_shared.geometry import boxes

MATCH_IOU = 0.5
DEFAULT_MIN_SCORE = 0.45
SIZE_RANGES_PX = {"tiny": (0, 16), "small": (16, 32), "medium": (32, 96), "large": (96, 100_000)}
"""Half-open ranges of the square root of a box's area. COCO's `small` is the union of the first two."""
_MAX_DETECTIONS = 1000  # per class and image; COCO's 100 would truncate crowded images


class AveragePrecision(BaseModel):
    objects: int
    ap50: float | None
    """None, like `ap`, if `objects` is 0."""
    ap: float | None
    """Mean over the IoU thresholds from 0.5 to 0.95."""


class ClassScore(AveragePrecision):
    """Counts and ratios cover detections that score at least `min_score`, matched at `MATCH_IOU`."""

    detections: int
    """Regardless of score."""
    true_positives: int
    false_positives: int
    true_negatives: int
    """Objects of other classes that were not misclassified as this class."""
    precision: float | None
    recall: float | None
    accuracy: float | None
    sizes: dict[str, AveragePrecision]
    precision_at_recalls: list[float]
    """Precision at 101 recall values from 0 to 1."""


class DetectionScores(BaseModel):
    min_score: float
    classes: dict[str, ClassScore]
    overall: ClassScore
    """Counts are summed over all classes. AP is the mean over the classes that have objects."""
    true_scores: list[float]
    """Scores of all matched detections, including those below `min_score`."""
    false_scores: list[float]


@dataclass(frozen=True)
class LabeledBoxes:
    """The ground truth or the detections of one image, as parallel arrays."""

    boxes: Floats
    labels: Array
    scores: Floats
    is_crowd: Array
    """A crowd is never missed, and a detection of its class that matches only it is not counted."""

    @classmethod
    def from_columns(
        cls,
        box_array: Floats,
        labels: Sequence[str],
        scores: Sequence[float] | None = None,
        is_crowd: Sequence[bool] | None = None,
    ) -> LabeledBoxes:
        """Sorts by descending score, the order that matching needs. Ground truth omits `scores`."""
        score_array = np.ones(len(labels)) if scores is None else np.array(scores, float)
        crowd_mask = np.zeros(len(labels), bool) if is_crowd is None else np.array(is_crowd, bool)
        unsorted = cls(box_array, np.array(labels, object), score_array, crowd_mask)
        return unsorted[np.argsort(-score_array, kind="stable")]

    def __getitem__(self, rows: Array) -> LabeledBoxes:
        return LabeledBoxes(self.boxes[rows], self.labels[rows], self.scores[rows], self.is_crowd[rows])


def match_detections(truth: LabeledBoxes, detections: LabeledBoxes, min_iou: float = MATCH_IOU) -> Floats:
    """Returns each detection's IoU with the object that it matches, or 0.

    COCO's rule: in score order, a detection takes the unmatched object of its class with the highest IoU.
    """
    return _match_greedily(boxes.compute_iou(detections.boxes, truth.boxes), truth, detections, min_iou)


def compute_average_precision(
    images: Sequence[tuple[LabeledBoxes, LabeledBoxes]], label: str, min_iou: float
) -> float:
    """Returns COCO's 101-point AP of `label`, which must have objects, at the one threshold `min_iou`."""
    of_label = [
        (truth[truth.labels == label], detections[detections.labels == label]) for truth, detections in images
    ]
    return float(_compute_precisions(of_label, [label], min_iou)[0, :, 0, 0].mean())


def compute_detection_scores(
    images: Sequence[tuple[LabeledBoxes, LabeledBoxes]], min_score: float = DEFAULT_MIN_SCORE
) -> DetectionScores:
    """`images` holds the ground truth and the detections of each image."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    true_scores, false_scores = [], []
    for truth, detections in (_remove_crowds(*image) for image in images):
        ious = boxes.compute_iou(detections.boxes, truth.boxes)
        is_matched = _match_greedily(ious, truth, detections) > 0
        true_scores += detections.scores[is_matched].tolist()
        false_scores += detections.scores[~is_matched].tolist()
        for label in {*truth.labels, *detections.labels}:
            is_object, is_detection = truth.labels == label, detections.labels == label
            is_counted = is_detection & (detections.scores >= np.float32(min_score))
            is_misclassified = (ious[is_counted & ~is_matched] >= MATCH_IOU).any(axis=0) & ~is_object
            sides_px = np.sqrt(boxes.compute_areas(truth.boxes[is_object]))
            masks = {
                "objects": is_object,
                "detections": is_detection,
                "true_positives": is_counted & is_matched,
                "false_positives": is_counted & ~is_matched,
                "misclassified": is_misclassified,
            } | {size: (sides_px >= low) & (sides_px < high) for size, (low, high) in SIZE_RANGES_PX.items()}
            counts[label].update({name: int(mask.sum()) for name, mask in masks.items()})
    object_count = sum(count["objects"] for count in counts.values())
    labels = sorted({label for image in images for column in image for label in column.labels})
    for count in (counts[label] for label in labels):
        count["true_negatives"] = object_count - count["objects"] - count["misclassified"]

    precisions = _compute_precisions(images, labels)
    return DetectionScores(
        min_score=min_score,
        classes={
            label: _summarize_class(counts[label], precisions[:, :, [index]])
            for index, label in enumerate(labels)
        },
        overall=_summarize_class(sum(counts.values(), Counter()), precisions),
        true_scores=[round(score, 3) for score in true_scores],
        false_scores=[round(score, 3) for score in false_scores],
    )


def _remove_crowds(truth: LabeledBoxes, detections: LabeledBoxes) -> tuple[LabeledBoxes, LabeledBoxes]:
    """Also removes the detections that match no object and lie mostly inside a crowd of their class."""
    if not truth.is_crowd.any():
        return truth, detections
    objects, crowds = truth[~truth.is_crowd], truth[truth.is_crowd]
    is_inside = boxes.compute_coverage(detections.boxes, crowds.boxes) >= MATCH_IOU
    is_in_crowd = (is_inside & (detections.labels[:, None] == crowds.labels)).any(axis=1)
    return objects, detections[~is_in_crowd | (match_detections(objects, detections) > 0)]


def _match_greedily(
    ious: Floats, truth: LabeledBoxes, detections: LabeledBoxes, min_iou: float = MATCH_IOU
) -> Floats:
    available = ious * (detections.labels[:, None] == truth.labels)
    matched_ious = np.zeros(len(available))
    for row in np.flatnonzero((available >= min_iou).any(axis=1)):
        column = available[row].argmax()
        if available[row, column] >= min_iou:
            matched_ious[row], available[:, column] = available[row, column], 0
    return matched_ious


def _compute_precisions(
    images: Sequence[tuple[LabeledBoxes, LabeledBoxes]], labels: list[str], min_iou: float | None = None
) -> Floats:
    """Axes: IoU threshold, recall, class, size range (all sizes first). -1 where there are no objects."""
    if not labels:
        return np.empty((10, 101, 0, 1 + len(SIZE_RANGES_PX)))
    from faster_coco_eval import COCO, COCOeval_faster

    truth, detections = (COCO(_to_coco(column, labels)) for column in zip(*images, strict=True))
    evaluator = COCOeval_faster(truth, detections, "bbox")
    # The library's area ranges are closed intervals.
    area_ranges = [[low**2, high**2 - 1e-6] for low, high in SIZE_RANGES_PX.values()]
    evaluator.params.areaRng = [[0, area_ranges[-1][1]], *area_ranges]
    evaluator.params.areaRngLbl = ["all", *SIZE_RANGES_PX]
    evaluator.params.maxDets = [_MAX_DETECTIONS]
    if min_iou is not None:
        evaluator.params.iouThrs = np.array([min_iou])
    evaluator.evaluate()
    evaluator.accumulate()
    return np.asarray(evaluator.eval["precision"])[..., 0]


def _to_coco(images: Sequence[LabeledBoxes], labels: list[str]) -> dict[str, Any]:
    category_ids = {label: category_id for category_id, label in enumerate(labels, start=1)}
    annotations: list[dict[str, object]] = []
    for image_id, image in enumerate(images, start=1):
        columns = image.boxes.tolist(), image.labels, image.scores.tolist(), image.is_crowd.tolist()
        for box, label, score, is_crowd in zip(*columns, strict=True):
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category_ids[label]}
            fields = {"bbox": box, "area": box[2] * box[3], "iscrowd": int(is_crowd), "score": score}
            annotations.append(ids | fields)
    return {
        "images": [{"id": index + 1} for index in range(len(images))],
        "categories": [{"id": category_id, "name": label} for label, category_id in category_ids.items()],
        "annotations": annotations,
    }


def _summarize_class(count: Counter[str], precisions: Floats) -> ClassScore:
    object_count, true_positives = count["objects"], count["true_positives"]
    false_positives, true_negatives = count["false_positives"], count["true_negatives"]
    positive_count = true_positives + false_positives
    decision_count = object_count + false_positives + true_negatives
    curves = precisions[0, :, :, 0]
    return ClassScore(
        **_average_precisions(object_count, precisions[..., 0]).model_dump(),
        detections=count["detections"],
        true_positives=true_positives,
        false_positives=false_positives,
        true_negatives=true_negatives,
        precision=true_positives / positive_count if positive_count else None,
        recall=true_positives / object_count if object_count else None,
        accuracy=(true_positives + true_negatives) / decision_count if decision_count else None,
        sizes={
            size: _average_precisions(count[size], precisions[..., index])
            for index, size in enumerate(SIZE_RANGES_PX, start=1)
        },
        precision_at_recalls=curves[:, curves[0] >= 0].mean(axis=1).round(4).tolist() if object_count else [],
    )


def _average_precisions(object_count: int, precisions: Floats) -> AveragePrecision:
    if not object_count:
        return AveragePrecision(objects=0, ap50=None, ap=None)
    present = precisions[:, :, precisions[0, 0] >= 0]
    return AveragePrecision(objects=object_count, ap50=float(present[0].mean()), ap=float(present.mean()))
