"""The objects of a search, and the observations of which each consists."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from masthead.outputs.clock import Clock
from masthead.outputs.labels import Priority
from masthead.positions import Position
from masthead_shared.geometry.boxes import BoxTuple


class Fix(NamedTuple):
    """One point of a path."""

    longitude: float
    latitude: float
    time_s: float
    error_radius_m: float

    @classmethod
    def from_position(cls, position: Position) -> Fix:
        return cls(position.longitude, position.latitude, position.time_s, position.error_radius_m)


@dataclass(frozen=True, eq=False, slots=True)
class Observation:
    """One track of a video, or one detection in an image. Times are stream times, and 0 for an image."""

    source: str
    """The name of the stream or of the image file."""
    number: int
    """The track's number, or the detection's rank in its image."""
    label: str
    score: float
    priority: Priority
    box: BoxTuple
    """The last observed box."""
    position: Position | None = None
    clock: Clock = field(default_factory=Clock)
    is_confident: bool = True
    """False for a detection below `outputs.scan_firm_score`."""
    track_id: str = ""
    """Empty for a detection."""
    first_seen_s: float = 0
    last_seen_s: float = 0
    source_duration_s: float = 0
    path: Sequence[Fix] = ()
    ending: str = ""
    is_missing_person: bool = False
    thumbnail_jpeg: bytes = b""
    anchor: str = ""
    """The id of the element that shows it in its source's report."""
    directory: str = ""
    """The name of its source's result directory, if that is a subdirectory of a merged report's."""

    @property
    def is_person(self) -> bool:
        return self.priority == Priority.PERSON

    @property
    def time_s(self) -> float:
        """The time of the last known position, or else of the last observation."""
        return self.position.time_s if self.position else self.last_seen_s


@dataclass(frozen=True, eq=False)
class SearchObject:
    number: int
    observations: Sequence[Observation]
    """In order of time."""

    @property
    def latest(self) -> Observation:
        return self.observations[-1]

    @cached_property
    def best(self) -> Observation:
        """The observation that determines the label, the priority and the thumbnail."""
        return max(self.observations, key=lambda item: (item.priority, item.is_confident, item.score))

    @property
    def name(self) -> str:
        return f"{self.number} {self.best.label}{'' if self.best.is_confident else '?'}"

    @property
    def sources(self) -> list[str]:
        return [observation.source for observation in self.observations]
