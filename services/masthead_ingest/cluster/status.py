"""Publishes whether a stream is being analyzed, on a timer that is independent of the pipeline."""

import math
import time
from datetime import UTC, datetime, timedelta
from threading import Lock

from masthead_ingest.cluster.shed_fraction import ShedFractionWindow
from masthead_ingest.frame import SourceInfo
from masthead_shared.connection import ClusterConnection
from masthead_shared.kafka.clients import AckTrackingProducer
from masthead_shared.observability import metrics
from masthead_shared.redis.progress_store import PipelineProgress
from masthead_shared.runners.timestamps import VALID_FOR_S
from masthead_shared.security.urls import is_url
from masthead_shared.service_names import STAGES
from masthead_shared.stage import FORMAT_VERSION, is_source_gap
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED, End
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.streams_pb2 import (
    STREAM_STATE_ENDED,
    STREAM_STATE_LOOKING,
    STREAM_STATE_NOT_LOOKING,
    StreamRecord,
    StreamState,
    StreamStatus,
)

_REPORT_INTERVAL_S = 0.9


class StatusReporter:
    """The StreamWorker's thread calls the `record_*` methods, and the replica's thread reports."""

    def __init__(self, cluster: ClusterConnection, record: StreamRecord) -> None:
        self._partition = cluster.topics.get_partition(cluster.topics.status, record.stream)
        self._timeout_s = cluster.settings.player.not_looking_after_s
        self._status = StreamStatus(
            format_version=FORMAT_VERSION,
            stream=record.stream,
            run_id=record.run_id,
            replay=not is_url(record.location),
            paced=record.paced,
        )
        self._next_sequence, self._outage_detail = 0, ""
        """`_outage_detail` is the reason that the source delivers no usable frames, or empty."""
        self._published_frame_count: int | None = None
        self._last_analyzed_s = self._reported_s = -math.inf
        self._shed_window = ShedFractionWindow()
        self._lock = Lock()

    @property
    def is_analyzing(self) -> bool:
        """As a consumer of the topic sees it: a status that could not be renewed has expired."""
        is_fresh = time.monotonic() - self._reported_s < VALID_FOR_S
        return is_fresh and self._status.state != STREAM_STATE_NOT_LOOKING

    def record_source(self, info: SourceInfo, *, is_replay: bool) -> None:
        with self._lock:
            self._status.replay = is_replay
            self._status.simulated, self._status.frames_expected = (
                info.simulated,
                info.expected_frame_count or 0,
            )
            self._timeout_s = max(self._timeout_s, 2 / info.frame_rate if info.frame_rate else 0)

    def record_live_segment(self, segment: Segment) -> None:
        """Call before a real-time source's segment is sent."""
        is_shed = segment.gap.cause == GAP_CAUSE_SHED
        metrics.SHED_FRAMES.labels("ingest").inc(segment.gap.frames if is_shed else 0)
        with self._lock:
            self._shed_window.record_segment(segment)

    def record_segment(self, segment: Segment) -> None:
        """Call before any segment is sent."""
        with self._lock:
            self._outage_detail = segment.gap.detail if is_source_gap(segment.gap) else ""

    def record_sent(self, checkpoint: Checkpoint, next_sequence: int, retained_bytes: int) -> None:
        with self._lock:
            self._next_sequence, self._status.held_bytes = next_sequence, retained_bytes
            self._status.epoch, self._status.read_time_s = checkpoint.state.epoch, checkpoint.state.time_s
            if checkpoint.HasField("start_time"):
                self._status.start_time.CopyFrom(checkpoint.start_time)

    def report_progress(self, producer: AckTrackingProducer, progress: PipelineProgress) -> None:
        with self._lock:
            frame_count = progress.published.frames
            if self._published_frame_count is not None and frame_count > self._published_frame_count:
                self._last_analyzed_s = time.monotonic()
            self._published_frame_count = max(frame_count, self._published_frame_count or 0)
            self._record_progress(progress)
            if self._outage_detail:
                self._last_analyzed_s = -math.inf
                self._publish_status(producer, STREAM_STATE_NOT_LOOKING, self._outage_detail)
            elif time.monotonic() - self._last_analyzed_s < self._timeout_s:
                self._publish_status(producer, STREAM_STATE_LOOKING, "")
            else:
                self._publish_status(producer, STREAM_STATE_NOT_LOOKING, self._describe_stall())

    def report_not_analyzing(self, producer: AckTrackingProducer, reason: str) -> None:
        with self._lock:
            self._publish_status(producer, STREAM_STATE_NOT_LOOKING, reason)

    def report_end(self, producer: AckTrackingProducer, progress: PipelineProgress, end: End) -> None:
        with self._lock:
            self._record_progress(progress)
            self._status.end.CopyFrom(end)
            self._status.held_bytes = 0
            self._publish_status(producer, STREAM_STATE_ENDED, end.detail)

    def _record_progress(self, progress: PipelineProgress) -> None:
        status = self._status
        status.published_time_s = max(status.published_time_s, progress.published.time_s)
        status.frames_analysed = max(status.frames_analysed, progress.published.frames)
        status.shed_share = self._shed_window.compute_fraction(progress.published, time.monotonic())
        status.waiting_segments.clear()
        upstream_sequence = self._next_sequence
        for stage, applied in progress.applied.items():
            if upstream_sequence > applied.next_sequence:
                status.waiting_segments[stage] = upstream_sequence - applied.next_sequence
            upstream_sequence = applied.next_sequence

    def _describe_stall(self) -> str:
        if waiting := self._status.waiting_segments:
            return f"waiting for the {max(STAGES, key=lambda stage: waiting.get(stage, 0))}"
        return "no pictures are coming through" if self._next_sequence else "opening the source"

    def _publish_status(
        self, producer: AckTrackingProducer, state: StreamState.ValueType, detail: str
    ) -> None:
        status = self._status
        is_due = state != status.state or time.monotonic() - self._reported_s >= _REPORT_INTERVAL_S
        if not is_due or status.state == STREAM_STATE_ENDED:
            return
        status.state, self._reported_s = state, time.monotonic()
        now = datetime.now(UTC)
        message = StreamStatus(id=f"{status.run_id}/{time.time_ns()}", detail=detail)
        message.MergeFrom(status)
        message.publish_time.FromDatetime(now)
        message.valid_until.FromDatetime(now + timedelta(seconds=VALID_FOR_S))
        producer.send(self._partition, status.stream, message.SerializeToString())
