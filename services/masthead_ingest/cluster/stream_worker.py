"""Sends one run into the pipeline, from its last checkpoint until all of its frames are released."""

import logging
import time
from collections.abc import Generator
from contextlib import closing
from threading import Event

from kafka.errors import KafkaError

from masthead_ingest.cluster.checkpoints import advance_checkpoint, recover_resume_state
from masthead_ingest.cluster.crash_loop_guard import CrashLoopGuard
from masthead_ingest.cluster.placeholders import create_placeholders
from masthead_ingest.cluster.progress_monitor import ProgressMonitor
from masthead_ingest.cluster.pushed_telemetry import PushedTelemetry
from masthead_ingest.cluster.retained_frames import RetainedFrames
from masthead_ingest.cluster.sources import open_stream_source
from masthead_ingest.cluster.status import StatusReporter
from masthead_ingest.cluster.stream_settings import apply_stream_settings
from masthead_ingest.cluster.url_cipher import UrlCipher
from masthead_ingest.frame import Source
from masthead_ingest.segmenter import RealTimeSource, ResumePoint, segment_real_time_source, segment_recording
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.detections import SuppliedDetections
from masthead_ingest.sources.live import LiveSource
from masthead_ingest.sources.replay import ReplaySource
from masthead_ingest.uploads.cache import UploadCache
from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.frames.store import FrameStore, MemoryFrameStore
from masthead_shared.kafka.checkpoints import check_format, read_checkpoints
from masthead_shared.observability import metrics
from masthead_shared.redis.progress_store import PipelineProgress
from masthead_shared.runners.segment_queue import is_live
from masthead_shared.runners.timestamps import set_timestamps
from masthead_shared.security.urls import is_url
from masthead_shared.service_names import STAGES
from masthead_shared.stage import FORMAT_VERSION, convert_to_gap
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.header_pb2 import GAP_CAUSE_FAILED, End, Header
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.streams_pb2 import StreamRecord

_STALL_TIMEOUT_S = 30
"""How long a removed stream waits for a stalled stage."""
_REMOVED_DETAIL = "the stream was removed"
_LOST_CHECKPOINT_DETAIL = "ingest's checkpoint of this run is missing or malformed"
_log = logging.getLogger(__name__)


class _HaltedError(Exception):
    pass


