"""A small compacted topic, materialized as a table."""

from contextlib import suppress
from threading import Lock

from google.protobuf.message import DecodeError

from masthead_shared.kafka.clients import REQUEST_TIMEOUT_S, KafkaConnection, read_to_end
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.streams_pb2 import StreamRecord
from masthead_shared.v1.upload_pb2 import UploadRecord


class CompactedTable[Row: (StreamRecord, UploadRecord)]:
    """Thread-safe. A consistent read includes every earlier write of any replica, or raises KafkaError."""

    def __init__(self, cluster: KafkaConnection, topic: str, row_type: type[Row]) -> None:
        self._cluster = cluster
        self._row_type: type[Row] = row_type
        self._partition = cluster.topics.list_partitions(topic)[0]
        self._consumer = cluster.create_consumer(fetch_max_wait_ms=5000)
        self._consumer.assign([self._partition])
        self._rows: dict[str, Row] = {}
        self._is_loaded, self._lock = False, Lock()

    def read(self, *, is_consistent: bool = True) -> dict[str, Row]:
        """Return the rows by key, oldest first. The caller must not mutate them.

        A read that is not consistent does not block and may miss recent writes. It leaves a fetch pending at
        the broker, which would delay a consistent read, so use a separate table for each mode.
        """
        with self._lock:
            if is_consistent or not self._is_loaded:
                records = read_to_end(self._consumer, [self._partition])
            else:
                records = self._consumer.poll(0).get(self._partition, ())
            for record in records:
                key = (record.key or b"").decode(errors="replace")
                if record.value is None:
                    self._rows.pop(key, None)
                    continue
                with suppress(DecodeError):
                    row = self._row_type.FromString(record.value)
                    if row.format_version == FORMAT_VERSION:
                        self._rows[key] = row
            self._is_loaded = True
            return dict(self._rows)

    def write(self, key: str, row: Row | None) -> None:
        """A `row` of None deletes `key`."""
        producer = self._cluster.create_producer()
        producer.send(self._partition, key, None if row is None else row.SerializeToString())
        producer.flush(REQUEST_TIMEOUT_S)

    def close(self) -> None:
        with self._lock:
            self._consumer.close()
