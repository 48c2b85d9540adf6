"""A process's connections to Kafka and Redis."""

from contextlib import closing, suppress
from typing import Any, Protocol

from kafka import KafkaConsumer
from kafka.errors import KafkaError

from masthead_shared.errors import MastheadError
from masthead_shared.kafka.clients import (
    AckTrackingProducer,
    create_admin_client,
    create_consumer,
    create_producer,
)
from masthead_shared.kafka.settings import KafkaSections
from masthead_shared.kafka.topics import Topics
from masthead_shared.redis.client import connect_redis
from masthead_shared.redis.frame_servers import FrameServers
from masthead_shared.redis.frame_store import RedisFrameStore
from masthead_shared.redis.progress_store import ProgressStore
from masthead_shared.redis.settings import RedisSettings
from masthead_shared.settings import PlayerSettings, WorkerSettings


class ClusterSections(KafkaSections, Protocol):
    """The settings sections that are available through a connection."""

    @property
    def redis(self) -> RedisSettings: ...

    @property
    def worker(self) -> WorkerSettings: ...

    @property
    def player(self) -> PlayerSettings: ...


class ClusterConnection:
    """Connects, and creates or validates the topics. Thread-safe, unlike its consumers and producers."""

    def __init__(self, settings: ClusterSections) -> None:
        self.settings = settings
        self.topics = Topics(settings)
        prefix, timeout_s = settings.cluster.prefix, settings.cluster.connect_timeout_s
        try:
            with closing(create_admin_client(settings)) as admin:
                self.topics.ensure_topics(admin)
            self.redis = connect_redis(settings.redis, timeout_s)
            self._producer = create_producer(settings)
        except KafkaError as error:
            raise MastheadError(
                f"Kafka at {settings.kafka.servers}: {str(error)[:200]}. "
                "Start it, or correct the address, TLS and SASL in [kafka]."
            ) from error
        frame_clients = {
            address: connect_redis(settings.redis.model_copy(update={"host": host, "port": port}), timeout_s)
            for address, (host, port) in settings.redis.frame_addresses.items()
        }
        self.frame_servers = FrameServers(frame_clients or {"": self.redis})
        self.frame_store = RedisFrameStore(self.frame_servers, prefix, settings.redis)
        self.progress_store = ProgressStore(self.redis, prefix, settings.redis.frame_ttl_s)

    def create_consumer(self, **options: Any) -> KafkaConsumer:
        return create_consumer(self.settings, **options)

    def create_producer(self) -> AckTrackingProducer:
        return AckTrackingProducer(self._producer)

    def close(self) -> None:
        """Records that were not flushed may be lost. Their input offsets were not committed either."""
        try:
            with suppress(KafkaError):
                self._producer.close(timeout=2)
        finally:
            for client in self.redis, *self.frame_servers.clients.values():
                client.close()
