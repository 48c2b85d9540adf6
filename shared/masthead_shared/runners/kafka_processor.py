"""Applies batches to a stage and publishes the outputs. A failing segment becomes a dead letter."""

import logging
import math
import time
from collections.abc import Sequence
from copy import deepcopy
from threading import Lock

from google.protobuf.message import DecodeError
from kafka.consumer.fetcher import ConsumerRecord

from masthead_shared.connection import ClusterConnection
from masthead_shared.kafka.clients import AckTrackingProducer
from masthead_shared.observability import metrics
from masthead_shared.redis.progress_store import FieldChange
from masthead_shared.runners.segment_queue import SegmentRecord, is_live
from masthead_shared.runners.timestamps import set_timestamps
from masthead_shared.service_names import STAGES
from masthead_shared.stage import FORMAT_VERSION, Output, Stage, apply_segments, convert_to_gap, is_unapplied
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.dead_letter_pb2 import (
    DEAD_LETTER_REASON_CRASHED,
    DEAD_LETTER_REASON_MALFORMED,
    DEAD_LETTER_REASON_OVERSIZED,
    DeadLetter,
)
from masthead_shared.v1.header_pb2 import GAP_CAUSE_FAILED, Header
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import StageState
from masthead_shared.v1.tracks_pb2 import TrackUpdate

_MAX_NAME_LENGTH = 255
_RETRY_LOCK = Lock()
"""Serializes retries, so that a crash in one stage is not attributed to another stage's segment."""
_log = logging.getLogger(__name__)


class _OversizedError(Exception):
    pass


