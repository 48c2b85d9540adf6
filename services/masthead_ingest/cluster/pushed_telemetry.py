"""Queues telemetry in Redis, from the replica that received the call to the one that owns the stream."""

from collections.abc import Sequence
from typing import cast

from redis import RedisError

from masthead_ingest.telemetry.reading import MESSAGE_FIELDS, VALUE_RANGES
from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.v1.streams_pb2 import TelemetrySample

MAX_SAMPLES = 1000
"""Per call, and per stream in the queue, from which the oldest are evicted."""
MAX_SKEW_S = 60
_TTL_S = 30


class PushedTelemetry:
    def __init__(self, cluster: ClusterConnection, run_id: str) -> None:
        self._redis, self._key = cluster.redis, f"{cluster.settings.cluster.prefix}:telemetry:{run_id}"

    def push_samples(self, samples: Sequence[TelemetrySample]) -> None:
        """Queue all of `samples` or none. Raises RedisError."""
        if not 0 < len(samples) <= MAX_SAMPLES:
            raise MastheadError(f"samples: there are {len(samples)}. Send 1 to {MAX_SAMPLES} in a call.")
        values = [_validate_sample(sample).SerializeToString() for sample in samples]
        with self._redis.pipeline() as pipeline:
            pipeline.rpush(self._key, *values)
            pipeline.ltrim(self._key, -MAX_SAMPLES, -1)
            pipeline.expire(self._key, _TTL_S)
            pipeline.execute()

    def pop_samples(self) -> list[TelemetrySample]:
        try:
            values = cast(list[bytes] | None, self._redis.lpop(self._key, MAX_SAMPLES))
        except RedisError:  # Frames cannot be stored either, which the stream's status reports.
            return []
        return [TelemetrySample.FromString(value) for value in values or []]


def _validate_sample(sample: TelemetrySample) -> TelemetrySample:
    """Return a copy with `time` set and unknown fields removed."""
    validated = TelemetrySample(telemetry=sample.telemetry)
    validated.DiscardUnknownFields()
    validated.time.GetCurrentTime()
    if sample.HasField("time"):
        if abs(skew_s := sample.time.seconds - validated.time.seconds) > MAX_SKEW_S:
            raise MastheadError(
                f"time: is {skew_s:+} s from the cluster's clock. Send UTC within {MAX_SKEW_S} s, or omit it."
            )
        validated.time.FromNanoseconds(sample.time.seconds * 10**9 + sample.time.nanos)
    for name in MESSAGE_FIELDS:
        (minimum, maximum), value = VALUE_RANGES[name], getattr(sample.telemetry, name)
        if sample.telemetry.HasField(name) and not minimum <= value <= maximum:  # type: ignore[arg-type]
            raise MastheadError(f"{name}: is {value:g}. Send {minimum} to {maximum}, or omit it.")
    return validated
