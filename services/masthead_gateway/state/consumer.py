"""Consumes a cluster's public topics into the gateway's state."""

import logging
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from threading import Event

from masthead_gateway.state.store import GatewayState
from masthead_shared.connection import ClusterConnection
from masthead_shared.kafka.feed import Feed
from masthead_shared.v1.dead_letter_pb2 import DeadLetter
from masthead_shared.v1.streams_pb2 import StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

_log = logging.getLogger(__name__)


def consume_topics(cluster: ClusterConnection, state: GatewayState, recall_h: float, stop: Event) -> None:
    """Apply all retained alerts, the last `recall_h` of tracks and status, and then new messages."""
    since = datetime.now(UTC) - timedelta(hours=recall_h)
    with closing(Feed(cluster, (TrackUpdate, StreamStatus), start=since)) as recent_feed:
        start = recent_feed.position
    with closing(Feed(cluster, start="latest")) as latest_feed:
        end_offsets = latest_feed.position
    with closing(Feed(cluster, start=start)) as feed:
        started_s = time.monotonic()
        while not stop.is_set():
            for message in feed.poll(0.2):
                if not isinstance(message, DeadLetter):
                    state.apply(message)
            if state.catching_up and all(
                feed.position[partition] >= offset for partition, offset in end_offsets.items()
            ):
                state.catching_up = False
                _log.info("the gateway has caught up, in %.1f s", time.monotonic() - started_s)
