"""The path of a recording, with those of its optional input files."""

from pathlib import Path
from typing import NamedTuple


class Recording(NamedTuple):
    source: Path
    detections: Path | None = None
    telemetry: Path | None = None
