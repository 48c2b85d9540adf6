"""Builds observations from offsets in meters, east + i north, around one origin."""

from dataclasses import replace

import numpy as np

from masthead.outputs.clock import Clock
from masthead.outputs.labels import LabelScheme
from masthead.outputs.observations import Fix, Observation
from masthead.positions import Position
from masthead_shared.geolocation import earth

LATITUDE, LONGITUDE = 54.3, 7.2
START_S = 1_783_850_400
"""2026-07-12 10:00:00 UTC."""


def make_position(offset_m, time_s=0, radius_m=5, basis="ray", longitude=LONGITUDE):
    (north,), (east,) = earth.apply_offsets(LATITUDE, longitude, np.array([complex(offset_m)]))
    return Position(float(north), float(east), float(radius_m), basis, None, None, None, time_s)


def make_observation(source, offset_m, time_s=0, label="swimmer", is_confident=True, clock=None, **position):
    """Return a detection in an image that was taken `time_s` after START_S."""
    return Observation(
        source=source,
        number=1,
        label=label,
        score=0.8 if is_confident else 0.2,
        priority=LabelScheme().get_priority(label),
        box=(10, 20, 16, 24),
        position=None if offset_m is None else make_position(offset_m, **position),
        clock=clock or Clock(utc_s=START_S + time_s),
        is_confident=is_confident,
    )


def make_track_observation(source, get_offset_m, start_s, end_s, label="swimmer"):
    positions = [make_position(get_offset_m(time_s), time_s) for time_s in range(start_s, end_s + 1)]
    return replace(
        make_observation(source, 0, label=label),
        track_id=f"{source}.1",
        position=positions[-1],
        path=list(map(Fix.from_position, positions)),
    )
