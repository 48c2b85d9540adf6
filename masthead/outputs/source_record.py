"""A source's observations and coverage area, stored so that a merged report needs no second analysis."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from masthead.outputs.clock import Clock
from masthead.outputs.directory import ResultDirectory
from masthead.outputs.observations import Observation
from masthead.outputs.summary import SUMMARY_FILE, RunSummary, ScanSummary
from masthead_shared.geolocation.coverage import CoverageArea, to_geojson_geometry

RECORD_FILE = ".masthead-observations"
"""JSON lines: a `RecordHeader`, then each `Observation`."""


@dataclass(frozen=True)
class RecordHeader:
    fingerprint: str
    """A digest of the input files and the settings."""
    is_scan: bool = False
    end: Clock = field(default_factory=Clock)
    """Its time 0 is the end of the source."""
    coverage_geometry: dict[str, Any] | None = None
    """In GeoJSON."""


@dataclass(frozen=True)
class SourceRecord:
    name: str
    """Of the result directory."""
    header: RecordHeader
    summary: RunSummary | ScanSummary
    observations: list[Observation]


def write_record(
    directory: ResultDirectory,
    header: RecordHeader,
    coverage_area: CoverageArea,
    observations: Iterable[Observation],
) -> None:
    if (geometry := coverage_area.compute_geometry()) is not None:
        header = replace(header, coverage_geometry=to_geojson_geometry(geometry))
    items: Iterator[RecordHeader | Observation] = chain([header], observations)
    lines = (json.dumps(asdict(item), default=lambda jpeg: b64encode(jpeg).decode()) + "\n" for item in items)
    directory.replace_file(RECORD_FILE, lines)


def read_record(directory: Path) -> SourceRecord | None:
    """Return None if `directory` has no readable record."""
    adapter = TypeAdapter(Observation)
    try:
        with (directory / RECORD_FILE).open() as file:
            header = TypeAdapter(RecordHeader).validate_python(json.loads(file.readline()))
            observations = [
                adapter.validate_python(
                    fields
                    | {"thumbnail_jpeg": b64decode(fields["thumbnail_jpeg"]), "directory": directory.name}
                )
                for fields in map(json.loads, file)
            ]
        summary_type = ScanSummary if header.is_scan else RunSummary
        summary = summary_type.model_validate(json.loads((directory / SUMMARY_FILE).read_bytes()))
    except OSError, ValueError, TypeError, KeyError:
        return None
    return SourceRecord(directory.name, header, summary, observations)
