"""The schema of `loadtest.json`. Times are in seconds from the start of the test."""

from datetime import datetime

from pydantic import BaseModel

from masthead_loadtest.replay.plan import Objective
from masthead_loadtest.replay.shapes import Shape

FORMAT_VERSION = 1


class ClusterSample(BaseModel):
    """One sample of the cluster's gauges. Fields whose probe is disabled or failed are empty."""

    time_s: float
    streams: int
    waiting_segments: dict[str, int]
    """Queued segments of the test's own streams, by stage."""
    frame_store_megabytes: float
    memory_megabytes: float | None = None
    """Summed over the processes whose metrics were scraped, as is `cpu_s`."""
    cpu_s: float | None = None
    replicas: dict[str, int] = {}
    """Ready replicas, by service."""
    replicas_wanted: dict[str, int] = {}


class TrafficStatistics(BaseModel):
    """Rates and latencies of the frames that were captured from `start_s` to `end_s`."""

    start_s: float
    end_s: float
    analysed_fps: float
    shed_fps: float
    lost_fps: float
    latency_p50_ms: float | None
    """From the time at which a camera would deliver a keyframe until the fuser publishes its tracks."""
    latency_p95_ms: float | None
    latency_p99_ms: float | None
    latency_max_ms: float | None
    ingest_p95_ms: float | None
    """The part of the latency before the first stage. It grows when decoding falls behind."""


class AccuracyScores(BaseModel):
    """Summed or averaged over the scored streams, on the analyzed frames only."""

    streams: int
    frames: int
    objects: int
    objects_found: int
    hota: float
    recall: float
    id_switches: int
    false_tracks: int


class Check(BaseModel):
    what: str
    measured: str
    limit: str
    passed: bool


class StepResult(BaseModel):
    streams: int
    objective: Objective
    offered_fps: float
    traffic: TrafficStatistics
    shed_percent: float
    """Includes lost frames."""
    fewest_keyframes_a_second: float
    """The minimum over the streams."""
    most_keyframes_a_second: float
    longest_blind_s: float
    """The longest interval between two analyzed keyframes of any stream."""
    cores: float | None
    accuracy: AccuracyScores | None
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


class FrameTotals(BaseModel):
    """Frame counts of the whole test."""

    delivered: int
    """Computed from the clip's timestamps and each stream's final stream time."""
    analysed: int
    shed: int
    lost: int


class GeneratorUsage(BaseModel):
    cores: float
    """CPU cores used by the load generator while the streams played."""
    delivery_p95_ms: float | None
    """Delivery delay of updates to the generator, relative to the fastest. It is not part of latency."""


class LoadTestResults(BaseModel):
    format_version: int = FORMAT_VERSION
    masthead_version: str
    versions: dict[str, str]
    """The version of each stage's settings and model."""
    start_time: datetime
    cluster: str
    video: str
    width: int
    height: int
    frame_rate: float
    simulated: bool
    shape: Shape
    partial: bool
    partial_reason: str
    passed: bool
    most_streams: int | None
    """The highest stream count of any step that met the objective."""
    checks: list[Check]
    warnings: list[str]
    steps: list[StepResult]
    frames: FrameTotals
    generator: GeneratorUsage
    traffic: list[TrafficStatistics]
    moments: list[ClusterSample]
