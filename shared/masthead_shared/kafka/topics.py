"""The names and configurations of a cluster's topics."""

import contextlib
import logging
from dataclasses import dataclass, replace

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import InvalidConfigurationError, PolicyViolationError, TopicAlreadyExistsError
from kafka.partitioner.default import murmur2

from masthead_shared.errors import MastheadError
from masthead_shared.kafka.acls import grant_read_access
from masthead_shared.kafka.settings import KafkaSections
from masthead_shared.service_names import STAGES

RECORD_OVERHEAD_BYTES = 2048
"""Allowance for a record's key and its batch header, which count toward a topic's size limit."""
_UPLOAD_LOG_SEGMENT_BYTES = 64 << 20
"""A broker deletes whole log segments only, and never the active one."""
_OPTIONAL_CONFIGS = ("compression.type", "min.cleanable.dirty.ratio", "segment.bytes", "segment.ms")
"""Managed services restrict these. Their defaults cost only disk space and failover time."""
_log = logging.getLogger(__name__)


class MissingTopicsError(MastheadError):
    pass


@dataclass(frozen=True)
class _TopicSpec:
    partition_count: int
    max_value_bytes: int
    retention_h: float | None
    """None for a compacted topic, which retains the last record of each key indefinitely."""
    log_segment_bytes: int | None = None

    def to_configs(self) -> dict[str, str]:
        configs = {
            "max.message.bytes": str(self.max_value_bytes + RECORD_OVERHEAD_BYTES),
            "compression.type": "producer",
        }
        if self.log_segment_bytes:
            configs["segment.bytes"] = str(self.log_segment_bytes)
        if self.retention_h is not None:
            return configs | {
                "cleanup.policy": "delete",
                "retention.ms": str(round(self.retention_h * 3.6e6)),
            }
        # Only closed log segments are compacted, and a new partition owner must read all the others.
        return configs | {
            "cleanup.policy": "compact",
            "segment.ms": "60000",
            "min.cleanable.dirty.ratio": "0.1",
        }


