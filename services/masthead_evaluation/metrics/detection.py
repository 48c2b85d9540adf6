"""Scores detections against ground truth, after mapping class names and applying ignore regions."""

from collections.abc import Sequence

from masthead_evaluation.images import EvaluatedImage, check_images
from masthead_evaluation.settings import EvaluationSettings
from masthead_shared.datasets.average_precision import (
    MATCH_IOU,
    DetectionScores,
    LabeledBoxes,
    compute_detection_scores,
)
from masthead_shared.datasets.labels import stack_object_boxes
from masthead_shared.geometry import boxes


def score_detections(
    images: Sequence[EvaluatedImage], settings: EvaluationSettings | None = None
) -> DetectionScores:
    settings = settings or EvaluationSettings()
    check_images(images, settings)
    return compute_detection_scores([_prepare_boxes(image, settings) for image in images], settings.min_score)


def _prepare_boxes(image: EvaluatedImage, settings: EvaluationSettings) -> tuple[LabeledBoxes, LabeledBoxes]:
    """Objects of class "" are ignore regions. A detection inside one is dropped unless it is on an object."""
    objects = LabeledBoxes.from_columns(
        stack_object_boxes(image.objects),
        [settings.resolve_class(item.label) for item in image.objects],
        is_crowd=[item.is_crowd for item in image.objects],
    )
    detections = LabeledBoxes.from_columns(
        boxes.to_array(detection.box for detection in image.detections),
        [settings.resolve_class(detection.label) for detection in image.detections],
        [detection.score for detection in image.detections],
    )
    truth, ignore_regions = objects[objects.labels != ""], objects.boxes[objects.labels == ""]
    is_ignored = (boxes.compute_coverage(detections.boxes, ignore_regions) >= MATCH_IOU).any(axis=1)
    is_ignored &= ~(boxes.compute_iou(detections.boxes, truth.boxes) >= MATCH_IOU).any(axis=1)
    return truth, detections[~is_ignored & (detections.labels != "")]
