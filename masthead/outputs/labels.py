"""The priority and color of each class label, shared by all outputs."""

from collections.abc import Iterable, Mapping
from enum import IntEnum

from masthead_shared.tracks.enum_names import UNKNOWN_LABEL

PERSON_LABELS = frozenset({"swimmer", "person"})
"""Treated as people for any model, in addition to `fuser.person_labels`."""

Color = tuple[int, int, int]

# Based on the Okabe-Ito color-blind-safe palette, brightened for contrast against water.
PERSON_COLOR: Color = (255, 150, 0)
DEFAULT_COLOR: Color = (255, 255, 255)
LABEL_COLORS: dict[str, Color] = {
    UNKNOWN_LABEL: (250, 250, 110),
    "boat": (110, 200, 255),
    "float": (225, 140, 195),
}


class Priority(IntEnum):
    """Reports list higher values first."""

    OTHER = 0
    UNKNOWN = 1
    WATCHED = 2
    PERSON = 3


class LabelScheme:
    """The set of person labels, which determines the priority and color of each label."""

    def __init__(self, person_labels: Iterable[str] = ()) -> None:
        self._person_labels = {*PERSON_LABELS, *map(str.lower, person_labels)}

    def is_person(self, label: str) -> bool:
        return label.lower() in self._person_labels

    def add_person_label(self, label: str) -> None:
        self._person_labels.add(label.lower())

    def get_priority(self, label: str) -> Priority:
        return get_priority(label, is_person=self.is_person(label))

    def get_color(self, label: str) -> Color:
        return PERSON_COLOR if self.is_person(label) else LABEL_COLORS.get(label, DEFAULT_COLOR)

    def sort_counts(self, counts: Mapping[str, int]) -> dict[str, int]:
        """Sort by descending priority, then by descending count."""
        return dict(sorted(counts.items(), key=lambda item: (-self.get_priority(item[0]), -item[1], item[0])))


def get_priority(label: str, *, is_person: bool, is_watched: bool = False) -> Priority:
    if is_person:
        return Priority.PERSON
    if is_watched:
        return Priority.WATCHED
    return Priority.UNKNOWN if label == UNKNOWN_LABEL else Priority.OTHER
