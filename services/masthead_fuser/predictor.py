"""Predicts a track's box in the current frame from its last observation."""

from collections.abc import Sequence
from statistics import median

from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity, from_point
from masthead_shared.v1.state_pb2 import FuserTrack

MAX_EXTRAPOLATION_S = 6.0
WARP_ERROR_FRACTION = 0.15
"""Error of a warped box, as a fraction of `FuserTrack.warp_distance_px`."""


def warp_track(track: FuserTrack, camera: Similarity) -> None:
    """Compensate `track.box` for the camera motion, so that it stays fixed relative to the water."""
    box = Box.from_message(track.box)
    warped = box.warp(camera)
    track.box.CopyFrom(warped.to_message())
    track.warp_distance_px += abs(warped.center - box.center)


def anchor_unobserved_people(tracks: Sequence[FuserTrack], residuals_px: Sequence[complex]) -> None:
    """Move the boxes of `tracks` as the observed people moved, by the median of their `residuals_px`.

    With few targets the camera motion is measured on the waves, which travel while people stay. The people
    who are still seen show that error, so it need not be extrapolated from a lost track's own velocity.
    """
    if residuals_px:
        shift = complex(
            median(each.real for each in residuals_px), median(each.imag for each in residuals_px)
        )
        for track in tracks:
            track.box.x += shift.real
            track.box.y += shift.imag
            track.ClearField("velocity_px_s")


def predict_box(track: FuserTrack, time_s: float) -> Box:
    """Extrapolate `track.box` to `time_s` at constant velocity, for at most `MAX_EXTRAPOLATION_S`.

    With few targets the camera motion is measured on the waves, relative to which a stationary swimmer has
    a velocity. Extrapolating it keeps the box of a swimmer who sinks from drifting with the swell.
    """
    box = Box.from_message(track.box)
    if track.world.is_box_projected:
        return box
    elapsed_s = min(time_s - track.last_seen.time_s, MAX_EXTRAPOLATION_S)
    return Box(box.center + from_point(track.velocity_px_s) * elapsed_s, box.size)
