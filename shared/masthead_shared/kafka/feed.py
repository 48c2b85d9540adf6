"""Consumes the public topics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal

from cachetools import FIFOCache
from google.protobuf.message import DecodeError
from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from masthead_shared.kafka.clients import REQUEST_TIMEOUT_MS, KafkaConnection, read_to_end
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.dead_letter_pb2 import DeadLetter
from masthead_shared.v1.streams_pb2 import StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

PublishedMessage = TrackUpdate | Alert | StreamStatus | DeadLetter
StartPosition = Literal["earliest", "latest"] | datetime | Mapping[TopicPartition, int]
"""A datetime is a publication time. A mapping is the `position` of an earlier feed."""


class Feed:
    """Deduplicated messages, ordered per stream and topic. Not thread-safe. The caller must close it."""

    def __init__(
        self,
        cluster: KafkaConnection,
        message_types: Sequence[type[PublishedMessage]] = (TrackUpdate, Alert, StreamStatus),
        *,
        stream: str | None = None,
        start: StartPosition = "latest",
        deduplication_window: int = 100_000,
    ) -> None:
        """The start offsets are resolved before this returns, so no later message is missed."""
        topics = cluster.topics
        topic_by_type = {
            TrackUpdate: topics.tracks,
            Alert: topics.alerts,
            StreamStatus: topics.status,
            DeadLetter: topics.dead_letters,
        }
        self._type_by_topic = {topic_by_type[message_type]: message_type for message_type in message_types}
        self._key = None if stream is None else stream.encode()
        self._partitions = [
            partition
            for topic in self._type_by_topic
            for partition in topics.list_partitions(topic)
            if stream is None or partition == topics.get_partition(topic, stream)
        ]
        self._seen_ids: FIFOCache[tuple[str, str], None] = FIFOCache(deduplication_window)
        self._consumer = cluster.create_consumer()
        try:
            self._consumer.assign(self._partitions)
            self.position = self._resolve_offsets(start)
            """The next offset of each partition. Pass it as `start` to resume."""
            for partition, offset in self.position.items():
                self._consumer.seek(partition, offset)
        except BaseException:
            self.close()
            raise

    def poll(self, timeout_s: float) -> list[PublishedMessage]:
        """Return as soon as records arrive. The result can be empty before `timeout_s` has elapsed."""
        batches = self._consumer.poll(round(timeout_s * 1000))
        return list(self._decode_records(record for records in batches.values() for record in records))

    def catch_up(self) -> list[PublishedMessage]:
        """Return all messages published before this call. After an ENDED status, that completes the run."""
        return list(self.replay())

    def replay(self, *, excluded_type: type[PublishedMessage] | None = None) -> Iterator[PublishedMessage]:
        """Like `catch_up`, but lazy. Messages of `excluded_type` remain unread for a later call."""
        paused = [each for each in self._partitions if self._type_by_topic[each.topic] is excluded_type]
        self._consumer.pause(*paused)
        if active := [partition for partition in self._partitions if partition not in paused]:
            yield from self._decode_records(read_to_end(self._consumer, active))
        self._consumer.resume(*paused)

    def close(self) -> None:
        self._consumer.close()

    def _resolve_offsets(self, start: StartPosition) -> dict[TopicPartition, int]:
        consumer, partitions = self._consumer, self._partitions
        if start == "earliest" or isinstance(start, Mapping):
            offsets = dict(consumer.beginning_offsets(partitions, REQUEST_TIMEOUT_MS))
            requested = start if isinstance(start, Mapping) else {}
            return {each: max(requested.get(each, 0), first) for each, first in offsets.items()}
        offsets = dict(consumer.end_offsets(partitions, REQUEST_TIMEOUT_MS))
        if isinstance(start, datetime):
            times_ms = dict.fromkeys(partitions, max(0, int(start.timestamp() * 1000)))
            first_records = consumer.offsets_for_times(times_ms, REQUEST_TIMEOUT_MS)
            offsets |= {partition: first.offset for partition, first in first_records.items() if first}
        return offsets

    def _decode_records(self, records: Iterable[ConsumerRecord]) -> Iterator[PublishedMessage]:
        for record in records:
            self.position[TopicPartition(record.topic, record.partition)] = record.offset + 1
            if self._key not in (None, record.key):
                continue
            try:
                message = self._type_by_topic[record.topic].FromString(record.value or b"")
            except DecodeError:
                continue
            if message.id and (record.topic, message.id) not in self._seen_ids:
                self._seen_ids[record.topic, message.id] = None
                yield message
