"""Diagnoses the stream statuses that ingest reports."""

from collections.abc import Sequence

from masthead.status.report import StatusReport, StreamHealth
from masthead_shared.service_names import STAGES
from masthead_shared.v1.ingest_service_pb2 import ListedStream
from masthead_shared.v1.streams_pb2 import STREAM_STATE_ENDED, STREAM_STATE_LOOKING, StreamStatus

NO_STATUS_STATE = "NOT LOOKING: no status is coming"
_MAX_LAG_S = 1.0
"""With default settings, a live stream sheds frames before its lag reaches this value."""
_MAX_SHED_FRACTION = 0.05
"""The same threshold as the Helm chart's alert."""
_SHEDDING_PROBLEM = (
    f"over {_MAX_SHED_FRACTION:.0%} of recent frames were shed",
    "Give more replicas or cores to the stage with the highest masthead_busy_share, or to ingest if no stage "
    "is busy. If masthead_lost_frames_total rises, give Redis more memory.",
)
_RESOLUTIONS_BY_DETAIL = {
    "waiting for an ingest replica": "Add ingest replicas, or raise player.max_streams.",
    "the frame store": "Start Redis, and check that the services can reach it.",
    "the video is frozen": "Check the aircraft's link and the receiver, which repeats its last frame.",
    "opening the source": "If it lasts, read ingest's log.",
    "no pictures are coming through": "Check the source, Redis's memory and the dead-letters topic.",
    **{
        f"waiting for the {stage}": f"Check that the {stage} runs, and add replicas if it does."
        for stage in STAGES
    },
}


def describe_state(status: StreamStatus) -> str:
    if status.state == STREAM_STATE_LOOKING:
        return "looking"
    if status.state == STREAM_STATE_ENDED:
        return f"ended early: {status.end.detail}" if status.end.partial else "ended"
    return f"NOT LOOKING: {status.detail}" if status.state else NO_STATUS_STATE


def describe_stream(stream: ListedStream) -> str:
    return "stopping" if stream.record.removed else describe_state(stream.status)


def inspect_streams(streams: Sequence[ListedStream], report: StatusReport) -> None:
    report.streams = []
    for stage in STAGES:
        report.get_service(stage).lag_segments = sum(
            stream.status.waiting_segments.get(stage, 0) for stream in streams
        )
    for stream in streams:
        record, status = stream.record, stream.status
        state = describe_stream(stream)
        shed_fraction = round(status.shed_share, 3)
        report.streams.append(
            StreamHealth(record.stream, state, status.frames_analysed, _compute_lag_s(status), shed_fraction)
        )
        if not record.removed and (problem := _diagnose_stream(status)):
            report.add_problem(record.stream, *problem)
        if not record.removed and status.state == STREAM_STATE_LOOKING and shed_fraction > _MAX_SHED_FRACTION:
            report.add_problem(record.stream, *_SHEDDING_PROBLEM)


def _diagnose_stream(status: StreamStatus) -> tuple[str, str] | None:
    if status.state == STREAM_STATE_ENDED:
        return None
    if status.state == STREAM_STATE_LOOKING:
        is_live = status.paced or not status.replay
        # At 1 fps or less, a single segment in flight already exceeds _MAX_LAG_S.
        if not is_live or _compute_lag_s(status) < _MAX_LAG_S or sum(status.waiting_segments.values()) < 2:
            return None
        slowest = max(STAGES, key=lambda stage: status.waiting_segments.get(stage, 0))
        return f"running late, mostly at the {slowest}", f"Give the {slowest} more replicas or cores."
    state = describe_state(status)
    if not status.state:
        return state, "Check that ingest runs and reaches Kafka, and that the nodes' clocks agree."
    for prefix, resolution in _RESOLUTIONS_BY_DETAIL.items():
        if status.detail.startswith(prefix):
            return state, resolution
    return state, "Check the aircraft's link, and that ingest can reach the source."


def _compute_lag_s(status: StreamStatus) -> float:
    return round(max(0.0, status.read_time_s - status.published_time_s), 2)
