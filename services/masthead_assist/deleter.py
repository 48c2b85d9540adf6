"""Decides when a tracklet ends."""

from masthead_assist.settings import AssistSettings
from masthead_assist.tracklet import Tracklet
from masthead_shared.geometry.boxes import Box

MIN_VISIBLE_FRACTION = 0.3


def should_delete(tracklet: Tracklet, frame_bounds: Box, settings: AssistSettings) -> bool:
    # The timeout grows by 0.5 s per hit, from 0.1 s up to assist.max_unlinked_s.
    update_timeout_s = min(settings.max_unlinked_s, 0.5 * tracklet.hit_count + 0.1)
    visible_fraction = tracklet.box.compute_fraction_inside(frame_bounds)
    if (
        visible_fraction < 0.8
    ):  # a template cropped at the frame's edge is mostly water, and keeps matching it
        update_timeout_s = min(update_timeout_s, 1.0)
    elif tracklet.label:
        update_timeout_s = max(update_timeout_s, 1.5)
    return not (
        tracklet.coast_time_s <= settings.max_unseen_s
        and tracklet.time_since_update_s <= update_timeout_s
        and visible_fraction >= MIN_VISIBLE_FRACTION
    )
