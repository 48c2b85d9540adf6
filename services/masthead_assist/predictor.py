"""Predicts a tracklet's state in the next frame: decaying velocity, then camera motion compensation."""

import math

from masthead_assist.tracklet import Tracklet
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.v1.tracks_pb2 import EVIDENCE_PREDICTED

VELOCITY_DECAY_TIME_S = 2.0
MAX_DECAYING_SPEED_SIDES_S = 3.0
"""Speed up to this may be wave motion and box noise, which decay. The excess is a craft's steady motion."""
ACCELERATION_ERROR_FRACTION = 0.3
"""The prediction error that a turn causes, as a fraction of the displacement at that excess speed."""
MAX_TIMER_INCREMENT_S = 0.5
"""Limits what one frame adds to a tracklet's timers, so that a gap or a low frame rate does not delete it."""


def predict_tracklet(tracklet: Tracklet, camera: Similarity, uncertainty_px: float, elapsed_s: float) -> None:
    tracklet.was_matched = tracklet.coast_time_s == 0
    speed_px_s = abs(tracklet.velocity_px_s)
    steady_speed_px_s = max(speed_px_s - MAX_DECAYING_SPEED_SIDES_S * tracklet.side, 0)
    steady_fraction = steady_speed_px_s / speed_px_s if steady_speed_px_s else 0
    decay = math.exp(-elapsed_s / VELOCITY_DECAY_TIME_S)
    tracklet.velocity_px_s *= decay + (1 - decay) * steady_fraction
    tracklet.predicted_displacement_px = tracklet.velocity_px_s * elapsed_s
    tracklet.center += tracklet.predicted_displacement_px
    tracklet.warp(camera)
    tracklet.uncertainty_px = uncertainty_px + ACCELERATION_ERROR_FRACTION * steady_speed_px_s * elapsed_s
    tracklet.evidence = EVIDENCE_PREDICTED
    increment_s = min(elapsed_s, MAX_TIMER_INCREMENT_S)
    tracklet.time_since_update_s += increment_s
    tracklet.coast_time_s += increment_s
