"""Advances ingest's checkpoint, and recovers it for a real-time run, whose frames cannot be read again."""

from contextlib import closing, suppress

from google.protobuf.message import DecodeError
from kafka import TopicPartition

from masthead_ingest.sources.live import ResumeState
from masthead_shared.connection import ClusterConnection
from masthead_shared.kafka.clients import REQUEST_TIMEOUT_MS, read_to_end
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.header_pb2 import GAP_CAUSE_FAILED, GAP_CAUSE_SHED
from masthead_shared.v1.segment_pb2 import Segment

_MAX_UNSAVED_MS = 60_000
"""An owner cannot send for longer than this without a checkpoint: it either saves or blocks on Kafka."""


def advance_checkpoint(checkpoint: Checkpoint, segment: Segment) -> None:
    header, gap = segment.header, segment.gap
    if header.paced or not header.replay:
        checkpoint.last_header.CopyFrom(header)
    elif segment.HasField("gap") and gap.cause != GAP_CAUSE_FAILED:
        return  # A recording resumes efficiently only from immediately after a keyframe.
    checkpoint.state.next_sequence, checkpoint.state.time_s = header.sequence + 1, header.time_s
    if segment.frames:
        checkpoint.next_frame = segment.frames[-1].index + 1
    elif header.paced or gap.cause in (GAP_CAUSE_SHED, GAP_CAUSE_FAILED):
        checkpoint.next_frame += gap.frames


def recover_resume_state(
    cluster: ClusterConnection, partition: TopicPartition, checkpoint: Checkpoint
) -> ResumeState | None:
    """Advance `checkpoint` past the segments that were sent after it. None unless a real-time run started."""
    if not checkpoint.HasField("last_header"):
        return None
    saved_ms = checkpoint.last_header.ingest_time.ToMilliseconds()
    with closing(cluster.create_consumer(fetch_max_wait_ms=50)) as consumer:
        consumer.assign([partition])
        if first := consumer.offsets_for_times({partition: saved_ms}, REQUEST_TIMEOUT_MS)[partition]:
            consumer.seek(partition, first.offset)
            for record in read_to_end(consumer, [partition]):
                if record.timestamp > saved_ms + _MAX_UNSAVED_MS:
                    break
                with suppress(DecodeError):
                    header = (segment := Segment.FromString(record.value or b"")).header
                    if (
                        header.run_id == checkpoint.run_id
                        and header.sequence >= checkpoint.state.next_sequence
                    ):
                        advance_checkpoint(checkpoint, segment)
    last, start_utc_s = checkpoint.last_header, checkpoint.start_time.ToMicroseconds() / 1e6
    return ResumeState(
        start_utc_s, last.time_s, checkpoint.next_frame, last.width, last.height, last.frame_rate
    )
