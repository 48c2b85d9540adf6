"""A compact log of the messages that the cluster published for one stream."""

from array import array

import numpy as np
from google.protobuf.timestamp_pb2 import Timestamp

from masthead_shared.arrays import Array
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED, End
from masthead_shared.v1.streams_pb2 import StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

FRAME_KINDS = ("analysed", "shed", "lost")
ROW_DTYPE = np.dtype(
    [(name, "f8") for name in ("time_s", *FRAME_KINDS, "ingested_utc_s", "published_utc_s", "received_utc_s")]
)
"""Frames are `lost` if they are in a gap whose cause is not shedding."""


class StreamLog:
    """One thread may call `add` while other threads read."""

    def __init__(self, name: str) -> None:
        self.name, self.status = name, StreamStatus()
        self.start_utc_s = 0.0
        """UTC time of stream time 0, by ingest's clock. It is 0 if the stream never started."""
        self.end: End | None = None
        self.retained_updates: list[TrackUpdate] | None = None
        """While this is a list, complete updates are appended to it."""
        self._values, self._analyzed_frame_count, self._next_sequence = array("d"), 0, 0

    def add(self, message: TrackUpdate | StreamStatus, received_utc_s: float) -> None:
        if isinstance(message, StreamStatus):
            self.status = message
            self.start_utc_s = self.start_utc_s or _to_seconds(message.start_time)
            return
        if message.header.sequence < self._next_sequence:
            return
        gap, analyzed_count = message.gap, message.frames_analysed - self._analyzed_frame_count
        shed_count = gap.frames if gap.cause == GAP_CAUSE_SHED else 0
        times_s = _to_seconds(message.header.ingest_time), _to_seconds(message.publish_time), received_utc_s
        self._values.extend(
            [message.header.time_s, analyzed_count, shed_count, gap.frames - shed_count, *times_s]
        )
        self._analyzed_frame_count, self._next_sequence = message.frames_analysed, message.header.sequence + 1
        if (kept := self.retained_updates) is not None:
            kept.append(message)
        if message.HasField("end"):
            self.end = message.end

    def get_rows(self) -> Array:
        """Return one `ROW_DTYPE` record per update."""
        return np.frombuffer(self._values.tobytes(), ROW_DTYPE)


def _to_seconds(timestamp: Timestamp) -> float:
    return timestamp.seconds + timestamp.nanos / 1e9