class BatchProcessor:
    def __init__(self, stage: Stage, cluster: ClusterConnection, producer: AckTrackingProducer) -> None:
        self._stage, self._cluster, self._producer = stage, cluster, producer
        self._limits = cluster.settings.topics
        self.checkpoints: dict[str, Checkpoint] = {}
        """Each run's latest state, saved or unsaved, by run id."""
        self._pending_changes: list[FieldChange] = []

    def parse_record(self, record: ConsumerRecord) -> SegmentRecord | None:
        """Return None for a malformed record, after sending it to the dead-letter topic."""
        value = record.value or b""
        try:
            segment = Segment.FromString(value)
            reason = _find_header_error(segment.header, record.key)
        except DecodeError:
            reason = "the value is not a Segment"
        if reason:
            dead_letter = DeadLetter(reason=DEAD_LETTER_REASON_MALFORMED, detail=reason)
            self._send_dead_letter(dead_letter, record.partition, record.offset, value)
            return None
        return SegmentRecord(
            record.partition, record.offset, segment, len(value) > self._limits.max_message_bytes
        )

    def apply_batch(self, batch: Sequence[SegmentRecord]) -> None:
        name, progress_store = self._stage.name, self._cluster.progress_store
        batch = [record for record in batch if self._is_pending(record.segment.header)]
        pending_changes, self._pending_changes = self._pending_changes, []
        is_first_attempt = progress_store.begin_first_attempts(
            name, (each.segment.header for each in batch), pending_changes
        )
        has_oversized = any(record.is_oversized for record in batch)
        succeeded = batch
        if has_oversized or not is_first_attempt or self._try_apply([record.segment for record in batch]):
            succeeded = [record for record in batch if self._apply_with_retries(record)]
        for run_id in {record.segment.header.run_id for record in batch} & self.checkpoints.keys():
            headers = [record.segment.header for record in succeeded]
            sequences = [header.sequence for header in headers if header.run_id == run_id]
            self._pending_changes += progress_store.build_applied_changes(
                name, self.checkpoints[run_id], sequences
            )
        if name == STAGES[-1]:  # ingest's backpressure and shedding depend on this stage's progress
            self.report_progress()

    def report_progress(self) -> None:
        """Write the progress now. By default it is written with the next batch, which saves a round trip."""
        pending_changes, self._pending_changes = self._pending_changes, []
        self._cluster.progress_store.write_changes(pending_changes)

    def clear_state(self) -> None:
        self.checkpoints, self._pending_changes = {}, []

    def _is_pending(self, header: Header) -> bool:
        checkpoint = self.checkpoints.get(header.run_id)
        return checkpoint is None or (
            is_unapplied(header, checkpoint.state) and not checkpoint.HasField("end")
        )

    def _apply_with_retries(self, record: SegmentRecord) -> bool:
        """Return False if the segment became a dead letter. Its attempt count is then kept for replays."""
        segment, max_attempts = record.segment, self._cluster.settings.worker.max_attempts
        if not self._is_pending(segment.header):
            return True
        error: Exception | None = None
        attempt_number = 0
        if record.is_oversized:
            error = _OversizedError(
                f"the segment exceeds topics.max_message_bytes ({self._limits.max_message_bytes})"
            )
        while not isinstance(error, _OversizedError):
            with _RETRY_LOCK:
                attempt_number = self._cluster.progress_store.begin_attempt(self._stage.name, segment.header)
                if attempt_number > max_attempts:
                    break
                if (error := self._try_apply([segment])) is None:
                    return True
        self._reject_segment(record, error, does_gap_crash=attempt_number > 2 * max_attempts)
        return False

    def _reject_segment(
        self, record: SegmentRecord, error: Exception | None, *, does_gap_crash: bool
    ) -> None:
        segment, header = record.segment, record.segment.header
        dead_letter = DeadLetter(stream=header.stream, run_id=header.run_id, sequence=header.sequence)
        if isinstance(error, _OversizedError):
            dead_letter.reason, dead_letter.detail = DEAD_LETTER_REASON_OVERSIZED, str(error)
        else:
            dead_letter.reason = DEAD_LETTER_REASON_CRASHED
            dead_letter.detail = (
                repr(error)[:500] if error else "the process exited while applying the segment"
            )
        self._send_dead_letter(dead_letter, record.partition, record.offset, segment.SerializeToString())
        metrics.LOST_FRAMES.labels(self._stage.name).inc(len(segment.frames))

        checkpoint = self._copy_checkpoint(header)
        detail = f"the {self._stage.name} could not process the segment"
        convert_to_gap(segment, GAP_CAUSE_FAILED, detail, checkpoint.state.time_s)
        if does_gap_crash or self._try_apply([segment]):
            _log.error(
                "the stage also fails on a gap; resetting the run's state", extra=_build_log_fields(header)
            )
            _clear_stage_data(checkpoint.state)
            self.checkpoints[header.run_id] = checkpoint
            self._try_apply([segment])

    def _try_apply(self, originals: Sequence[Segment]) -> Exception | None:
        """Atomic: the stage works on copies, and nothing is sent or stored unless every segment succeeds."""
        segments = [deepcopy(original) for original in originals]
        copies = {segment.header.run_id: self._copy_checkpoint(segment.header) for segment in segments}
        states = {run_id: copy.state for run_id, copy in copies.items()}
        try:
            outputs = apply_segments(self._stage, segments, states, self._cluster.frame_store)
            values = [serialize_output(output, self._limits.max_message_bytes) for output in outputs]
            if any(state.ByteSize() > self._limits.max_checkpoint_bytes for state in states.values()):
                raise _OversizedError(
                    f"the state exceeds topics.max_checkpoint_bytes ({self._limits.max_checkpoint_bytes})"
                )
        except Exception as error:
            _log.exception("the %s failed", self._stage.name, extra=_build_log_fields(originals[0].header))
            return error
        for output, value in zip(outputs, values, strict=True):
            stream = output.header.stream
            self._producer.send(
                self._cluster.topics.get_partition(self._get_topic(output), stream), stream, value
            )
        for original, segment in zip(originals, segments, strict=True):
            self._record_result(original, segment, copies[segment.header.run_id])
        self.checkpoints |= copies
        return None

    def _copy_checkpoint(self, header: Header) -> Checkpoint:
        """Return a new copy, which also compacts it: a protobuf arena is freed only with its message."""
        copy = Checkpoint(format_version=FORMAT_VERSION, stream=header.stream, run_id=header.run_id)
        copy.state.format_version = FORMAT_VERSION
        if header.run_id in self.checkpoints:
            copy.CopyFrom(self.checkpoints[header.run_id])
        copy.update_time.GetCurrentTime()
        return copy

    def _get_topic(self, output: Output) -> str:
        topics = self._cluster.topics
        if isinstance(output, Segment):
            return topics.get_segment_topic(STAGES[STAGES.index(self._stage.name) + 1])
        return topics.tracks if isinstance(output, TrackUpdate) else topics.alerts

    def _record_result(self, original: Segment, applied: Segment, checkpoint: Checkpoint) -> None:
        name, header = self._stage.name, applied.header
        checkpoint.frames += len(applied.frames)
        if applied.HasField("end") and checkpoint.state.next_sequence > header.sequence:
            checkpoint.end.CopyFrom(applied.end)
            _clear_stage_data(checkpoint.state)
        metrics.FRAMES.labels(name).inc(len(applied.frames))
        metrics.LOST_FRAMES.labels(name).inc(max(0, len(original.frames) - len(applied.frames)))
        metrics.OVERFLOW_OBJECTS.labels(name).inc(max(0, applied.overflow_count - original.overflow_count))
        if applied.frames and is_live(header):
            metrics.FRAME_AGE.labels(name).observe(time.time() - header.ingest_time.ToMilliseconds() / 1000)

    def _send_dead_letter(self, dead_letter: DeadLetter, partition: int, offset: int, payload: bytes) -> None:
        name, topics = self._stage.name, self._cluster.topics
        dead_letter.format_version, dead_letter.stage = FORMAT_VERSION, name
        dead_letter.id = f"{topics.get_segment_topic(name)}/{partition}/{offset}"
        dead_letter.payload, dead_letter.payload_bytes = (
            payload[: self._limits.max_message_bytes // 2],
            len(payload),
        )
        dead_letter.publish_time.GetCurrentTime()
        destination = topics.get_partition(topics.dead_letters, dead_letter.stream)
        self._producer.send(destination, dead_letter.stream, dead_letter.SerializeToString())
        metrics.DEAD_LETTERS.labels(name, metrics.DEAD_LETTER_REASONS[dead_letter.reason]).inc()
        _log.warning(
            "%s is a dead letter: %s",
            dead_letter.id,
            dead_letter.detail,
            extra={"stream": dead_letter.stream},
        )


def serialize_output(output: Output, limit_bytes: int) -> bytes:
    """An oversized update drops its thumbnails, or many simultaneous confirmations would always fail."""
    set_timestamps(output)
    if isinstance(output, TrackUpdate) and output.ByteSize() > limit_bytes:
        for event in output.events:
            event.ClearField("picture_jpeg")
    value = output.SerializeToString()
    if len(value) > limit_bytes:
        raise _OversizedError(f"the output exceeds topics.max_message_bytes ({limit_bytes})")
    return value


def _find_header_error(header: Header, key: bytes | None) -> str:
    if header.format_version != FORMAT_VERSION:
        return f"format_version is {header.format_version}; expected {FORMAT_VERSION}"
    if not all(0 < len(name) <= _MAX_NAME_LENGTH for name in (header.stream, header.run_id)):
        return f"stream or run_id is empty or longer than {_MAX_NAME_LENGTH} characters"
    if key != header.stream.encode():
        return "the record key differs from the stream name"
    try:
        header.ingest_time.ToMilliseconds()
    except ValueError:
        return "ingest_time is out of range"
    return "" if math.isfinite(header.time_s) else "time_s is not finite"


def _clear_stage_data(state: StageState) -> None:
    """Keep only the position in the run."""
    position = StageState(epoch=state.epoch, next_sequence=state.next_sequence, time_s=state.time_s)
    state.CopyFrom(position)
    state.format_version = FORMAT_VERSION


def _build_log_fields(header: Header) -> dict[str, object]:
    return {"stream": header.stream, "run_id": header.run_id, "sequence": header.sequence}
