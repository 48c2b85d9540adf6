"""A cluster's journal, stored in a compacted Kafka topic."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from threading import Condition, Event

from google.protobuf.message import DecodeError
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError

from masthead_gateway.state.store import GatewayState
from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.clients import read_to_end
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.tracks.enum_names import PERSON_REASONS
from masthead_shared.v1.console_pb2 import JournalEntry

SAVE_TIMEOUT_S = 5.0
_log = logging.getLogger(__name__)


class TopicJournal:
    """Entries are applied only when read from the topic, so all gateways agree on the latest verdict."""

    def __init__(self, cluster: ClusterConnection, state: GatewayState) -> None:
        """Apply the entries that are already in the topic."""
        self._cluster, self._state = cluster, state
        self._partition = cluster.topics.list_partitions(cluster.topics.verdicts)[0]
        self._record_applied = Condition()
        self._record_times_s: dict[str, float] = {}
        """The time at which each key in the topic was last written."""
        self._recent_values: deque[bytes] = deque(maxlen=1000)
        self._consumer = cluster.create_consumer()
        self._consumer.assign([self._partition])
        try:
            for record in read_to_end(self._consumer, [self._partition]):
                self._apply_record(record)
        except KafkaError as error:
            self._consumer.close()
            raise MastheadError(f"{self._partition.topic}: cannot be read ({error}). Check Kafka.") from error

    def consume_entries(self, stop: Event) -> None:
        with closing(self._consumer):
            while not stop.is_set():
                for records in self._consumer.poll(500).values():
                    for record in records:
                        self._apply_record(record)

    def save(self, entries: Sequence[JournalEntry]) -> None:
        producer, value = self._cluster.create_producer(), None
        try:
            for entry in entries:
                if entry.HasField("alert") and entry.alert.reason not in PERSON_REASONS:
                    # the alerts topic's retention is sufficient for this alert
                    self._state.apply(entry)
                else:
                    value = entry.SerializeToString()
                    producer.send(self._partition, _build_record_key(entry), value)
            producer.flush(SAVE_TIMEOUT_S)
        except KafkaError as error:
            raise MastheadError("Kafka has not answered. It will be stored if Kafka returns.") from error
        with self._record_applied:
            self._record_applied.wait_for(
                lambda: value is None or value in self._recent_values, SAVE_TIMEOUT_S
            )

    def compact(self) -> None:
        # While the alerts topic retains an alert, deleting its verdict would reopen it after a restart.
        oldest_s = time.time() - self._cluster.settings.topics.public_retention_h * 3600
        with self._record_applied:
            keys = {key for key, time_s in self._record_times_s.items() if time_s < oldest_s}
        if not keys:
            return
        entries = (entry for record in self._state.list_records() for entry in record.iterate_entries())
        producer = self._cluster.create_producer()
        try:
            for key in keys - set(map(_build_record_key, entries)):
                producer.send(self._partition, key, None)
            producer.flush(SAVE_TIMEOUT_S)
        except KafkaError as error:
            raise MastheadError(
                f"{self._partition.topic}: cannot be pruned ({error}). Check Kafka."
            ) from error

    def _apply_record(self, record: ConsumerRecord) -> None:
        try:
            entry = JournalEntry.FromString(record.value or b"")
        except DecodeError:
            entry = JournalEntry()
        if entry.format_version == FORMAT_VERSION:
            self._state.apply(entry)
        elif record.value:
            _log.warning(
                "%s: skipped offset %d, which is not a journal entry of format %d",
                record.topic,
                record.offset,
                FORMAT_VERSION,
            )
        with self._record_applied:
            if not record.value:
                self._record_times_s.pop((record.key or b"").decode(errors="replace"), None)
            elif entry.format_version == FORMAT_VERSION and record.key:
                self._record_times_s[record.key.decode(errors="replace")] = record.timestamp / 1000
            self._recent_values.append(record.value)
            self._record_applied.notify_all()


def _build_record_key(entry: JournalEntry) -> str:
    subject_id = entry.verdict.alert.id or entry.alert.id or entry.last_known.update.events[0].track_id
    return f"{entry.WhichOneof('content')}/{subject_id}"
