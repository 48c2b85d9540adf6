"""The registry of streams, stored in a compacted topic."""

import math
import uuid

from masthead_ingest.cluster.url_cipher import UrlCipher
from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.table import CompactedTable
from masthead_shared.security.urls import is_url, redact_location
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.streams_pb2 import StreamRecord

MAX_NAME_LENGTH = 200
MAX_RECORD_BYTES = 8000


class StreamExistsError(MastheadError):
    pass


class NoSuchStreamError(MastheadError):
    pass


class TooManyStreamsError(MastheadError):
    pass


class StreamRegistry:
    """Thread-safe. Each call sees every earlier write of any replica, or raises KafkaError."""

    def __init__(self, cluster: ClusterConnection) -> None:
        self._table = CompactedTable(cluster, cluster.topics.streams, StreamRecord)
        self._max_streams = cluster.settings.player.max_listed_streams
        self.cipher = UrlCipher(cluster)

    def list_streams(self, *, is_consistent: bool = True) -> list[StreamRecord]:
        """Return read-only records, oldest first, including removed streams whose runs have not ended."""
        return [
            record
            for key, record in self._table.read(is_consistent=is_consistent).items()
            if record.run_id == key
        ]

    def find_stream(self, stream: str) -> StreamRecord | None:
        return next(
            (record for record in self.list_streams() if record.stream == stream and not record.removed), None
        )

    def add_stream(self, requested: StreamRecord) -> StreamRecord:
        """Return the stored record. The caller checks that the source is allowed. Can raise RedisError."""
        _validate_record(requested)
        if len(self.list_streams()) >= self._max_streams:
            raise TooManyStreamsError(
                f"{requested.stream}: the cluster has its limit of {self._max_streams} streams. "
                "Remove one, or raise player.max_listed_streams."
            )
        record = StreamRecord()
        record.CopyFrom(requested)
        record.format_version, record.run_id, record.removed = FORMAT_VERSION, uuid.uuid4().hex, False
        record.add_time.GetCurrentTime()
        self.cipher.encrypt_record(record)
        if self.find_stream(record.stream) is None:
            self._table.write(record.run_id, record)
            first = self.find_stream(record.stream)  # The topic's order decides between concurrent additions.
            if first is None or first.run_id == record.run_id:
                return record
            self.delete_run(record.run_id)
        raise StreamExistsError(f"{record.stream}: is already playing. Remove it, or choose another name.")

    def remove_stream(self, stream: str, run_id: str = "") -> StreamRecord:
        """Mark the stream as removed, if `run_id` is empty or matches. Its run then ends as partial."""
        current = self.find_stream(stream)
        if current is None or run_id not in ("", current.run_id):
            raise NoSuchStreamError(f"{stream}: is not playing. List the streams to see their names.")
        record = redact_record(current)
        record.removed = True
        self._table.write(record.run_id, record)
        return record

    def delete_run(self, run_id: str) -> None:
        """Delete the record of a run that has ended."""
        self._table.write(run_id, None)

    def close(self) -> None:
        self._table.close()


def redact_record(record: StreamRecord) -> StreamRecord:
    """Return a copy without the URL's secrets. Version 0.1.0 stored `location` unredacted."""
    redacted = StreamRecord()
    redacted.CopyFrom(record)
    redacted.ClearField("encrypted_location")
    if record.HasField("location"):
        redacted.location = redact_location(record.location)
    return redacted


def _validate_record(record: StreamRecord) -> None:
    if not (0 < len(record.stream) <= MAX_NAME_LENGTH and record.stream.isprintable()):
        raise MastheadError(
            f"A stream's name must be 1 to {MAX_NAME_LENGTH} printable characters. Rename it."
        )
    if record.WhichOneof("source") is None:
        raise MastheadError(f"{record.stream}: has no source. Name a video file, a directory or a URL.")
    if record.HasField("fps") and not 0.001 <= record.fps <= 1000:
        raise MastheadError(f"{record.stream}: fps is {record.fps:g}. Use a rate from 0.001 to 1000.")
    if record.loop_s and not (record.paced and 0 < record.loop_s < math.inf and not is_url(record.location)):
        raise MastheadError(
            f"{record.stream}: loop_s is {record.loop_s:g}, but "
            "only a paced recording can loop, for a time above 0 s."
        )
    if record.ByteSize() > MAX_RECORD_BYTES:
        raise MastheadError(
            f"{record.stream}: its record is over {MAX_RECORD_BYTES} bytes. Shorten its source."
        )