class Topics:
    def __init__(self, settings: KafkaSections) -> None:
        self._prefix, self._settings = settings.cluster.prefix, settings.topics
        self._partition_counts: dict[str, int] = {}
        self.tracks = f"{self._prefix}.tracks"
        self.alerts = f"{self._prefix}.alerts"
        self.status = f"{self._prefix}.status"
        self.dead_letters = f"{self._prefix}.dead-letters"
        self.streams = f"{self._prefix}.streams"
        self.uploads = f"{self._prefix}.uploads"
        self.upload_index = f"{self._prefix}.upload-index"
        self.verdicts = f"{self._prefix}.verdicts"

    def get_segment_topic(self, stage: str) -> str:
        """Return the stage's input topic."""
        return f"{self._prefix}.segments.{stage}"

    def get_checkpoint_topic(self, service: str) -> str:
        return f"{self._prefix}.checkpoints.{service}"

    def get_consumer_group(self, stage: str) -> str:
        return f"{self._prefix}.{stage}"

    def list_names(self) -> list[str]:
        return list(self._build_specs())

    def list_partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, index) for index in range(self._partition_counts[topic])]

    def get_partition(self, topic: str, stream: str) -> TopicPartition:
        """Match the default partitioner of Kafka's Java client, with the stream name as the key."""
        return TopicPartition(topic, (murmur2(stream.encode()) & 0x7FFFFFFF) % self._partition_counts[topic])

    def ensure_topics(self, admin: KafkaAdminClient) -> None:
        """Create missing topics, and reject existing topics whose configuration would lose data."""
        specs = self._build_specs()
        if missing := sorted(set(specs) - set(admin.list_topics())):
            self._create_topics(admin, {topic: specs[topic] for topic in missing})
        admin.wait_for_topics(list(specs), timeout_ms=60_000)
        for description in admin.describe_topics(list(specs)):
            self._partition_counts[description["name"]] = len(description["partitions"])
        for stage in STAGES:
            segments, checkpoints = self.get_segment_topic(stage), self.get_checkpoint_topic(stage)
            if self._partition_counts[segments] != self._partition_counts[checkpoints]:
                raise MastheadError(
                    f"{checkpoints}: is not partitioned like {segments}. Use equal partition counts."
                )
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in specs]
        for topic, configs in admin.describe_configs(resources, config_filter="all")["topic"].items():
            _validate_topic(topic, specs[topic], {name: entry["value"] for name, entry in configs.items()})
        if self._settings.create and (username := self._settings.reader_username):
            grant_read_access(admin, username, [self.tracks, self.alerts, self.status])

    def _build_specs(self) -> dict[str, _TopicSpec]:
        settings = self._settings
        segments = _TopicSpec(settings.partitions, settings.max_message_bytes, settings.segment_retention_h)
        checkpoints = _TopicSpec(settings.partitions, settings.max_checkpoint_bytes, None)
        public = _TopicSpec(settings.partitions, settings.max_message_bytes, settings.public_retention_h)
        return {
            **{self.get_segment_topic(stage): segments for stage in STAGES},
            **{self.get_checkpoint_topic(service): checkpoints for service in ("ingest", *STAGES)},
            **dict.fromkeys([self.tracks, self.alerts, self.status], public),
            self.dead_letters: _TopicSpec(1, settings.max_message_bytes, settings.public_retention_h),
            self.streams: _TopicSpec(1, settings.max_message_bytes, None),
            self.uploads: replace(public, log_segment_bytes=_UPLOAD_LOG_SEGMENT_BYTES),
            self.upload_index: _TopicSpec(1, settings.max_message_bytes, None),
            self.verdicts: _TopicSpec(1, settings.max_message_bytes, None),
        }

    def _create_topics(self, admin: KafkaAdminClient, specs: dict[str, _TopicSpec]) -> None:
        if not self._settings.create:
            raise MissingTopicsError(
                f"{', '.join(specs)}: no such topics. Run `masthead topics`, or set topics.create to true."
            )
        try:
            self._request_topics(admin, specs, excluded_configs=())
        except (PolicyViolationError, InvalidConfigurationError) as error:
            _log.warning("creating topics without %s: %s", ", ".join(_OPTIONAL_CONFIGS), str(error)[:300])
            existing = set(admin.list_topics())
            if missing := {topic: spec for topic, spec in specs.items() if topic not in existing}:
                self._request_topics(admin, missing, excluded_configs=_OPTIONAL_CONFIGS)

    def _request_topics(
        self, admin: KafkaAdminClient, specs: dict[str, _TopicSpec], excluded_configs: tuple[str, ...]
    ) -> None:
        request = {
            topic: {
                "num_partitions": spec.partition_count,
                "replication_factor": self._settings.replication_factor or -1,
                "configs": {
                    name: value for name, value in spec.to_configs().items() if name not in excluded_configs
                },
            }
            for topic, spec in specs.items()
        }
        with contextlib.suppress(TopicAlreadyExistsError):  # another service created them concurrently
            admin.create_topics(request)


def _validate_topic(topic: str, spec: _TopicSpec, configs: dict[str, str]) -> None:
    if not configs:
        raise MastheadError(f"{topic}: its configuration cannot be read. Grant DescribeConfigs on it.")
    expected = spec.to_configs()
    if configs["cleanup.policy"] != expected["cleanup.policy"]:
        raise MastheadError(
            f"{topic}: cleanup.policy is {configs['cleanup.policy']}, which would lose records. "
            f"Set it to {expected['cleanup.policy']}."
        )
    if configs["compression.type"] not in ("producer", "uncompressed", "gzip"):
        raise MastheadError(
            f"{topic}: compression.type is {configs['compression.type']}, which Masthead cannot read. "
            "Set it to producer."
        )
    if int(configs["max.message.bytes"]) < int(expected["max.message.bytes"]):
        raise MastheadError(
            f"{topic}: max.message.bytes is {configs['max.message.bytes']}. Raise it to "
            f"{expected['max.message.bytes']}, or lower the size limits in [topics]."
        )
