"""Sets the wall-clock fields of messages. Runners do this so that stages need no clock."""

from datetime import UTC, datetime, timedelta

from masthead_shared.stage import Output
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.tracks_pb2 import TrackUpdate

VALID_FOR_S = 3.0


def set_timestamps(message: Output) -> None:
    """Call this when a message leaves ingest or a stage. An existing `ingest_time` is not overwritten."""
    now = datetime.now(UTC)
    if isinstance(message, Segment):
        if not message.header.HasField("ingest_time"):
            message.header.ingest_time.FromDatetime(now)
        return
    message.publish_time.FromDatetime(now)
    if isinstance(message, TrackUpdate):
        frame_period_s = 1 / message.header.frame_rate if message.header.frame_rate else 0
        validity_s = 0 if _is_outage(message) else VALID_FOR_S + frame_period_s
        message.valid_until.FromDatetime(now + timedelta(seconds=validity_s))


def _is_outage(update: TrackUpdate) -> bool:
    """Whether the gap extends to the update's time. Shedding still analyzes one keyframe per second."""
    gap = update.gap
    return update.HasField("gap") and gap.cause != GAP_CAUSE_SHED and gap.end_s >= update.header.time_s
