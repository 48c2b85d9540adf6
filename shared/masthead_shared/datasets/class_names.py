"""Maps the class names of datasets and detectors to one set of canonical names."""

import re
from collections.abc import Mapping

_ALIASES = {
    "swimmer": "person people human swimmer_with_life_jacket floater surfer person_in_water",
    "boat": "jetski jet_ski ship vessel sailboat kayak canoe yacht motorboat",
    "float": "buoy life_saving_appliances life_saving_appliance life_buoy lifebuoy life_jacket lifejacket",
    "": "ignored ignore",
}
_CANONICAL_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}


def resolve_class_name(name: str, overrides: Mapping[str, str]) -> str:
    """Returns the canonical name, or "" for an ignored class.

    `overrides` take precedence over the built-in aliases. One that maps a name to itself disables its alias.
    """
    normalized = normalize_class_name(name)
    for source, target in overrides.items():
        if normalize_class_name(source) == normalized:
            target = normalize_class_name(target)
            return target if target == normalized else _CANONICAL_NAMES.get(target, target)
    return _CANONICAL_NAMES.get(normalized, normalized)


def normalize_class_name(name: str) -> str:
    """Removes differences of case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())
