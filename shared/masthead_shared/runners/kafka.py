"""Runs any stage as one replica in a Kafka consumer group."""

import logging
import time
from collections.abc import Collection
from contextlib import closing, suppress
from threading import Event

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.errors import AuthorizationError, KafkaError

from masthead_shared.connection import ClusterConnection
from masthead_shared.kafka.checkpoints import check_format, read_checkpoints
from masthead_shared.kafka.clients import REQUEST_TIMEOUT_MS
from masthead_shared.observability import metrics
from masthead_shared.runners.kafka_processor import BatchProcessor
from masthead_shared.runners.segment_queue import SegmentQueue, is_live
from masthead_shared.service_names import STAGES
from masthead_shared.stage import Stage
from masthead_shared.v1.checkpoint_pb2 import Checkpoint

_SHEDDING_STAGES = STAGES[: STAGES.index("assist")]
"""Shedding depends on timing. The stages that assign track ids must replay identically, so never shed."""
_MAX_QUEUED_SEGMENTS = 1000
_MAX_UNSAVED_SEGMENTS = 24
"""Per run, regardless of the checkpoint interval, so that a fast recording releases its frames promptly."""
_ENDED_CHECKPOINT_TTL_S = 48 * 3600
"""Longer than the maximum retention of a segment."""
_UNFINISHED_CHECKPOINT_TTL_S = 30 * 24 * 3600
"""The run may be waiting for an earlier stage. It is deleted in case that stage never delivers its end."""
_LIVE_EXPECTED_S = 2
_log = logging.getLogger(__name__)


