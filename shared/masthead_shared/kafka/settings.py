"""The [kafka] and [topics] sections."""

from typing import Literal, Protocol, Self

from pydantic import Field, SecretStr, model_validator

from masthead_shared.security.settings import TlsSettings
from masthead_shared.settings import ClusterSettings, Section


class KafkaSettings(TlsSettings):
    servers: str = Field("127.0.0.1:9092", pattern=r"^[^\s,@/]+:\d+(,[^\s,@/]+:\d+)*$")
    """Bootstrap brokers, as a comma-separated list of HOST:PORT."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """Authentication mechanism. PLAIN without TLS sends the password unencrypted."""
    username: str | None = None
    """SASL user name."""
    password: SecretStr | None = None
    """SASL password."""
    session_timeout_s: float = Field(6, ge=1, le=60)
    """Heartbeat timeout, after which a replica's partitions are reassigned. Raising it tolerates longer
    pauses and slows crash recovery. Brokers reject values below 6 by default."""

    @model_validator(mode="after")
    def _require_complete_credentials(self) -> Self:
        fields = [self.sasl_mechanism, self.username, self.password]
        if any(fields) and not all(fields):
            raise ValueError("SASL needs `sasl_mechanism`, `username` and `password`. Set all three or none")
        return self


class TopicSettings(Section):
    create: bool = True
    """Create missing topics. Existing topics are validated and never changed."""
    reader_username: str | None = Field(None, pattern=r"^[\w.@-]+$")
    """With `create`, a Kafka user that is granted Read on the tracks, alerts and status topics, and on the
    consumer groups that start with its name and a hyphen."""
    partitions: int = Field(12, ge=1)
    """Partitions of each new topic, which limits the replicas per stage. Raising it costs broker memory."""
    replication_factor: int | None = Field(None, ge=1)
    """Replication factor of each new topic. Unset uses the brokers' default."""
    segment_retention_h: float = Field(6, gt=0, le=24)
    """Retention of segments, which limits a stage's downtime without data loss. Raising it costs disk."""
    public_retention_h: float = Field(168, gt=0)
    """Retention of tracks, alerts, status and dead letters. Raising it costs disk."""
    max_message_bytes: int = Field(1_000_000, ge=10_000, le=50_000_000)
    """Larger messages become dead letters. Every topic must accept this size."""
    max_checkpoint_bytes: int = Field(4_000_000, ge=10_000, le=50_000_000)
    """A segment that grows a run's state beyond this becomes a dead letter. Raising it slows failover."""


class KafkaSections(Protocol):
    """The settings sections that Kafka clients read."""

    @property
    def cluster(self) -> ClusterSettings: ...

    @property
    def kafka(self) -> KafkaSettings: ...

    @property
    def topics(self) -> TopicSettings: ...
