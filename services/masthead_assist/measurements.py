"""The tracker's input: a keyframe's detections and anomalies as one list."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from masthead_assist.frame import TrackerFrame
from masthead_assist.histogram import compute_histogram
from masthead_assist.settings import AssistSettings
from masthead_shared.geometry import boxes
from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.search_pb2 import Detection, Region
from masthead_shared.v1.segment_pb2 import Segment

MIN_UNCLIPPED_FRACTION = 0.5
"""A detection's box is clipped to the frame unless more than this fraction of it is inside."""


class MeasurementKind(Enum):
    DETECTION = auto()
    WEAK_DETECTION = auto()
    """A detection with a score below `assist.start_score`."""
    ANOMALY = auto()


@dataclass
class Measurement:
    box: Box
    frame: TrackerFrame
    settings: AssistSettings
    detection: Detection | None = None
    region: Region | None = None
    kind: MeasurementKind = MeasurementKind.ANOMALY

    @cached_property
    def histogram(self) -> bytes:
        return compute_histogram(self.frame, self.box, self.settings)

    @property
    def label(self) -> str:
        """Empty unless this is a strong detection."""
        return self.detection.label if self.detection and self.kind is MeasurementKind.DETECTION else ""

    @property
    def can_initiate(self) -> bool:
        """Whether it can start a tracklet. A weak detection needs the support of an anomaly."""
        return self.kind is MeasurementKind.DETECTION or (
            self.region is not None and self.region.score >= self.settings.start_anomaly_score
        )


def collect_measurements(
    segment: Segment, frame: TrackerFrame, settings: AssistSettings
) -> list[Measurement]:
    """Return the detections by descending score, then the anomalies.

    An anomaly that overlaps a detection is the same object, and is attached to that detection.
    """
    frame_bounds = Box.from_frame_size(segment.header.width, segment.header.height)
    detections = sorted(segment.detections, key=lambda detection: -detection.score)
    regions = [region for region in segment.regions if region.score >= settings.keep_anomaly_score]

    measurements, detection_messages = [], []
    for detection in detections:
        box = Box.from_message(detection.box)
        if not box.compute_fraction_inside(frame_bounds) > MIN_UNCLIPPED_FRACTION:
            box = box.clip(frame_bounds)  # a supplied box can have any size and position
        if box.area > 0:
            is_strong = detection.score >= settings.start_score or segment.detections_supplied
            kind = MeasurementKind.DETECTION if is_strong else MeasurementKind.WEAK_DETECTION
            measurements.append(Measurement(box, frame, settings, detection, kind=kind))
            detection_messages.append(detection.box)

    detection_boxes = boxes.to_array(detection_messages)
    region_boxes = boxes.to_array(region.box for region in regions)
    is_covered = boxes.compute_coverage(region_boxes, detection_boxes).T > 0.5
    is_same_object = is_covered | (boxes.compute_iou(detection_boxes, region_boxes) > 0.25)
    for measurement, is_same_region in zip(measurements, is_same_object, strict=True):
        if is_same_region.any():
            measurement.region = regions[is_same_region.argmax()]
    return measurements + [
        Measurement(Box.from_message(region.box), frame, settings, region=region)
        for region, is_detected in zip(regions, is_same_object.any(axis=0), strict=True)
        if not is_detected
    ]