class KafkaRunner(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, stage: Stage, cluster: ClusterConnection) -> None:
        self.name = stage.name
        self._cluster, self._settings = cluster, cluster.settings.worker
        self._topic = cluster.topics.get_segment_topic(stage.name)
        self._producer = cluster.create_producer()
        self._processor = BatchProcessor(stage, cluster, self._producer)
        self._meter = metrics.UtilizationMeter(stage.name)
        session_ms = round(cluster.settings.kafka.session_timeout_s * 1000)
        self._consumer = cluster.create_consumer(
            group_id=cluster.topics.get_consumer_group(stage.name),
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // 6,
            max_poll_interval_ms=round(self._settings.stuck_after_s * 1000),
        )
        self._is_restore_needed = False
        self._loop_time_s = self._live_seen_s = self._commit_due_s = float("-inf")
        self._clear_partition_state()

    def _clear_partition_state(self) -> None:
        self._processor.clear_state()
        self._queue = SegmentQueue()
        self._partition_by_run: dict[str, int] = {}
        self._unsaved_counts: dict[str, int] = {}
        """Number of segments applied since each run's checkpoint."""
        self._unreported_run_ids: set[str] = set()
        self._fetched_offsets: dict[int, int] = {}
        """The next offset of each partition."""
        self._committed_offsets: dict[int, int] = {}

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._loop_time_s < self._settings.stuck_after_s

    def run(self, stop: Event) -> None:
        with closing(self._consumer):
            self._consumer.subscribe([self._topic], listener=self)
            while not stop.is_set():
                self._loop_time_s = time.monotonic()
                try:
                    self._fetch_records()
                    self._process_batch()
                    if time.monotonic() >= self._commit_due_s:
                        self._commit_progress()
                except AuthorizationError:
                    raise
                except KafkaError as error:
                    _log.warning("%s: Kafka is unavailable, retrying: %s", self.name, error)
                    stop.wait(0.1)
            with suppress(KafkaError):  # the next owner then replays from the previous commit
                self._commit_progress()

    def _commit_progress(self) -> None:
        """The delivery guarantee depends on this order. A crash between two steps only causes a replay."""
        self._commit_due_s = time.monotonic() + self._settings.checkpoint_interval_s
        offsets = self._fetched_offsets | self._queue.get_min_offsets()

        self._producer.flush()  # 1. Every output is acknowledged.
        self._save_checkpoints()  # 2. The state that produced it is acknowledged.
        self._commit_offsets(offsets)  # 3. Kafka rejects this if the partitions were reassigned.
        self._report_checkpoints()  # 4. Ingest may release the frames.

    def _fetch_records(self) -> None:
        consumer, queue = self._consumer, self._queue
        if not consumer.assignment():
            # A group leader that joins before it has the topic's metadata assigns nothing. kafka-python can
            # then lose its metadata request, and the stage idles until the next refresh, 5 minutes later.
            consumer.partitions_for_topic(self._topic)
        if len(queue) >= _MAX_QUEUED_SEGMENTS:
            consumer.pause(*consumer.assignment())
        elif paused := consumer.paused():
            consumer.resume(*paused)
        batches = consumer.poll(0 if len(queue) else 500)
        if self._is_restore_needed:
            self._restore_state()  # this seeks back, so the polled records are fetched again
            return
        for partition, records in batches.items():
            self._fetched_offsets[partition.partition] = records[-1].offset + 1
            for record in filter(None, map(self._processor.parse_record, records)):
                self._queue.add(record)
                if is_live(record.segment.header):
                    self._live_seen_s = time.monotonic()
        metrics.LAG.labels(self.name).set(len(self._queue) + self._count_unfetched())

    def _count_unfetched(self) -> int:
        end_offsets = {
            partition.partition: self._consumer.highwater(partition) or 0
            for partition in self._consumer.assignment()
        }
        return sum(
            max(0, end_offsets.get(index, 0) - offset) for index, offset in self._fetched_offsets.items()
        )

    def _process_batch(self) -> None:
        self._meter.update_utilization()
        if self.name in _SHEDDING_STAGES:
            frame_count = self._queue.shed_segments(self._settings.shed_after_s, self._processor.checkpoints)
            metrics.SHED_FRAMES.labels(self.name).inc(frame_count)
        is_live_expected = time.monotonic() - self._live_seen_s < _LIVE_EXPECTED_S
        batch = self._queue.take_batch(self._settings.max_batch_streams, is_live_expected=is_live_expected)
        if not batch:
            return
        previous_checkpoints = dict(self._processor.checkpoints)
        with self._meter.measure_batch():
            self._processor.apply_batch(batch)
        for record in batch:
            run_id = record.segment.header.run_id
            if self._processor.checkpoints.get(run_id) is not previous_checkpoints.get(run_id):
                self._partition_by_run[run_id] = record.partition
                self._unsaved_counts[run_id] = self._unsaved_counts.get(run_id, 0) + 1
                if record.segment.HasField("end") or self._unsaved_counts[run_id] >= _MAX_UNSAVED_SEGMENTS:
                    self._commit_due_s = 0

    def _save_checkpoints(self, timeout_s: float | None = None) -> None:
        topic, checkpoints = self._cluster.topics.get_checkpoint_topic(self.name), self._processor.checkpoints
        for run_id, index in list(self._partition_by_run.items()):
            partition = TopicPartition(topic, index)
            if run_id in self._unsaved_counts:
                self._producer.send(partition, run_id, checkpoints[run_id].SerializeToString())
            elif _has_expired(checkpoints[run_id]):
                self._producer.send(partition, run_id, None)
                del checkpoints[run_id], self._partition_by_run[run_id]
        self._producer.flush(timeout_s)
        self._unreported_run_ids |= self._unsaved_counts.keys()
        self._unsaved_counts.clear()

    def _commit_offsets(self, offsets: dict[int, int]) -> None:
        if offsets != self._committed_offsets or (offsets and self._unreported_run_ids):
            request = {
                TopicPartition(self._topic, index): OffsetAndMetadata(offset, "", -1)
                for index, offset in offsets.items()
            }
            self._consumer.commit(request, timeout_ms=2000)
            self._committed_offsets = offsets

    def _report_checkpoints(self) -> None:
        self._processor.report_progress()
        checkpoints = self._processor.checkpoints
        self._cluster.progress_store.record_saved(
            self.name, map(checkpoints.__getitem__, self._unreported_run_ids & checkpoints.keys())
        )
        self._unreported_run_ids.clear()

    def _restore_state(self) -> None:
        """Read the offsets first: a checkpoint is never older than the offset committed after it."""
        self._clear_partition_state()
        assigned = sorted(self._consumer.assignment())
        offsets = {
            partition: self._consumer.committed(partition, timeout_ms=REQUEST_TIMEOUT_MS)
            for partition in assigned
        }
        topic = self._cluster.topics.get_checkpoint_topic(self.name)
        saved = read_checkpoints(
            self._cluster, [TopicPartition(topic, partition.partition) for partition in assigned]
        )
        for partition, offset in offsets.items():
            if offset is None:
                self._consumer.seek_to_beginning(partition)
            else:
                self._consumer.seek(partition, offset)
        for partition, runs in saved.items():
            for checkpoint in runs.values():
                check_format(checkpoint, topic)
            self._processor.checkpoints |= runs
            self._partition_by_run |= dict.fromkeys(runs, partition.partition)
            self._unreported_run_ids |= {run_id for run_id, run in runs.items() if not run.HasField("end")}
        self._is_restore_needed = False
        _log.info("the %s owns partitions %s", self.name, [partition.partition for partition in assigned])

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        """Runs on the consumer's network thread, during `poll`, so it cannot commit offsets.

        No commit is needed, because the next owner skips the segments that these checkpoints cover.
        """
        with suppress(KafkaError):
            self._producer.flush(timeout_s=2)
            self._save_checkpoints(timeout_s=2)
        self._clear_partition_state()

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self._clear_partition_state()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._is_restore_needed = True


def _has_expired(checkpoint: Checkpoint) -> bool:
    ttl_s = _ENDED_CHECKPOINT_TTL_S if checkpoint.HasField("end") else _UNFINISHED_CHECKPOINT_TTL_S
    return time.time() - checkpoint.update_time.seconds > ttl_s
