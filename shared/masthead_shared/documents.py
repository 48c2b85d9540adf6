"""Reads a user's JSON or TOML file, with limits on its size and nesting depth."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from masthead_shared.errors import MastheadError

MAX_DEPTH = 32
_DEEP_TOML_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}"""
)
"""tomllib's memory use is quadratic in the number of parts of a dotted key."""


def read_json(path: Path, *, max_bytes: int, resolution: str) -> Any:
    """`resolution` is the sentence that ends each error message."""
    return _read_document(path, "JSON", json.loads, max_bytes, resolution)


def read_toml(path: Path, *, max_bytes: int, resolution: str) -> dict[str, Any]:
    """`resolution` is the sentence that ends each error message."""
    return _read_document(path, "TOML", _parse_toml, max_bytes, resolution)


def _read_document[Document](
    path: Path, format_name: str, parse_text: Callable[[str], Document], max_bytes: int, resolution: str
) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)  # a pipe or a device reports no size
        if len(content) > max_bytes:
            raise MastheadError(f"{path}: exceeds {max_bytes / 1e6:g} MB. {resolution}")
        document = parse_text(content.decode("utf-8-sig"))
        _check_depth(document)
    except OSError as error:
        raise MastheadError(f"{path}: {error.strerror}. {resolution}") from error
    except UnicodeError as error:
        raise MastheadError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise MastheadError(f"{path}: is nested over {MAX_DEPTH} levels deep. {resolution}") from error
    except ValueError as error:
        raise MastheadError(f"{path}: is not {format_name}: {str(error)[:200]}. {resolution}") from error
    return document


def _parse_toml(text: str) -> dict[str, Any]:
    if _DEEP_TOML_KEY.search(text):
        raise RecursionError
    return tomllib.loads(text)


def _check_depth(value: object, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for child in value.values() if isinstance(value, dict) else value:
            _check_depth(child, depth + 1)
