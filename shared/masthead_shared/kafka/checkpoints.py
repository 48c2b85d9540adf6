"""Reads checkpoints from their compacted topics."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from operator import attrgetter

from google.protobuf.message import DecodeError
from kafka import TopicPartition

from masthead_shared.errors import MastheadError
from masthead_shared.kafka.clients import KafkaConnection, read_to_end
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.checkpoint_pb2 import Checkpoint

_get_precedence = attrgetter("format_version", "state.epoch", "state.next_sequence")
_log = logging.getLogger(__name__)


def read_checkpoints(
    cluster: KafkaConnection, partitions: Sequence[TopicPartition]
) -> defaultdict[TopicPartition, dict[str, Checkpoint]]:
    """Return each run's most advanced checkpoint, by run id. The last record may be from a stale replica.

    Malformed records are logged and skipped. Call `check_format` before resuming from a checkpoint.
    """
    checkpoints: defaultdict[TopicPartition, dict[str, Checkpoint]] = defaultdict(dict)
    if not partitions:
        return checkpoints
    with closing(cluster.create_consumer(fetch_max_wait_ms=50)) as consumer:
        consumer.assign(partitions)
        for record in read_to_end(consumer, partitions):
            runs = checkpoints[TopicPartition(record.topic, record.partition)]
            run_id = (record.key or b"").decode(errors="replace")
            if record.value is None:
                runs.pop(run_id, None)
            elif checkpoint := _parse_checkpoint(run_id, record.value):
                runs[run_id] = max(checkpoint, runs.get(run_id, checkpoint), key=_get_precedence)
            else:
                _log.warning(
                    "%s/%d/%d is not a checkpoint, and is skipped",
                    record.topic,
                    record.partition,
                    record.offset,
                )
    return checkpoints


def check_format(checkpoint: Checkpoint, topic: str) -> None:
    """Reject an unfinished run's checkpoint of a newer format. Ignoring it would change the run's ids."""
    if checkpoint.format_version > FORMAT_VERSION and not checkpoint.HasField("end"):
        raise MastheadError(
            f"{topic}: the checkpoint of run {checkpoint.run_id} has format {checkpoint.format_version}; "
            f"expected {FORMAT_VERSION}. End the run with the release that wrote it, "
            "or use a different cluster.prefix."
        )


def _parse_checkpoint(run_id: str, value: bytes) -> Checkpoint | None:
    """Return None for a malformed record. Every format has a version, and the record's key as its run id."""
    try:
        checkpoint = Checkpoint.FromString(value)
        for timestamp in checkpoint.update_time, checkpoint.start_time, checkpoint.last_header.ingest_time:
            timestamp.ToMilliseconds()  # raises ValueError if out of range
    except DecodeError, ValueError:
        return None
    is_finite = math.isfinite(checkpoint.state.time_s + checkpoint.last_header.time_s)
    return checkpoint if checkpoint.format_version and checkpoint.run_id == run_id and is_finite else None
