"""Creates Kafka clients from the settings, and wraps acknowledged writes and reads to the end offset."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.producer.future import FutureRecordMetadata

from masthead_shared.errors import MastheadError
from masthead_shared.kafka.settings import KafkaSections
from masthead_shared.kafka.topics import RECORD_OVERHEAD_BYTES, Topics
from masthead_shared.security.tls import create_client_context

REQUEST_TIMEOUT_MS = 15_000
REQUEST_TIMEOUT_S = REQUEST_TIMEOUT_MS / 1000
_FETCH_MAX_WAIT_MS = 100
"""Bounds a race in kafka-python 3.0: `poll` drains its buffer and then sends the next fetch from another
thread. A partition whose response arrives between the two is omitted from that fetch, and is not read again
until the fetch returns. Lowering this costs CPU while idle. A single-partition consumer is not affected."""
_INFINITE_TIMEOUT_MS = 2**31 - 1


class KafkaConnection(Protocol):
    topics: Topics

    def create_consumer(self, **options: Any) -> KafkaConsumer: ...

    def create_producer(self) -> AckTrackingProducer: ...


def create_admin_client(settings: KafkaSections) -> KafkaAdminClient:
    return KafkaAdminClient(**_build_connection_options(settings))


def create_consumer(
    settings: KafkaSections, fetch_max_wait_ms: int = _FETCH_MAX_WAIT_MS, **options: Any
) -> KafkaConsumer:
    return KafkaConsumer(
        **_build_connection_options(settings),
        **options,
        fetch_max_wait_ms=fetch_max_wait_ms,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        allow_auto_create_topics=False,
        metrics_enabled=False,
    )


def create_producer(settings: KafkaSections) -> KafkaProducer:
    size_limits = settings.topics.max_message_bytes, settings.topics.max_checkpoint_bytes
    return KafkaProducer(
        **_build_connection_options(settings),
        acks="all",
        enable_idempotence=True,
        # After a timeout the next record would be delivered first, and the retry skipped as a duplicate.
        delivery_timeout_ms=_INFINITE_TIMEOUT_MS,
        max_block_ms=_INFINITE_TIMEOUT_MS,
        batch_size=min(16_384, *size_limits),
        max_request_size=max(size_limits) + RECORD_OVERHEAD_BYTES,
        allow_auto_create_topics=False,
        metrics_enabled=False,
    )


def _build_connection_options(settings: KafkaSections) -> dict[str, Any]:
    kafka = settings.kafka
    transport = "SSL" if kafka.tls else "PLAINTEXT"
    return {
        "bootstrap_servers": kafka.servers.split(","),
        "bootstrap_timeout_ms": round(settings.cluster.connect_timeout_s * 1000),
        "request_timeout_ms": REQUEST_TIMEOUT_MS,
        "reconnect_backoff_max_ms": 500,
        "security_protocol": f"SASL_{transport}" if kafka.sasl_mechanism else transport,
        "ssl_context": create_client_context(kafka, "kafka") if kafka.tls else None,
        "sasl_mechanism": kafka.sasl_mechanism,
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": kafka.password and kafka.password.get_secret_value(),
    }


class AckTrackingProducer:
    """Tracks one thread's unacknowledged records, because `KafkaProducer.flush` does not report failures."""

    def __init__(self, producer: KafkaProducer) -> None:
        self._producer = producer
        self._pending: list[tuple[str, FutureRecordMetadata]] = []

    def send(self, partition: TopicPartition, key: str, value: bytes | None) -> None:
        """A `value` of None is a tombstone, which deletes `key` from a compacted topic."""
        future = self._producer.send(partition.topic, value, key.encode(), partition=partition.partition)
        self._pending.append((partition.topic, future))

    def flush(self, timeout_s: float | None = None) -> None:
        """Wait for all acknowledgments. Raises KafkaTimeoutError, or MastheadError for a rejected record."""
        for topic, future in self._pending:
            try:
                future.get(timeout_s)
            except KafkaError as error:
                if not future.failed():
                    raise
                raise MastheadError(
                    f"{topic}: Kafka rejected a record ({error}). Check the topic and this user's ACLs."
                ) from error
        self._pending.clear()


def read_to_end(consumer: KafkaConsumer, partitions: Sequence[TopicPartition]) -> Iterator[ConsumerRecord]:
    """Yield, from the consumer's position, at least all records that were acknowledged before this call."""
    end_offsets = consumer.end_offsets(list(partitions), REQUEST_TIMEOUT_MS)
    deadline_s = time.monotonic() + REQUEST_TIMEOUT_S
    while any(_get_position(consumer, partition) < offset for partition, offset in end_offsets.items()):
        if time.monotonic() > deadline_s:
            raise KafkaTimeoutError(f"{partitions[0].topic}: no records for {REQUEST_TIMEOUT_S:g} s")
        for records in consumer.poll(200).values():
            yield from records
            deadline_s = time.monotonic() + REQUEST_TIMEOUT_S


def _get_position(consumer: KafkaConsumer, partition: TopicPartition) -> int:
    position: int | None = consumer.position(partition, REQUEST_TIMEOUT_MS)
    return -1 if position is None else position
