"""Streams the public topics over gRPC. Each call has its own consumer, so a slow client delays no other."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC

from grpc import ServicerContext, StatusCode
from kafka import TopicPartition

from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.feed import Feed, PublishedMessage, StartPosition
from masthead_shared.rpc.admission import raise_if_canceled
from masthead_shared.rpc.status import CallError
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.feed_pb2 import (
    NEWS_KIND_ALERT,
    NEWS_KIND_STATUS,
    NEWS_KIND_UPDATE,
    Cursor,
    News,
    Subscription,
)
from masthead_shared.v1.streams_pb2 import STREAM_STATE_ENDED, StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

_MESSAGE_TYPES: dict[int, type[PublishedMessage]] = {
    NEWS_KIND_UPDATE: TrackUpdate,
    NEWS_KIND_ALERT: Alert,
    NEWS_KIND_STATUS: StreamStatus,
}
_CURSOR_INTERVAL_S = 1.0
_DEDUPLICATION_WINDOW = 10_000
"""Message ids retained per subscription. Clients must drop duplicates that arrive outside this window."""


def stream_subscription(
    cluster: ClusterConnection, subscription: Subscription, context: ServicerContext
) -> Iterator[News]:
    if not set(subscription.kinds) <= set(_MESSAGE_TYPES):
        raise MastheadError("kinds contains an unknown value. Choose from updates, alerts and status.")
    _check_run_id(subscription.stream, subscription.run_id)
    requested_types = {_MESSAGE_TYPES[kind] for kind in subscription.kinds or _MESSAGE_TYPES}
    consumed_types = requested_types | {StreamStatus} if subscription.run_id else requested_types
    feed = Feed(
        cluster,
        list(consumed_types),
        stream=subscription.stream or None,
        start=_parse_start(subscription),
        deduplication_window=_DEDUPLICATION_WINDOW,
    )
    with closing(feed):
        cursor_due_s = 0.0
        while context.is_active():
            if time.monotonic() >= cursor_due_s:
                yield News(cursor=get_cursor(feed))
                cursor_due_s = time.monotonic() + _CURSOR_INTERVAL_S
            for message in _poll_messages(feed):
                if type(message) in requested_types and subscription.run_id in ("", _get_run_id(message)):
                    yield _wrap_message(message)
                if _is_end(message) and _get_run_id(message) == subscription.run_id:
                    return


def read_run_history(
    cluster: ClusterConnection, stream: str, run_id: str, context: ServicerContext
) -> Iterator[TrackUpdate | Alert]:
    """Yield a run's retained updates and alerts. An empty `run_id` selects the stream's latest run."""
    _check_run_id(stream, run_id)

    def read_messages() -> Iterator[TrackUpdate | Alert]:
        with closing(Feed(cluster, (TrackUpdate, Alert), stream=stream, start="earliest")) as feed:
            for message in feed.replay():
                raise_if_canceled(context)
                assert isinstance(message, TrackUpdate | Alert)
                yield message

    if not run_id:
        for message in read_messages():
            if isinstance(message, TrackUpdate):
                run_id = message.header.run_id
    is_found = False
    for message in read_messages():
        if _get_run_id(message) == run_id:
            is_found = True
            yield message
    if not is_found:
        raise CallError(
            StatusCode.NOT_FOUND, f"{stream}: no such run in the topics. Check the stream name and run_id."
        )


def get_cursor(feed: Feed) -> Cursor:
    offsets = {f"{each.topic}/{each.partition}": offset for each, offset in feed.position.items()}
    return Cursor(offsets=offsets)


def _get_run_id(message: PublishedMessage) -> str:
    return message.header.run_id if isinstance(message, TrackUpdate | Alert) else message.run_id


def _check_run_id(stream: str, run_id: str) -> None:
    if run_id and not stream:
        raise MastheadError("run_id is set without stream. Set both.")


def _parse_start(subscription: Subscription) -> StartPosition:
    try:
        if subscription.HasField("cursor"):
            offsets = {name.rpartition("/"): offset for name, offset in subscription.cursor.offsets.items()}
            return {
                TopicPartition(topic, int(index)): offset for (topic, _, index), offset in offsets.items()
            }
        if subscription.HasField("since"):
            return subscription.since.ToDatetime(UTC)
    except ValueError as error:
        raise MastheadError("start is not a valid time or a cursor from this cluster. Omit it.") from error
    return "earliest" if subscription.run_id else "latest"


def _poll_messages(feed: Feed) -> Iterator[PublishedMessage]:
    """There is no ordering across topics, so an ENDED status is delayed until the other topics are read."""
    messages = feed.poll(_CURSOR_INTERVAL_S / 2)
    end_index = next((index for index, message in enumerate(messages) if _is_end(message)), len(messages))
    yield from messages[:end_index]
    if remaining := messages[end_index:]:
        yield from (message for message in remaining if not isinstance(message, StreamStatus))
        yield from feed.replay(excluded_type=StreamStatus)
        yield from (message for message in remaining if isinstance(message, StreamStatus))


def _is_end(message: PublishedMessage) -> bool:
    return isinstance(message, StreamStatus) and message.state == STREAM_STATE_ENDED


def _wrap_message(message: PublishedMessage) -> News:
    if isinstance(message, TrackUpdate):
        return News(update=message)
    if isinstance(message, Alert):
        return News(alert=message)
    assert isinstance(message, StreamStatus)
    return News(status=message)
