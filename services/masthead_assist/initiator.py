"""Starts tracklets from the measurements that were not associated."""

from collections.abc import Sequence

from masthead_assist.duplicates import drop_duplicate_measurements
from masthead_assist.measurements import Measurement
from masthead_assist.settings import AssistSettings
from masthead_assist.template import Template
from masthead_assist.tracklet import Tracklet
from masthead_shared.v1.tracks_pb2 import EVIDENCE_DETECTED


def list_candidates(
    measurements: Sequence[Measurement], associations: dict[int, Measurement]
) -> list[Measurement]:
    """Return the measurements that can start a tracklet and have none."""
    associated_ids = set(map(id, associations.values()))
    return [each for each in measurements if each.can_initiate and id(each) not in associated_ids]


def select_initiating_measurements(
    candidates: Sequence[Measurement],
    tracklets: Sequence[Tracklet],
    settings: AssistSettings,
) -> tuple[list[Measurement], int]:
    """Return the `candidates` that start a tracklet, and the number that exceed the limits.

    A `max_unnamed` of 0 disables unlabeled tracklets, so those do not count as exceeding it.
    """
    candidates = [each for each in candidates if each.label or settings.max_unnamed]
    if not candidates:
        return [], 0
    candidates = drop_duplicate_measurements(candidates, tracklets)
    unlabeled_count = sum(not tracklet.label for tracklet in tracklets)
    selected = []
    for measurement in candidates:
        unlabeled_count += not measurement.label
        if measurement.label or unlabeled_count <= settings.max_unnamed:
            selected.append(measurement)
    del selected[max(settings.max_tracklets - len(tracklets), 0) :]
    return selected, len(candidates) - len(selected)


def create_tracklet(tracklet_id: int, measurement: Measurement) -> Tracklet:
    box, histogram, label = measurement.box, measurement.histogram, measurement.label
    template = Template.from_frame(measurement.frame, box)
    return Tracklet(tracklet_id, box.center, box.size, template, histogram, label, evidence=EVIDENCE_DETECTED)
