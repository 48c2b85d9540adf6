"""Derives stream names, which also name the result directories, from source locations."""

import os
import unicodedata
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from masthead_shared.security.urls import derive_stream_name, is_url

_MAX_NAME_BYTES = 200


def derive_stream_names(locations: Sequence[str]) -> list[str]:
    """Return a unique name per location. Duplicates, compared case-insensitively, are numbered from 2."""
    base_names = [_get_base_name(location) for location in locations]
    reserved = set(map(_normalize_name, base_names))
    assigned: dict[str, str] = {}
    for base_name in base_names:
        name = base_name
        if _normalize_name(name) in assigned:
            candidates = (f"{base_name}-{number}" for number in count(2))
            name = next(candidate for candidate in candidates if _normalize_name(candidate) not in reserved)
            reserved.add(_normalize_name(name))
        assigned[_normalize_name(name)] = name
    return list(assigned.values())


def _get_base_name(location: str) -> str:
    if is_url(location):
        location = f"{derive_stream_name(location)}.url"
    path = Path(os.path.abspath(location))  # noqa: PTH100 (resolve() would use a symlink's target name)
    name = path.name if path.is_dir() else path.stem
    name = "".join(character if character.isprintable() else "_" for character in name)
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").strip(". ") or "stream"


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
