"""A subscription that reconnects after failures and yields each message once."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from threading import Event
from typing import Any

from cachetools import FIFOCache
from grpc import StatusCode

from masthead.remote.connection import ClusterChannel, ClusterError
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.feed_pb2 import News, Subscription
from masthead_shared.v1.fuser_service_pb2 import StreamTracksRequest
from masthead_shared.v1.fuser_service_pb2_grpc import FuserServiceStub
from masthead_shared.v1.ingest_service_pb2 import WatchRequest
from masthead_shared.v1.ingest_service_pb2_grpc import IngestServiceStub
from masthead_shared.v1.streams_pb2 import StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

Message = TrackUpdate | Alert | StreamStatus

_MAX_RECEIVED_IDS = 100_000
_RETRY_INTERVAL_S = 0.5


class Watch:
    """Iterate on one thread only. Any thread may call `close`, which ends the iteration."""

    def __init__(
        self,
        connection: ClusterChannel,
        subscription: Subscription,
        on_disconnect: Callable[[ClusterError], None] | None = None,
    ) -> None:
        """The start cursor is fixed before this returns. `on_disconnect` is called once per outage."""
        self._connection, self._subscription, self._on_disconnect = connection, subscription, on_disconnect
        self._closed, self._uses_fuser = Event(), False
        self._received_ids = FIFOCache[tuple[type, str], None](_MAX_RECEIVED_IDS)
        self._call: Any = None
        self._messages = self._receive_messages()
        if not subscription.HasField("cursor"):
            self._open_call()

    def __iter__(self) -> Iterator[Message]:
        return self._messages

    def __next__(self) -> Message:
        return next(self._messages)

    def close(self) -> None:
        self._closed.set()
        if self._call:
            self._call.cancel()

    def _receive_messages(self) -> Generator[Message]:
        reconnect_deadline_s = None
        try:
            while not self._closed.is_set():
                try:
                    if self._call is None:
                        self._open_call()
                    reconnect_deadline_s = None
                    with self._connection.translate_errors():
                        for response in self._call:
                            yield from self._unwrap_item(response.news)
                    return
                except ClusterError as error:
                    self._call = None
                    if self._closed.is_set():
                        return
                    if not error.is_transient or (
                        reconnect_deadline_s and time.monotonic() > reconnect_deadline_s
                    ):
                        raise
                    if reconnect_deadline_s is None and self._on_disconnect:
                        self._on_disconnect(error)
                    reconnect_deadline_s = (
                        reconnect_deadline_s or time.monotonic() + self._connection.settings.reconnect_s
                    )
                    self._closed.wait(_RETRY_INTERVAL_S)
        finally:
            self.close()

    def _open_call(self) -> None:
        """Try ingest, then the fuser: both serve subscriptions, and the address may have only one."""
        channel, metadata = self._connection.channel, self._connection.metadata
        if self._uses_fuser:
            request = StreamTracksRequest(subscription=self._subscription)
            self._call = FuserServiceStub(channel).StreamTracks(request, metadata=metadata)
        else:
            self._call = IngestServiceStub(channel).Watch(
                WatchRequest(subscription=self._subscription), metadata=metadata
            )
        if self._closed.is_set():
            self._call.cancel()
        try:
            with self._connection.translate_errors():
                self._subscription.cursor.CopyFrom(next(self._call).news.cursor)
        except ClusterError as error:
            if error.code is not StatusCode.UNIMPLEMENTED or self._uses_fuser:
                raise
            self._uses_fuser = True
            self._open_call()

    def _unwrap_item(self, item: News) -> Iterator[Message]:
        kind = item.WhichOneof("item")
        if kind == "cursor":
            self._subscription.cursor.CopyFrom(item.cursor)
        elif kind:
            message: Message = getattr(item, kind)
            if (type(message), message.id) not in self._received_ids:
                self._received_ids[type(message), message.id] = None
                yield message


def restore_publication_order(messages: Iterable[Message]) -> Iterator[Message]:
    """Restore a run's publication order: each update follows its alerts. Status is never delayed."""
    alerts: defaultdict[int, list[Alert]] = defaultdict(list)
    updates: deque[TrackUpdate] = deque()

    def release_messages(*, flush: bool) -> Iterator[Message]:
        while updates and (flush or len(alerts[updates[0].header.sequence]) >= updates[0].alert_count):
            yield from alerts.pop(updates[0].header.sequence, [])
            yield updates.popleft()
        if flush:
            yield from (alert for remaining in alerts.values() for alert in remaining)

    try:
        for message in messages:
            if isinstance(message, StreamStatus):
                yield message
            elif isinstance(message, Alert):
                alerts[message.header.sequence].append(message)
            else:
                updates.append(message)
            yield from release_messages(flush=False)
    except ClusterError:
        yield from release_messages(flush=True)
        raise
    yield from release_messages(flush=True)
