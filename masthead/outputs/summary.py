"""The contents of `summary.json`."""

import json
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, Field

from masthead.outputs.directory import FORMAT_VERSION

SUMMARY_FILE = "summary.json"
UNFINISHED_REASON = "it is still going, or was killed"


class VersionedDocument(BaseModel):
    """A JSON file that records its format version and the Masthead version that wrote it."""

    format_version: int = FORMAT_VERSION
    masthead_version: str = Field(default_factory=lambda: version("masthead"))

    def to_json(self) -> str:
        return json.dumps(self.model_dump(), indent=2) + "\n"


class Summary(VersionedDocument):
    partial: bool = True
    partial_reason: str = UNFINISHED_REASON
    simulated: bool = False
    versions: dict[str, str] = {}
    """Digest of each stage's settings and model."""
    labels: dict[str, int] = {}
    """The count of tracks or merged objects by label, people first."""
    people: int = 0
    searched_m2: int = 0
    """The area analyzed at a resolution sufficient to detect a swimmer. 0 without full telemetry."""


class RecordingPart(BaseModel):
    file: str
    start_s: float


class GapSummary(BaseModel):
    start_s: float
    end_s: float
    frames: int
    cause: str
    detail: str


class RunSummary(Summary):
    source: str
    parts: list[RecordingPart] = []
    """The files of a joined recording."""
    stream: str = ""
    run_id: str = ""
    replay: bool = False
    capture_time: str | None = None
    """The capture time of the first frame, in UTC."""
    width: int = 0
    height: int = 0
    frame_rate: float = 0
    frames: int = 0
    """The number of analyzed frames."""
    duration_s: float = 0
    not_analysed_s: float = 0
    gaps: list[GapSummary] = []
    tracks: int = 0
    most_people_at_once: int = 0
    people_lost_in_view: int = 0
    alerts: int = 0
    tracks_with_position: int = 0
    video: str | None = None
    video_error: str = ""
    timing: dict[str, Any] = {}


class SkippedImage(BaseModel):
    file: str
    reason: str


class MergedSummary(Summary):
    possible_people: int = 0
    """The number of people detected only below `scan_firm_score`, which `people` excludes."""
    objects: int = 0
    objects_with_position: int = 0
    observations: int = 0
    images: int = 0


class ScanSummary(MergedSummary):
    images_with_people: int = 0
    anomalies: int = 0
    firm_score: float | None = None
    """The value of `scan_firm_score`. None in the output of version 0.1."""
    skipped: list[SkippedImage] = []


class SourceSummary(BaseModel):
    directory: str
    source: str
    content: str
    people: int
    omissions: list[str]
    """Descriptions of what was not analyzed."""


class SkippedSource(BaseModel):
    directory: str
    source: str
    reason: str


class SearchSummary(MergedSummary):
    """Of a merged report. The frame, track and time totals are sums over the sources."""

    sources: list[SourceSummary]
    skipped: list[SkippedSource] = []
    people_lost_in_view: int = 0
    frames: int = 0
    tracks: int = 0
    duration_s: float = 0
    not_analysed_s: float = 0
