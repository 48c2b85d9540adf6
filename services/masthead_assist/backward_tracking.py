"""Tracks a newly detected target backward, through the frames before its first detection."""

from collections.abc import Iterator
from dataclasses import replace

from masthead_assist import stillness
from masthead_assist.history import PastFrames
from masthead_assist.settings import AssistSettings
from masthead_assist.tracklet import Tracklet
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity

SEARCH_RADIUS_SIDES = 0.6


def track_backward(
    tracklet: Tracklet, past_frames: PastFrames, frame_bounds: Box, settings: AssistSettings
) -> Iterator[Box]:
    """Yield the target's box in each past frame, newest first, until its template no longer matches."""
    tracklet, applied = replace(tracklet), Similarity()
    for frame, to_past in reversed(past_frames):
        tracklet.warp(applied.invert().compose(to_past))
        applied = to_past
        if tracklet.box.compute_fraction_inside(frame_bounds) < 0.5:
            return
        center = stillness.locate_target(tracklet, frame, SEARCH_RADIUS_SIDES * tracklet.side, settings)
        if center is None:
            return
        tracklet.center = center
        yield tracklet.box
