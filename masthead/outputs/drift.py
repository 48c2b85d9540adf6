"""Estimates where a person may be at a time after the last known position."""

import cmath
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from masthead.outputs.clock import Clock
from masthead.outputs.observations import Observation, SearchObject
from masthead.outputs.settings import OutputSettings
from masthead_shared.geolocation import earth

KNOT_M_S = 1852 / 3600
MAX_ELAPSED_S = 24 * 3600
"""An older position gets no estimate."""
REPORT_DELAYS_MIN = (0, 15, 30, 60, 120)


class DriftEstimate(NamedTuple):
    latitude: float
    longitude: float
    radius_m: float
    time_s: float
    """In the stream time of the object's latest observation."""
    elapsed_s: float
    """Since the last known position."""


@dataclass(frozen=True)
class DriftModel:
    settings: OutputSettings
    search_end: Clock = field(default_factory=Clock)
    """Its time 0 is the end of the latest source. If unknown, each source's own end is used."""

    @property
    def growth_m_s(self) -> float:
        settings = self.settings
        return settings.drift_speed_m_s if settings.current_kn is None else settings.current_error_m_s

    @property
    def delays_min(self) -> list[float]:
        return sorted({*REPORT_DELAYS_MIN, self.settings.drift_minutes})

    def describe_assumptions(self) -> str:
        settings, growth = self.settings, f"the radius grows by {60 * self.growth_m_s:.3g} m a minute"
        if settings.current_kn is None:
            return f"no current was given, and {growth}"
        return f"a current of {settings.current_kn:g} kn sets {settings.current_set_deg:03.0f}°, and {growth}"

    def estimate_position(self, item: SearchObject, delay_min: float | None = None) -> DriftEstimate | None:
        """Return a person's position `delay_min` after the end of the search, or None for other objects."""
        position, settings = item.latest.position, self.settings
        if position is None or not item.best.is_person:
            return None
        delay_s = 60 * (settings.drift_minutes if delay_min is None else delay_min)
        elapsed_s = self._compute_age_s(item.latest) + delay_s
        if elapsed_s > MAX_ELAPSED_S:
            return None
        latitude, longitude = position.latitude, position.longitude
        if settings.current_kn:
            distance_m = settings.current_kn * KNOT_M_S * elapsed_s
            offset_m = cmath.rect(distance_m, math.radians(90 - settings.current_set_deg))
            (latitude,), (longitude,) = earth.apply_offsets(latitude, longitude, np.array([offset_m]))
        radius_m = round(position.error_radius_m + self.growth_m_s * elapsed_s, 1)
        return DriftEstimate(
            float(latitude), float(longitude), radius_m, position.time_s + elapsed_s, elapsed_s
        )

    def _compute_age_s(self, observation: Observation) -> float:
        end_s = max(self.search_end.compute_offset_s(observation.clock) or 0, observation.source_duration_s)
        return max(end_s - observation.time_s, 0)


def compute_search_end(ends: Iterable[Clock]) -> Clock:
    """Return the latest of `ends` in each time base."""
    columns = zip(*ends, strict=True)
    return Clock(*(max((end_s for end_s in column if end_s is not None), default=None) for column in columns))
