"""The content that all export formats share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from masthead.outputs.coordinates import format_coordinates
from masthead.outputs.drift import DriftModel
from masthead.outputs.formatting import format_distance, format_duration, format_timestamp
from masthead.outputs.labels import LABEL_COLORS, PERSON_COLOR, Color
from masthead.outputs.observations import SearchObject
from masthead.positions import Position
from masthead_shared.geolocation import earth
from masthead_shared.geolocation.coverage import COORDINATE_DECIMALS

CIRCLE_VERTEX_COUNT = 36
MAX_NAMED_SOURCES = 5
OTHER_COLOR: Color = (128, 128, 128)


class Circle(NamedTuple):
    name: str
    latitude: float
    longitude: float
    radius_m: float

    def compute_ring(self) -> list[tuple[float, float]]:
        """Return a closed counterclockwise ring of (longitude, latitude) pairs that encloses the circle."""
        angles = 2 * np.pi * np.arange(CIRCLE_VERTEX_COUNT) / CIRCLE_VERTEX_COUNT
        offsets_m = self.radius_m / np.cos(np.pi / CIRCLE_VERTEX_COUNT) * np.exp(1j * angles)
        latitudes, longitudes = np.round(
            earth.apply_offsets(self.latitude, self.longitude, offsets_m), COORDINATE_DECIMALS
        ).tolist()
        ring = list(zip(longitudes, latitudes, strict=True))
        return [*ring, ring[0]]


@dataclass(frozen=True)
class Waypoint:
    """An object's last known position."""

    name: str
    label: str
    is_person: bool
    color: Color
    position: Position
    utc_time: datetime | None
    description: str
    circles: list[Circle]
    """The position's error circle and, for a person, the drift estimate."""


def iterate_waypoints(
    objects: Iterable[SearchObject], drift_model: DriftModel, *, is_simulated: bool
) -> Iterator[Waypoint]:
    """Yield one waypoint for each object that has a position."""
    for item in objects:
        latest, best = item.latest, item.best
        if (position := latest.position) is None:
            continue
        name = f"SIMULATED {item.name}" if is_simulated else item.name
        sentences = _describe_last_position(item, position)
        radius = format_distance(position.error_radius_m)
        circles = [Circle(f"{name}: within {radius}", *position[:3])]
        if (estimate := drift_model.estimate_position(item)) and estimate.elapsed_s:
            time = latest.clock.format_time(estimate.time_s)
            time = f"at {time}" if time else f"{format_duration(estimate.elapsed_s)} later"
            extent = f"{time}, within {format_distance(estimate.radius_m)}"
            circles.append(Circle(f"{name}: drift estimate {extent}", *estimate[:3]))
            sentences.append(
                f"Drift estimate {extent} of {format_coordinates(*estimate[:2])} "
                f"({drift_model.describe_assumptions()})."
            )
        source_count = len(item.sources)
        more = f" and {source_count - MAX_NAMED_SOURCES} more" if source_count > MAX_NAMED_SOURCES else ""
        sentences.append(f"Seen in {', '.join(item.sources[-MAX_NAMED_SOURCES:])}{more}.")
        yield Waypoint(
            name=name,
            label=best.label,
            is_person=best.is_person,
            color=PERSON_COLOR if best.is_person else LABEL_COLORS.get(best.label, OTHER_COLOR),
            position=position,
            utc_time=None if latest.clock.utc_s is None else latest.clock.to_datetime(position.time_s),
            description=" ".join(sentences),
            circles=circles,
        )


def _describe_last_position(item: SearchObject, position: Position) -> list[str]:
    latest = item.latest
    time = latest.clock.format_time(position.time_s)
    if not time and latest.track_id:
        time = f"{format_timestamp(position.time_s)} in the video"
    center = "" if position.basis == "ray" else "the aircraft, at "
    sentences = [
        f"Last seen{f' at {time},' if time else ''} within {format_distance(position.error_radius_m)} of "
        f"{center}{format_coordinates(position.latitude, position.longitude)}."
    ]
    return ["LOST from a position still in view.", *sentences] if latest.is_missing_person else sentences
