"""Updates a tracklet's position, velocity, size and appearance from the current frame."""

import math

from masthead_assist.frame import TrackerFrame
from masthead_assist.local_search import Match
from masthead_assist.measurements import Measurement, MeasurementKind
from masthead_assist.template import Template
from masthead_assist.tracklet import Tracklet
from masthead_shared.frames import color_histogram
from masthead_shared.v1.tracks_pb2 import EVIDENCE_DETECTED, EVIDENCE_STILLNESS

MAX_BOX_GAIN = {
    MeasurementKind.DETECTION: 1.0,
    MeasurementKind.WEAK_DETECTION: 0.6,
    MeasurementKind.ANOMALY: 0.4,
}
BOX_TIME_CONSTANT_S = 0.35
VELOCITY_TIME_CONSTANT_S = 0.25
HISTOGRAM_GAIN = 0.3
MAX_DISPLACEMENT_COUNT = 6


def fuse_match(tracklet: Tracklet, match: Match | None, measurement: Measurement) -> Match:
    """Combine the local search's `match` with the associated `measurement`.

    A template match has less jitter than a box but drifts, and an anomaly's box often covers only the
    brightest part of the target.
    """
    center = measurement.box.center
    if match and match.evidence == EVIDENCE_STILLNESS and abs(center - match.center) < tracklet.side / 2:
        center = match.center + _compute_box_gain(tracklet, measurement) * (center - match.center)
    return Match(center, EVIDENCE_DETECTED)


def update_tracklet(
    tracklet: Tracklet, match: Match, measurement: Measurement | None, frame: TrackerFrame, elapsed_s: float
) -> None:
    innovation = match.center - tracklet.center
    interval_s = max(tracklet.coast_time_s, elapsed_s)
    # At a low frame rate one displacement is mostly wave motion and box noise, so its gain stays below 0.5.
    tracklet.velocity_px_s += innovation / (interval_s + max(VELOCITY_TIME_CONSTANT_S, 1.5 * interval_s))
    displacement_px = tracklet.predicted_displacement_px + innovation
    tracklet.displacements_px = [*tracklet.displacements_px[1 - MAX_DISPLACEMENT_COUNT :], displacement_px]
    tracklet.center, tracklet.evidence, tracklet.coast_time_s = match.center, match.evidence, 0.0
    if measurement:
        _apply_measurement(tracklet, measurement)
    if frame.keyframe and (measurement or match.evidence == EVIDENCE_STILLNESS):
        tracklet.template = Template.from_frame(frame, tracklet.box)


def _apply_measurement(tracklet: Tracklet, measurement: Measurement) -> None:
    if measurement.detection or not tracklet.label:
        is_first_detection = measurement.detection and not tracklet.label
        gain = 1 if is_first_detection else _compute_box_gain(tracklet, measurement)
        tracklet.size += (measurement.box.size - tracklet.size) * gain
        tracklet.histogram = color_histogram.blend_histograms(
            tracklet.histogram, measurement.histogram, HISTOGRAM_GAIN
        )
    tracklet.label = measurement.label or tracklet.label
    tracklet.hit_count += 1
    tracklet.time_since_update_s = 0.0


def _compute_box_gain(tracklet: Tracklet, measurement: Measurement) -> float:
    """Return the weight of the measurement's box. It rises with `tracklet.time_since_update_s`."""
    max_gain = MAX_BOX_GAIN[measurement.kind] / (3 if tracklet.label and not measurement.detection else 1)
    return max_gain * (1 - 0.6 * math.exp(-tracklet.time_since_update_s / BOX_TIME_CONSTANT_S))
