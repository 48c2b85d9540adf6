"""Prometheus metrics. No label contains a stream name, so cardinality is independent of the stream count."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Counter, Gauge, Histogram, start_http_server

from masthead_shared.errors import MastheadError
from masthead_shared.security.exposure import check_exposure
from masthead_shared.settings import ClusterSettings
from masthead_shared.tracks.enum_names import EnumNames
from masthead_shared.v1.dead_letter_pb2 import DeadLetterReason

_DURATION_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.4, 0.7, 1, 2, 5, 10, 30)
_BUSY_WINDOW_S = 5
DEAD_LETTER_REASONS = EnumNames(DeadLetterReason.DESCRIPTOR)

LAG = Gauge("masthead_lag_segments", "Segments waiting in this replica's partitions.", ["service"])
FRAME_AGE = Histogram(
    "masthead_frame_age_seconds",
    "Time from ingest to the end of this stage, for live keyframes.",
    ["service"],
    buckets=_DURATION_BUCKETS_S,
)
STAGE_TIME = Histogram(
    "masthead_stage_seconds", "Time to process one batch.", ["service"], buckets=_DURATION_BUCKETS_S
)
BUSY_FRACTION = Gauge("masthead_busy_share", "Fraction of recent time spent on batches.", ["service"])
FRAMES = Counter("masthead_frames", "Frames processed by this service.", ["service"])
SHED_FRAMES = Counter(
    "masthead_shed_frames", "Frames shed to limit the latency of live streams.", ["service"]
)
LOST_FRAMES = Counter("masthead_lost_frames", "Frames missing from Redis or in dead letters.", ["service"])
OVERFLOW_OBJECTS = Counter(
    "masthead_overflow_objects", "Objects over a limit and not tracked, summed over keyframes.", ["service"]
)
DEAD_LETTERS = Counter(
    "masthead_dead_letters", "Messages sent to the dead-letter topic.", ["service", "reason"]
)
STREAMS = Gauge("masthead_streams", "Streams running or waiting on this ingest replica.", ["state"])
RETAINED_BYTES = Gauge("masthead_held_bytes", "Frame data in Redis for this ingest replica's streams.")


def initialize_counters(service: str) -> None:
    """Export zeros, because `increase()` ignores a counter's first sample and would miss the first loss."""
    for counter in FRAMES, SHED_FRAMES, LOST_FRAMES, OVERFLOW_OBJECTS:
        counter.labels(service)
    for number, name in DEAD_LETTER_REASONS.items():
        if number:
            DEAD_LETTERS.labels(service, name)


def serve_metrics(settings: ClusterSettings) -> int:
    """Start the metrics HTTP server and return its port."""
    check_exposure(
        "cluster.metrics_host",
        settings.metrics_host,
        is_protected=settings.metrics_allow_unauthenticated,
        resolution="Set cluster.metrics_allow_unauthenticated to allow this.",
    )
    try:
        server, _ = start_http_server(settings.metrics_port, settings.metrics_host)
    except OSError as error:
        raise MastheadError(
            f"cluster.metrics_port: cannot listen on {settings.metrics_host}:{settings.metrics_port} "
            f"({error.strerror}). Choose another address."
        ) from error
    return server.server_port


class UtilizationMeter:
    def __init__(self, service: str) -> None:
        self._utilization, self._batch_durations = BUSY_FRACTION.labels(service), STAGE_TIME.labels(service)
        self._window_start_s, self._busy_s = time.monotonic(), 0.0

    @contextmanager
    def measure_batch(self) -> Iterator[None]:
        start_s = time.monotonic()
        yield
        duration_s = time.monotonic() - start_s
        self._batch_durations.observe(duration_s)
        self._busy_s += duration_s

    def update_utilization(self) -> None:
        elapsed_s = time.monotonic() - self._window_start_s
        if elapsed_s >= _BUSY_WINDOW_S:
            self._utilization.set(self._busy_s / elapsed_s)
            self._window_start_s, self._busy_s = time.monotonic(), 0.0
