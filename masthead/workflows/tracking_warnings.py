"""Warnings about what a run's updates say is not tracked."""

import math
from collections.abc import Iterator

from masthead.outputs.formatting import format_timestamp
from masthead_shared.v1.tracks_pb2 import TrackUpdate

_REPEAT_INTERVAL_S = 60


class TrackingWarnings:
    """Reports an overflow once a minute while it lasts, and fixed marks and unchecked zones once."""

    def __init__(self) -> None:
        self._last_overflow_s = -math.inf
        self._has_reported_marks = self._has_reported_zones = False

    def create_warnings(self, update: TrackUpdate) -> Iterator[str]:
        time_s = update.header.time_s
        prefix = f"{update.header.stream} {format_timestamp(time_s)}"
        if update.overflow_count and time_s - self._last_overflow_s >= _REPEAT_INTERVAL_S:
            self._last_overflow_s = time_s
            yield (
                f"{prefix}: too many objects in view; up to {update.overflow_count} are not tracked. Narrow "
                "the view, or raise assist.max_unnamed, assist.max_tracklets, scorer.max_regions and "
                "tiler.max_tiles."
            )
        if update.fixed_mark_count and not self._has_reported_marks:
            self._has_reported_marks = True
            yield (
                f"{prefix}: ignoring marks that are fixed in the image, such as dirt on the lens or "
                "on-screen text. Set assist.ignore_fixed_marks to false to track them."
            )
        if update.zone_unchecked_count and not self._has_reported_zones:
            self._has_reported_zones = True
            yield (
                f"{prefix}: an object cannot be checked against the zones, because it has no position. "
                "Supply telemetry with the camera's height, pitch and lens."
            )
