"""Prevents two tracklets on one object. Only a strong detection marks an overlapping box as distinct."""

from collections.abc import Sequence

import numpy as np

from masthead_assist.local_search import Match
from masthead_assist.measurements import Measurement, MeasurementKind
from masthead_assist.tracklet import Tracklet
from masthead_shared.arrays import Array
from masthead_shared.geometry import boxes
from masthead_shared.geometry.boxes import Box

MIN_OVERLAP_FRACTION = 0.5
"""Fraction of the smaller box that must be inside the larger."""
MAX_AREA_RATIO = 8
"""Above this ratio a labeled object is distinct: a swimmer beside a boat can be inside the boat's box."""


def find_duplicate_tracklets(
    tracklets: Sequence[Tracklet], matches: dict[int, Match], associations: dict[int, Measurement]
) -> list[Tracklet]:
    """Return the tracklets whose match is on the same object as that of a better-supported tracklet."""
    detected_ids = {
        id_ for id_, associated in associations.items() if associated.kind is MeasurementKind.DETECTION
    }
    matched = [tracklet for tracklet in tracklets if tracklet.id in matches]
    matched.sort(key=lambda tracklet: (tracklet.id in detected_ids, tracklet.hit_count), reverse=True)
    matched_boxes = [Box(matches[tracklet.id].center, tracklet.size) for tracklet in matched]
    is_same = _compare_boxes(matched_boxes, [bool(tracklet.label) for tracklet in matched], matched_boxes)
    duplicate_indices = np.flatnonzero(np.tril(is_same, -1).any(axis=1))
    return [matched[index] for index in duplicate_indices if matched[index].id not in detected_ids]


def drop_duplicate_measurements(
    measurements: Sequence[Measurement], tracklets: Sequence[Tracklet]
) -> list[Measurement]:
    """Drop the weak detections and anomalies that are on an object matched in this frame."""
    is_duplicate = _compare_boxes(
        [measurement.box for measurement in measurements],
        [bool(measurement.detection) for measurement in measurements],
        [tracklet.box for tracklet in tracklets if tracklet.coast_time_s == 0],
    ).any(axis=1)
    return [
        measurement
        for index, measurement in enumerate(measurements)
        if measurement.kind is MeasurementKind.DETECTION or not is_duplicate[index]
    ]


def _compare_boxes(
    row_boxes: Sequence[Box], is_labeled: Sequence[bool], column_boxes: Sequence[Box]
) -> Array:
    """Return a matrix that is true where two boxes are on one object. `is_labeled` describes the rows."""
    first, second = boxes.stack_boxes(row_boxes), boxes.stack_boxes(column_boxes)
    row_areas, column_areas = boxes.compute_areas(first)[:, None], boxes.compute_areas(second)
    smaller, larger = np.minimum(row_areas, column_areas), np.maximum(row_areas, column_areas)
    is_unlabeled_part = (row_areas < column_areas) & ~np.array(is_labeled, bool)[:, None]
    is_comparable = (larger <= MAX_AREA_RATIO * smaller) | is_unlabeled_part
    is_same: Array = is_comparable & (
        boxes.compute_intersection_areas(first, second) > MIN_OVERLAP_FRACTION * smaller
    )
    return is_same
