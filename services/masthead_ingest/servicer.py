"""Ingest over gRPC: streams, uploads, and their results."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta

from grpc import ServicerContext, StatusCode
from redis import RedisError

from masthead_ingest.allowlist import resolve_allowed_location
from masthead_ingest.cluster.pushed_telemetry import PushedTelemetry
from masthead_ingest.cluster.registry import (
    NoSuchStreamError,
    StreamExistsError,
    StreamRegistry,
    TooManyStreamsError,
    redact_record,
)
from masthead_ingest.cluster.stream_settings import check_camera
from masthead_ingest.uploads.store import UploadStore
from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.feed import Feed
from masthead_shared.rpc.admission import raise_if_canceled
from masthead_shared.rpc.settings import SourceSettings
from masthead_shared.rpc.status import CallError
from masthead_shared.rpc.subscriptions import get_cursor, stream_subscription
from masthead_shared.runners.timestamps import VALID_FOR_S
from masthead_shared.security.urls import is_url
from masthead_shared.v1 import ingest_service_pb2 as calls
from masthead_shared.v1.ingest_service_pb2_grpc import IngestServiceServicer
from masthead_shared.v1.streams_pb2 import StreamRecord, StreamStatus


class IngestServicer(IngestServiceServicer):
    def __init__(
        self,
        cluster: ClusterConnection,
        registry: StreamRegistry,
        uploads: UploadStore,
        settings: SourceSettings,
    ) -> None:
        self._cluster, self._registry, self._uploads, self._settings = cluster, registry, uploads, settings

    def AddStream(self, request: calls.AddStreamRequest, context: ServicerContext) -> calls.AddStreamResponse:
        if is_url(request.stream):
            raise MastheadError("stream: the name is published, so it cannot be a URL. Choose a short name.")
        fps = request.fps if request.HasField("fps") else None
        check_camera(request.camera)
        requested = StreamRecord(stream=request.stream, paced=request.paced, fps=fps, camera=request.camera)
        requested.loop_s = request.loop_s
        if request.HasField("upload_id"):
            self._uploads.check_available(request.upload_id)
            requested.upload_id = request.upload_id
        elif request.HasField("location"):
            requested.location = resolve_allowed_location(request.location, self._settings)
        with closing(Feed(self._cluster, stream=request.stream)) as feed:
            cursor = get_cursor(feed)
        raise_if_canceled(context)
        try:
            return calls.AddStreamResponse(
                record=redact_record(self._registry.add_stream(requested)), cursor=cursor
            )
        except StreamExistsError as error:
            raise CallError(StatusCode.ALREADY_EXISTS, str(error)) from error
        except TooManyStreamsError as error:
            raise CallError(StatusCode.RESOURCE_EXHAUSTED, str(error)) from error
        except RedisError as error:
            raise CallError(StatusCode.UNAVAILABLE, "Redis cannot be reached. Try again shortly.") from error

    def ListStreams(
        self, request: calls.ListStreamsRequest, context: ServicerContext
    ) -> calls.ListStreamsResponse:
        records = self._registry.list_streams()
        since = datetime.now(UTC) - timedelta(seconds=VALID_FOR_S)
        with closing(Feed(self._cluster, [StreamStatus], start=since)) as feed:
            statuses = {
                message.run_id: message for message in feed.replay() if isinstance(message, StreamStatus)
            }
        return calls.ListStreamsResponse(
            streams=[
                calls.ListedStream(record=redact_record(record), status=statuses.get(record.run_id))
                for record in records
            ]
        )

    def RemoveStream(
        self, request: calls.RemoveStreamRequest, context: ServicerContext
    ) -> calls.RemoveStreamResponse:
        try:
            record = self._registry.remove_stream(request.stream, request.run_id)
        except NoSuchStreamError as error:
            raise CallError(StatusCode.NOT_FOUND, str(error)) from error
        return calls.RemoveStreamResponse(record=redact_record(record))

    def PushTelemetry(
        self, request: calls.PushTelemetryRequest, context: ServicerContext
    ) -> calls.PushTelemetryResponse:
        record = self._registry.find_stream(request.stream)
        if record is None:
            raise CallError(StatusCode.NOT_FOUND, "stream: is not playing. Add it first.")
        if not is_url(record.location):
            raise CallError(
                StatusCode.FAILED_PRECONDITION, "stream: is a recording. Upload a telemetry file with it."
            )
        try:
            PushedTelemetry(self._cluster, record.run_id).push_samples(request.samples)
        except RedisError as error:
            raise CallError(StatusCode.UNAVAILABLE, "Redis cannot be reached. Send newer samples.") from error
        return calls.PushTelemetryResponse()

    def Upload(
        self, requests: Iterator[calls.UploadRequest], context: ServicerContext
    ) -> calls.UploadResponse:
        first = next(requests, calls.UploadRequest())
        if not first.HasField("contents"):
            raise MastheadError("The first UploadRequest must set `contents`. Send it before any chunk.")
        return calls.UploadResponse(
            upload_id=self._uploads.store_upload(first.contents, (request.chunk for request in requests))
        )

    def ReleaseUpload(
        self, request: calls.ReleaseUploadRequest, context: ServicerContext
    ) -> calls.ReleaseUploadResponse:
        self._uploads.release_upload(request.upload_id)
        return calls.ReleaseUploadResponse()

    def Watch(self, request: calls.WatchRequest, context: ServicerContext) -> Iterator[calls.WatchResponse]:
        for event in stream_subscription(self._cluster, request.subscription, context):
            yield calls.WatchResponse(news=event)
