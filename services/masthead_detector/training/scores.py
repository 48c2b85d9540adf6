"""Scores a detector on labeled frames, each processed as a single image by the stage itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead_detector.stage import Detector
from masthead_detector.training.dataset import read_labeled_frames
from masthead_detector.training.settings import LabelledSet
from masthead_shared.arrays import Pixels
from masthead_shared.datasets.average_precision import (
    DetectionScores,
    LabeledBoxes,
    compute_detection_scores,
    match_detections,
)
from masthead_shared.datasets.class_names import normalize_class_name
from masthead_shared.datasets.labels import LabeledFrame, stack_object_boxes
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry import boxes
from masthead_shared.stage import apply_segments
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.search_pb2 import Detection
from masthead_shared.v1.segment_pb2 import FrameRef, Segment


@dataclass(frozen=True)
class ClassAccuracy:
    objects: int
    ap50: float
    """COCO's 101-point average precision at an IoU of 0.5."""
    mean_iou: float
    """Of the matched boxes."""


def detect_still(detector: Detector, rgb: Pixels) -> list[Detection]:
    """Runs the detector alone, without the anomaly search."""
    store = MemoryFrameStore()
    store.put({"still": FrameBuffer.from_rgb(rgb)})
    segment = Segment(header=Header(still=True), frames=[FrameRef(key="still")])
    apply_segments(detector, [segment], {}, store)
    return list(segment.detections)


def score_frames(detector: Detector, frames: Sequence[LabeledFrame]) -> DetectionScores:
    return compute_detection_scores([_detect_and_label(detector, frame) for frame in frames])


def score_detector(detector: Detector, sets: Sequence[LabelledSet]) -> dict[str, ClassAccuracy]:
    """Returns the accuracy of each of the model's classes that occurs in `sets`."""
    images = [_detect_and_label(detector, frame) for each in sets for frame in read_labeled_frames(each)]
    ious = np.concatenate([match_detections(*image) for image in images])
    labels = np.concatenate([detections.labels for _, detections in images])
    scores = compute_detection_scores(images).classes
    accuracies = {}
    for name in detector.classes:
        label = normalize_class_name(name)
        if (score := scores.get(label)) and score.ap50 is not None:
            matched = ious[(labels == label) & (ious > 0)]
            accuracies[name] = ClassAccuracy(
                score.objects, score.ap50, float(matched.sum() / max(len(matched), 1))
            )
    return accuracies


def _detect_and_label(detector: Detector, frame: LabeledFrame) -> tuple[LabeledBoxes, LabeledBoxes]:
    """Returns the ground truth and the detections. Aliases do not apply: a user's `kayak` is not a `boat`."""
    objects = [item for item in frame.objects if item.label in detector.classes]
    detections = detect_still(detector, frame.load_image())
    truth = LabeledBoxes.from_columns(
        stack_object_boxes(objects), [normalize_class_name(item.label) for item in objects]
    )
    return truth, LabeledBoxes.from_columns(
        boxes.to_array(item.box for item in detections),
        [normalize_class_name(item.label) for item in detections],
        [item.score for item in detections],
    )
