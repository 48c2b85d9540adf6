"""Stores uploaded recordings in Kafka, so that any ingest replica can take over their streams."""

import logging
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from copy import deepcopy
from threading import Event

from grpc import StatusCode
from kafka import TopicPartition
from kafka.errors import KafkaError

from masthead_ingest.cluster.registry import StreamRegistry
from masthead_ingest.uploads.validation import check_contents, validate_chunks
from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.clients import (
    REQUEST_TIMEOUT_MS,
    REQUEST_TIMEOUT_S,
    create_admin_client,
    read_to_end,
)
from masthead_shared.kafka.table import CompactedTable
from masthead_shared.rpc.settings import SourceSettings
from masthead_shared.rpc.status import CallError
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.upload_pb2 import UploadChunk, UploadContents, UploadRecord

_MAX_RECORD_BYTES = 512_000
_MAX_UNACKNOWLEDGED_RECORDS = 16
_CLEANUP_INTERVAL_S = 2
_log = logging.getLogger(__name__)


class UploadStore:
    """Thread-safe. As a worker, it deletes released and expired uploads."""

    name = "upload cleaner"
    healthy = True

    def __init__(
        self, cluster: ClusterConnection, registry: StreamRegistry, settings: SourceSettings
    ) -> None:
        self._cluster, self._registry, self._settings = cluster, registry, settings
        self._index = CompactedTable(cluster, cluster.topics.upload_index, UploadRecord)

    def store_upload(self, contents: UploadContents, chunks: Iterable[UploadChunk]) -> str:
        """Return the upload id after Kafka has acknowledged every chunk."""
        check_contents(contents)
        self._check_quota(contents.size_bytes)
        upload = UploadRecord(format_version=FORMAT_VERSION, id=uuid.uuid4().hex, contents=contents)
        partition = self._cluster.topics.get_partition(self._cluster.topics.uploads, upload.id)
        upload.partition, upload.first_offset = (
            partition.partition,
            self._fetch_end_offsets([partition])[partition],
        )
        self._save_record(upload)  # first, so that every chunk has an index record
        try:
            upload.chunks = self._send_chunks(upload, validate_chunks(contents, chunks, self._settings))
        except BaseException:
            upload.released = True
            raise
        finally:
            self._save_record(upload)
        return upload.id

    def check_available(self, upload_id: str) -> None:
        upload = self._index.read().get(upload_id)
        if (
            upload is None
            or upload.released
            or not upload.chunks
            or self._is_obsolete(upload, self._get_used_ids())
        ):
            raise CallError(StatusCode.NOT_FOUND, "upload_id: is unknown or was released. Upload it again.")

    def release_upload(self, upload_id: str) -> None:
        """Idempotent."""
        if existing := self._index.read().get(upload_id):
            upload = deepcopy(existing)
            upload.released = True
            self._save_record(upload)

    def read_upload(self, upload_id: str) -> tuple[UploadContents, Iterator[UploadChunk]]:
        upload = self._index.read().get(upload_id)
        if upload is None:
            raise MastheadError("The upload has been deleted. Send it again.")
        return upload.contents, self._read_chunks(upload)

    def list_uploads(self) -> list[UploadRecord]:
        return list(self._index.read().values())

    def run(self, stop: Event) -> None:
        while not stop.wait(_CLEANUP_INTERVAL_S):
            try:
                self.delete_obsolete()
            except (KafkaError, MastheadError) as error:
                _log.warning("uploads cannot be deleted: %s", error)

    def delete_obsolete(self) -> None:
        """Kafka deletes only a partition's prefix, so chunks remain until all earlier ones are obsolete."""
        if not self._find_obsolete_ids(self.list_uploads()):
            return
        # This read order ensures that every chunk below an end offset has an index record, and that every
        # stream of a released upload is visible.
        truncation_offsets = self._fetch_end_offsets(
            self._cluster.topics.list_partitions(self._cluster.topics.uploads)
        )
        uploads = self.list_uploads()
        obsolete_ids = self._find_obsolete_ids(uploads)
        for upload in uploads:
            if upload.id not in obsolete_ids:
                truncation_offsets[self._get_partition(upload)] = min(
                    truncation_offsets[self._get_partition(upload)], upload.first_offset
                )
        for upload_id in obsolete_ids:
            self._index.write(upload_id, None)
        with closing(create_admin_client(self._cluster.settings)) as admin:
            admin.delete_records(truncation_offsets)

    def close(self) -> None:
        self._index.close()

    def _check_quota(self, size_bytes: int) -> None:
        stored_bytes = sum(upload.contents.size_bytes for upload in self.list_uploads())
        for name, limit, total in (
            ("max_upload_megabytes", self._settings.max_upload_megabytes, size_bytes),
            (
                "max_all_uploads_megabytes",
                self._settings.max_all_uploads_megabytes,
                stored_bytes + size_bytes,
            ),
        ):
            if total > limit * 1e6:
                raise CallError(
                    StatusCode.RESOURCE_EXHAUSTED,
                    f"An upload of {size_bytes / 1e6:.1f} MB exceeds the cluster's limit of {limit:g} MB. "
                    f"Send less, or raise sources.{name}.",
                )

    def _send_chunks(self, upload: UploadRecord, chunks: Iterable[UploadChunk]) -> int:
        producer, record_count = self._cluster.create_producer(), 0
        record_bytes = min(_MAX_RECORD_BYTES, self._cluster.settings.topics.max_message_bytes // 2)
        for chunk in chunks:
            if _get_age_s(upload) > self._settings.keep_unused_upload_s:
                raise CallError(StatusCode.ABORTED, "The upload stalled and was dropped. Send it again.")
            if _get_age_s(upload) > self._settings.keep_unused_upload_s / 10:
                self._save_record(upload)
            data = chunk.data
            for start in range(0, len(data) or 1, record_bytes):
                part = UploadChunk(path=chunk.path, data=data[start : start + record_bytes])
                producer.send(
                    self._get_partition(upload), f"{upload.id}/{record_count}", part.SerializeToString()
                )
                record_count += 1
                if record_count % _MAX_UNACKNOWLEDGED_RECORDS == 0:
                    producer.flush(REQUEST_TIMEOUT_S)
        producer.flush(REQUEST_TIMEOUT_S)
        return record_count

    def _read_chunks(self, upload: UploadRecord) -> Iterator[UploadChunk]:
        partition, record_count = self._get_partition(upload), 0
        with closing(self._cluster.create_consumer(max_partition_fetch_bytes=8_000_000)) as consumer:
            consumer.assign([partition])
            consumer.seek(partition, upload.first_offset)
            for record in read_to_end(consumer, [partition]):
                if record.key == f"{upload.id}/{record_count}".encode():
                    yield UploadChunk.FromString(record.value)
                    record_count += 1
                    if record_count == upload.chunks:
                        return
        raise MastheadError("The upload is older than its topic's retention. Send it again.")

    def _find_obsolete_ids(self, uploads: list[UploadRecord]) -> set[str]:
        """The TTL is extended by 10%, because a stream may be being registered as its upload expires."""
        used_ids = self._get_used_ids() if uploads else set()
        return {upload.id for upload in uploads if self._is_obsolete(upload, used_ids, ttl_factor=1.1)}

    def _is_obsolete(self, upload: UploadRecord, used_ids: set[str], ttl_factor: float = 1) -> bool:
        has_expired = _get_age_s(upload) > ttl_factor * self._settings.keep_unused_upload_s
        return upload.id not in used_ids and (upload.released or has_expired)

    def _get_used_ids(self) -> set[str]:
        return {record.upload_id for record in self._registry.list_streams()}

    def _save_record(self, upload: UploadRecord) -> None:
        upload.update_time.GetCurrentTime()
        self._index.write(upload.id, upload)

    def _get_partition(self, upload: UploadRecord) -> TopicPartition:
        return TopicPartition(self._cluster.topics.uploads, upload.partition)

    def _fetch_end_offsets(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        with closing(self._cluster.create_consumer()) as consumer:
            return dict(consumer.end_offsets(partitions, REQUEST_TIMEOUT_MS))


def _get_age_s(upload: UploadRecord) -> float:
    return time.time() - upload.update_time.ToMicroseconds() / 1e6
