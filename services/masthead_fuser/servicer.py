"""The fuser's gRPC service. It reads Kafka, not local state, so any replica can answer for any stream."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta

from grpc import ServicerContext

from masthead_fuser.track_index import TrackIndex
from masthead_shared.connection import ClusterConnection
from masthead_shared.kafka.checkpoints import read_checkpoints
from masthead_shared.kafka.feed import Feed
from masthead_shared.rpc.subscriptions import read_run_history, stream_subscription
from masthead_shared.v1 import fuser_service_pb2 as calls
from masthead_shared.v1.fuser_service_pb2_grpc import FuserServiceServicer
from masthead_shared.v1.tracks_pb2 import TrackUpdate

_REPLAY_MARGIN_S = 10
"""Added to the checkpoint interval when replaying updates, to tolerate clock skew and process pauses."""


class FuserServicer(FuserServiceServicer):
    def __init__(self, cluster: ClusterConnection) -> None:
        self._cluster = cluster

    def ListTracks(
        self, request: calls.ListTracksRequest, context: ServicerContext
    ) -> calls.ListTracksResponse:
        if not request.run_id:
            return calls.ListTracksResponse(runs=self._load_current_index(request.stream).list_active_runs())
        index = TrackIndex()
        for message in read_run_history(self._cluster, request.stream, request.run_id, context):
            if isinstance(message, TrackUpdate):
                index.apply_update(message)
        return calls.ListTracksResponse(runs=index.list_all_runs())

    def StreamTracks(
        self, request: calls.StreamTracksRequest, context: ServicerContext
    ) -> Iterator[calls.StreamTracksResponse]:
        for message in stream_subscription(self._cluster, request.subscription, context):
            yield calls.StreamTracksResponse(news=message)

    def _load_current_index(self, stream: str) -> TrackIndex:
        """Restore the checkpoints, which include tracks lost long ago, then apply the recent updates."""
        cluster, index = self._cluster, TrackIndex()
        replay_duration_s = cluster.settings.worker.checkpoint_interval_s + _REPLAY_MARGIN_S
        start_time = datetime.now(UTC) - timedelta(seconds=replay_duration_s)
        topic = cluster.topics.get_checkpoint_topic("fuser")
        partitions = (
            [cluster.topics.get_partition(topic, stream)] if stream else cluster.topics.list_partitions(topic)
        )
        checkpoints = [
            each for runs in read_checkpoints(cluster, partitions).values() for each in runs.values()
        ]
        for checkpoint in sorted(checkpoints, key=lambda each: each.update_time.ToNanoseconds()):
            if stream in ("", checkpoint.stream):
                index.restore_checkpoint(checkpoint)
        with closing(Feed(cluster, [TrackUpdate], stream=stream or None, start=start_time)) as feed:
            for message in feed.replay():
                if isinstance(message, TrackUpdate):
                    index.apply_update(message)
        return index
