"""Validates the person and watched labels against the detector model's classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from masthead.settings import Settings
from masthead_shared.errors import MastheadError
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL


def check_class_roles(settings: Settings) -> list[str]:
    """Raise for a label that the model lacks, which would otherwise silently disable its alerts.

    Return warnings, which apply only to commands that produce alerts.
    """
    fuser = settings.fuser
    explicit_fields = fuser.model_dump(include={"person_labels", "watched_labels"}, exclude_unset=True)
    if not (explicit_fields or settings.detector.model or fuser.zones_file):
        return []
    from masthead_detector.stage import load_detector_model

    classes = load_detector_model(settings.detector).card.classes
    for field, labels in explicit_fields.items():
        for label in labels:
            if label not in (*classes, UNKNOWN_LABEL):
                raise MastheadError(
                    f"fuser.{field}: the model has no class {label!r}. Choose from {', '.join(classes)}."
                )
    if fuser.zones_file:
        _check_zone_labels(fuser.zones_file, (*classes, UNKNOWN_LABEL))
    if set(classes) & {*fuser.person_labels, *fuser.watched_labels}:
        return []
    return [f"None of the model's classes ({', '.join(classes)}) raises an alert. See --person and --watch."]


def _check_zone_labels(zones_file: Path, classes: Sequence[str]) -> None:
    from masthead_shared.geolocation.zones import read_zones  # lazy, because it imports shapely

    for zone in read_zones(zones_file):
        for label in zone.labels:
            if not any(map(replace(zone, labels=(label,)).is_watching, classes)):
                raise MastheadError(
                    f"{zones_file}: zone {zone.name} names the class {label!r}, which the model lacks. "
                    f"Choose from {', '.join(classes)}."
                )
