"""The base class of all settings sections, and the sections that every service of a cluster reads."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr


class Section(BaseModel):
    """Immutable, and rejects unknown fields. A field's docstring is its entry in the settings reference."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ClusterSettings(Section):
    prefix: str = Field("masthead", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")
    """Prefix of every topic, consumer group and Redis key, so that clusters can share servers."""
    encryption_key: SecretStr | None = Field(None, min_length=16)
    """Random secret that encrypts camera URLs in Kafka. Unset generates one, which is lost if Redis and every
    ingest replica stop together. Live streams must then be added again."""
    connect_timeout_s: float = Field(30, gt=0)
    """Timeout for connecting to Kafka and to Redis at startup."""
    shutdown_grace_s: float = Field(20, gt=0)
    """Timeout for a graceful shutdown after SIGTERM. Keep it below the delay before SIGKILL."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """Minimum severity that is logged."""
    metrics_host: str = "127.0.0.1"
    """Listen address for Prometheus metrics. They have no authentication and contain no stream names."""
    metrics_allow_unauthenticated: bool = False
    """Allow a non-loopback `metrics_host`. Anyone who can reach the port can then read the metrics."""
    metrics_port: int = Field(0, ge=0, le=65535)
    """Listen port for metrics. 0 selects a free port and logs it."""


class WorkerSettings(Section):
    max_batch_streams: int = Field(8, ge=1)
    """Maximum streams per batch. Raising it improves GPU utilization and adds latency."""
    checkpoint_interval_s: float = Field(2, gt=0, le=30)
    """Time between checkpoints. Raising it saves CPU, but retains more frames and lengthens crash replay."""
    max_attempts: int = Field(3, ge=2, le=10)
    """Attempts before a failing segment becomes a dead letter. Each can cause a process restart."""
    shed_after_s: float = Field(1, gt=0)
    """A live segment is shed when a queued segment is this much newer. Raising it adds latency."""
    stuck_after_s: float = Field(60, ge=10)
    """Batch timeout, after which a replica loses its partitions and reports itself unhealthy."""


class PlayerSettings(Section):
    max_streams: int = Field(16, ge=1)
    """Maximum streams that one ingest replica decodes. Further streams wait, which their status reports."""
    max_listed_streams: int = Field(1000, ge=1)
    """Maximum streams in the cluster, running or waiting. Each publishes one status per second."""
    lease_s: float = Field(5, ge=2)
    """Lease timeout, after which another replica takes over a stream. Raising it slows crash recovery."""
    max_held_megabytes: float = Field(512, gt=0)
    """Frame data in Redis per stream. At the limit a recording pauses and a live stream drops its oldest."""
    max_segments_ahead: int = Field(16, ge=1)
    """Segments that a recording may run ahead of the fuser. Raising it trades memory for throughput."""
    thin_after_s: float = Field(0.7, gt=0)
    """Latency at which a live stream sheds the frames between keyframes, and then also keyframes while the
    latency keeps growing. Raising it adds latency."""
    skip_after_s: float = Field(1.3, gt=0)
    """Latency at which a live stream sends only one keyframe per second. Raising it adds latency."""
    max_delay_s: float = Field(5, gt=0)
    """Latency at which a live stream sends less than one keyframe per second. Raising it adds latency."""
    not_looking_after_s: float = Field(3, gt=0)
    """Time without an analyzed frame before the status is NOT_LOOKING. Raising it delays that report."""
