"""Conversions of wall-clock times. Times in seconds are relative to the Unix epoch."""

from datetime import UTC, datetime

from google.protobuf.timestamp_pb2 import Timestamp

from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.tracks_pb2 import TrackUpdate


def to_epoch_s(timestamp: Timestamp) -> float:
    return timestamp.seconds + timestamp.nanos / 1e9


def to_datetime(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def to_wall_time_s(message: TrackUpdate | Alert, stream_time_s: float) -> float:
    """Return the wall-clock time at which `stream_time_s` of the message's stream was analyzed."""
    return to_epoch_s(message.publish_time) - max(message.header.time_s - stream_time_s, 0)