class StreamWorker:
    def __init__(
        self,
        cluster: ClusterConnection,
        record: StreamRecord,
        settings: IngestSettings,
        uploads: UploadCache,
        cipher: UrlCipher,
    ) -> None:
        self.record, self.status = record, StatusReporter(cluster, record)
        self.halted = Event()
        """Set it to leave the run to another replica."""
        self.removed = Event()
        """Set it to end the run."""
        self._cluster, self._limits, self._uploads = cluster, cluster.settings.player, uploads
        self._settings, self._cipher = apply_stream_settings(record, settings), cipher
        self._producer, self._monitor = cluster.create_producer(), ProgressMonitor(cluster, record)
        topics = cluster.topics
        self._segment_partition = topics.get_partition(topics.get_segment_topic(STAGES[0]), record.stream)
        self._checkpoint_partition = topics.get_partition(
            topics.get_checkpoint_topic("ingest"), record.stream
        )
        self._checkpoint = Checkpoint(
            format_version=FORMAT_VERSION, stream=record.stream, run_id=record.run_id
        )
        self._template = Header(stream=record.stream, run_id=record.run_id, paced=record.paced)
        self._log_context: dict[str, object] = {"stream": record.stream, "run_id": record.run_id}
        self._log = logging.LoggerAdapter(_log, self._log_context)
        self._next_sequence, self._next_save_s = 0, 0.0
        self._crash_loop_guard = CrashLoopGuard(self._checkpoint)

    def run(self) -> bool:
        """Return True if the run ended, and False if it was halted."""
        self._retained = RetainedFrames(self._cluster, self.record.run_id)
        try:
            self._restore_checkpoint()
            if not self._checkpoint.HasField("end"):
                self._process_source()
            progress = self._wait_for_end()
            self._retained.release_all()
        except _HaltedError:
            return False
        finally:
            self._retained.detach_frames()
        self._cluster.progress_store.delete_run(self.record.run_id)
        self.status.report_end(self._producer, progress, self._checkpoint.end)
        self._producer.flush()
        return True

    def delete_checkpoint(self) -> None:
        """Call after the run is deleted from the registry."""
        self._producer.send(self._checkpoint_partition, self.record.run_id, None)
        self._producer.flush()

    def _restore_checkpoint(self) -> None:
        """The epoch is saved to Kafka before it is used, so it increases even if Redis loses its data."""
        checkpoint, partition = self._checkpoint, self._checkpoint_partition
        if saved := read_checkpoints(self._cluster, [partition])[partition].get(self.record.run_id):
            check_format(saved, partition.topic)
            checkpoint.CopyFrom(saved)
            checkpoint.state.epoch += 1
        elif self._monitor.read_progress().applied[STAGES[0]].next_sequence:
            self._replace_lost_checkpoint()
        self._resume_state = recover_resume_state(self._cluster, self._segment_partition, checkpoint)
        self._template.epoch, self._next_sequence = checkpoint.state.epoch, checkpoint.state.next_sequence
        self._log_context["epoch"] = checkpoint.state.epoch
        self._save_checkpoint()
        self._log.info("playing from %.1f s", checkpoint.state.time_s)

    def _replace_lost_checkpoint(self) -> None:
        """A recording starts again, and the stages skip what they have applied. A real-time run cannot."""
        first_stage = self._monitor.read_stage_checkpoints(STAGES[:1]).get(STAGES[0], Checkpoint())
        self._checkpoint.state.epoch = first_stage.state.epoch + 1
        self._log.warning(_LOST_CHECKPOINT_DETAIL)
        if self.record.paced or is_url(self.record.location):
            detail = f"{_LOST_CHECKPOINT_DETAIL}. Add the stream again."
            self._checkpoint.end.CopyFrom(End(partial=True, detail=detail))

    def _process_source(self) -> None:
        """Send the source's segments. However the source fails, the run gets an End."""
        end = End(partial=True, detail=_REMOVED_DETAIL)
        try:
            if not self.removed.is_set():
                with self._crash_loop_guard.monitor_start(self._check_cancelled):
                    self._save_checkpoint()
                    opening = open_stream_source(
                        self.record, self._settings, self._uploads, self._cipher, self._check_cancelled
                    )
                    with opening as (source, detections):
                        self._send_segments(source, detections)
        except _HaltedError:
            self._save_checkpoint()
            raise
        except KafkaError:
            raise  # The source is not at fault, so the run is claimed again.
        except MastheadError as error:
            end.detail = str(error)
            self._log.warning("%s", error)
        except Exception:
            end.detail = "ingest failed while reading the source"
            self._log.exception(end.detail)
        if not self._checkpoint.HasField("end"):
            self._send_end(end, self._next_sequence, self._checkpoint.state.time_s)
        self._save_checkpoint()

    def _send_segments(self, source: Source, detections: SuppliedDetections | None) -> None:
        """A recording waits for capacity. A real-time source cannot, and evicts its oldest frames instead."""
        staging, checkpoint, real_time = MemoryFrameStore(), self._checkpoint, self._to_real_time(source)
        with closing(self._create_segments(source, real_time, staging, detections)) as segments:
            for segment in segments:
                keys = [ref.key for ref in (*segment.earlier, *segment.frames)]
                buffers = {key: buffer for key, buffer in zip(keys, staging.get(keys), strict=True) if buffer}
                staging.release(keys)
                new_bytes = sum(buffer.planes.nbytes for buffer in buffers.values())
                max_retained_bytes = self._limits.max_held_megabytes * 1e6 - new_bytes
                is_first_live_segment = real_time and not checkpoint.HasField("last_header")
                if real_time:
                    checkpoint.start_time.FromMicroseconds(round(real_time.start_utc_s * 1e6))
                    self.status.record_source(real_time.info, is_replay=segment.header.replay)
                    self.status.record_live_segment(segment)
                    self._retained.evict_oldest(max_retained_bytes, segment)
                else:
                    self._wait_for_capacity(segment.header.sequence, max_retained_bytes)
                self.status.record_segment(segment)
                self._retained.store_frames(segment, buffers)
                self._send_segment(segment)
                if is_first_live_segment or time.monotonic() >= self._next_save_s:
                    self._save_checkpoint()

    def _to_real_time(self, source: Source) -> RealTimeSource | None:
        if isinstance(source, LiveSource):
            source.resume_state = self._resume_state
            source.telemetry.pop_pushed_samples = PushedTelemetry(
                self._cluster, self.record.run_id
            ).pop_samples
            return source
        if self.record.paced:
            return ReplaySource(source, self.record.loop_s, self._resume_state, self._sleep)
        return None

    def _create_segments(
        self,
        source: Source,
        real_time: RealTimeSource | None,
        store: FrameStore,
        detections: SuppliedDetections | None,
    ) -> Generator[Segment]:
        checkpoint, template, settings = self._checkpoint, self._template, self._settings
        if real_time:
            template.sequence, template.time_s = checkpoint.state.next_sequence, checkpoint.state.time_s
            return segment_real_time_source(
                real_time,
                template,
                store,
                settings,
                self._limits,
                is_stopped=self.removed.is_set,
                get_published_count=lambda: self._poll_progress().published.next_sequence,
                detections=detections,
            )
        self.status.record_source(source.info, is_replay=True)
        if not checkpoint.HasField("start_time"):
            checkpoint.start_time.GetCurrentTime()
            self._save_checkpoint()
        resume = ResumePoint(checkpoint.state.next_sequence, checkpoint.next_frame, checkpoint.state.time_s)
        return segment_recording(
            source, template, store, settings, detections=detections, resume=resume, stop=self.removed
        )

    def _wait_for_capacity(self, sequence: int, max_retained_bytes: float) -> None:
        while not self.removed.is_set():
            progress = self._poll_progress()
            is_in_window = sequence - progress.published.next_sequence < self._limits.max_segments_ahead
            if is_in_window and (
                self._retained.size_bytes <= max_retained_bytes or progress.min_saved_sequence >= sequence
            ):
                return
            self._wait_for_poll()

    def _wait_for_end(self) -> PipelineProgress:
        while not (progress := self._poll_progress()).has_ended:
            first_stage = progress.applied[STAGES[0]]
            if first_stage.next_sequence >= self._next_sequence and not first_stage.ended:
                # A previous owner sent more segments, so the End was discarded as a duplicate.
                self._send_end(self._checkpoint.end, first_stage.next_sequence, first_stage.time_s)
            if self.removed.is_set() and self._monitor.stall_duration_s > _STALL_TIMEOUT_S:
                self._checkpoint.end.CopyFrom(
                    End(partial=True, detail=f"{_REMOVED_DETAIL} while a stage was stalled")
                )
                break
            self._wait_for_poll()
        return progress

    def _check_halted(self) -> None:
        if self.halted.is_set():
            raise _HaltedError

    def _check_cancelled(self) -> None:
        self._check_halted()
        if self.removed.is_set():
            raise MastheadError(_REMOVED_DETAIL)

    def _sleep(self, duration_s: float) -> None:
        self.halted.wait(duration_s)
        self._check_halted()

    def _poll_progress(self) -> PipelineProgress:
        """Read the stages' progress, and release the frames that every stage has checkpointed."""
        self._check_halted()
        progress = self._monitor.read_progress()
        self._retained.release_before(progress.min_saved_sequence)
        self._retained.renew_ttl()
        return progress

    def _wait_for_poll(self) -> None:
        if (stage_checkpoints := self._monitor.restore_progress_if_stalled()) is not None:
            self._send_placeholders(stage_checkpoints)
        self.halted.wait(0.05 if self._monitor.stall_duration_s < 1 else 0.25)

    def _send_placeholders(self, stage_checkpoints: dict[str, Checkpoint]) -> None:
        """Without them, a run whose queued segments have expired would wait indefinitely."""
        topics, stream = self._cluster.topics, self.record.stream
        checkpoints = {"ingest": self._checkpoint, **stage_checkpoints}
        for stage, segment in create_placeholders(self._create_bare_header(), checkpoints):
            set_timestamps(segment)
            partition = topics.get_partition(topics.get_segment_topic(stage), stream)
            self._producer.send(partition, stream, segment.SerializeToString())
        self._producer.flush()

    def _send_segment(self, segment: Segment) -> None:
        set_timestamps(segment)
        if segment.ByteSize() > self._cluster.settings.topics.max_message_bytes:  # Kafka would reject it.
            detail = "the segment is over topics.max_message_bytes"
            self._log.warning("%s: %d bytes", detail, segment.ByteSize())
            metrics.LOST_FRAMES.labels("ingest").inc(len(segment.frames))
            convert_to_gap(segment, GAP_CAUSE_FAILED, detail, self._checkpoint.state.time_s)
        self._producer.send(self._segment_partition, self.record.stream, segment.SerializeToString())
        self._crash_loop_guard.record_segment(is_real_time=is_live(segment.header))
        metrics.FRAMES.labels("ingest").inc(len(segment.frames))
        self._next_sequence = segment.header.sequence + 1
        advance_checkpoint(self._checkpoint, segment)
        if segment.HasField("end"):
            self._checkpoint.end.CopyFrom(segment.end)
        self.status.record_sent(self._checkpoint, self._next_sequence, self._retained.size_bytes)

    def _send_end(self, end: End, sequence: int, time_s: float) -> None:
        segment = Segment(header=self._create_bare_header(), end=end)
        segment.header.sequence, segment.header.time_s = sequence, time_s
        self._send_segment(segment)

    def _create_bare_header(self) -> Header:
        """Return the header of a segment that does not come from the source."""
        header = Header(format_version=FORMAT_VERSION, replay=not is_url(self.record.location))
        header.MergeFrom(self._template)
        return header

    def _save_checkpoint(self) -> None:
        """The first flush ensures that a checkpoint never covers an unacknowledged segment."""
        self._next_save_s = time.monotonic() + self._cluster.settings.worker.checkpoint_interval_s
        self._producer.flush()
        self._producer.send(
            self._checkpoint_partition, self.record.run_id, self._checkpoint.SerializeToString()
        )
        self._producer.flush()
        self.status.record_sent(self._checkpoint, self._next_sequence, self._retained.size_bytes)
