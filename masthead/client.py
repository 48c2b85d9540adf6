"""The Python client for a cluster.

with Client("127.0.0.1:50051") as cluster:
    for message in cluster.watch():
        print(message)
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from numpy.typing import ArrayLike

from masthead.remote.connection import ClusterChannel, ClusterError
from masthead.remote.images import ImageInput, to_image
from masthead.remote.sessions import ActiveSearch, Follower, to_samples
from masthead.remote.upload import UploadProgressCallback, send_recording
from masthead.remote.watch import Message, Watch
from masthead.settings import load_settings
from masthead_ingest.sources.recording import Recording
from masthead_shared.errors import MastheadError
from masthead_shared.rpc.settings import FIRST_PORT, ClientSettings
from masthead_shared.v1 import evaluation_service_pb2 as evaluation
from masthead_shared.v1 import feed_pb2 as feed
from masthead_shared.v1 import ingest_service_pb2 as ingest
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.detector_service_pb2 import DetectRequest, DetectResponse
from masthead_shared.v1.detector_service_pb2_grpc import DetectorServiceStub
from masthead_shared.v1.encoder_service_pb2 import EncodeRequest, EncodeResponse
from masthead_shared.v1.encoder_service_pb2_grpc import EncoderServiceStub
from masthead_shared.v1.evaluation_service_pb2_grpc import EvaluationServiceStub
from masthead_shared.v1.fuser_service_pb2 import ListTracksRequest, RunTracks
from masthead_shared.v1.fuser_service_pb2_grpc import FuserServiceStub
from masthead_shared.v1.ingest_service_pb2_grpc import IngestServiceStub
from masthead_shared.v1.scorer_service_pb2 import Samples, ScoreRequest, ScoreResponse
from masthead_shared.v1.scorer_service_pb2_grpc import ScorerServiceStub
from masthead_shared.v1.search_pb2 import Encodings, Region, Tiles
from masthead_shared.v1.streams_pb2 import Camera, StreamRecord, StreamStatus
from masthead_shared.v1.tiler_service_pb2 import TileRequest, TileResponse
from masthead_shared.v1.tiler_service_pb2_grpc import TilerServiceStub
from masthead_shared.v1.tracks_pb2 import TrackUpdate

__all__ = ["Client", "ClientSettings", "ClusterError"]

_SUBSCRIPTION_KINDS = {
    TrackUpdate: feed.NEWS_KIND_UPDATE,
    Alert: feed.NEWS_KIND_ALERT,
    StreamStatus: feed.NEWS_KIND_STATUS,
}
_RELEASE_TIMEOUT_S = 5


class Client:
    """Thread-safe. Methods return the protobuf messages of `protos/` and raise ClusterError on failure."""

    def __init__(
        self, address: str = f"127.0.0.1:{FIRST_PORT}", settings: ClientSettings | None = None
    ) -> None:
        """Without `settings`, the token and TLS come from MASTHEAD_CLIENT__* in the environment."""
        self.connection = ClusterChannel(address, settings or load_settings().client)
        self._channel, self._call = self.connection.channel, self.connection.call_unary
        self._ingest = IngestServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    @contextmanager
    def upload(
        self,
        source: str | Path,
        *,
        detections: str | Path | None = None,
        telemetry: str | Path | None = None,
        progress: UploadProgressCallback | None = None,
    ) -> Iterator[str]:
        """Yield an `upload_id` for `add_stream`. After the block, it is deleted when its streams end."""
        sidecar_paths = (Path(path) if path else None for path in (detections, telemetry))
        upload_id = send_recording(self.connection, Recording(Path(source), *sidecar_paths), progress)
        try:
            yield upload_id
        finally:
            with suppress(ClusterError):  # An upload that is not released expires.
                self._call(
                    self._ingest.ReleaseUpload,
                    ingest.ReleaseUploadRequest(upload_id=upload_id),
                    _RELEASE_TIMEOUT_S,
                )

    def add_stream(
        self,
        stream: str,
        *,
        upload_id: str = "",
        location: str = "",
        paced: bool = False,
        loop_s: float = 0,
        fps: float | None = None,
        camera: Camera | None = None,
    ) -> ingest.AddStreamResponse:
        """`location` is a URL or a path on the cluster. A `paced` recording is looped for `loop_s`."""
        if bool(upload_id) == bool(location):
            raise MastheadError(f"{stream}: needs one source. Give either upload_id or location.")
        request = ingest.AddStreamRequest(
            stream=stream, location=location, paced=paced, loop_s=loop_s, fps=fps, camera=camera
        )
        if upload_id:
            request.upload_id = upload_id
        return self._call(self._ingest.AddStream, request)

    def streams(self) -> Sequence[ingest.ListedStream]:
        return self._call(self._ingest.ListStreams, ingest.ListStreamsRequest()).streams

    def remove_stream(self, stream: str, run_id: str = "", timeout_s: float | None = None) -> StreamRecord:
        request = ingest.RemoveStreamRequest(stream=stream, run_id=run_id)
        return self._call(self._ingest.RemoveStream, request, timeout_s).record

    def push_telemetry(self, stream: str, *, time: datetime | None = None, **values: float) -> None:
        """`values` are fields of Telemetry, such as `latitude`. `time` is when they were measured."""
        request = ingest.PushTelemetryRequest(stream=stream)
        sample = request.samples.add(telemetry=values)
        if time:
            sample.time.FromDatetime(time.astimezone())
        self._call(self._ingest.PushTelemetry, request)

    def watch(
        self,
        stream: str = "",
        *,
        kinds: Iterable[type[Message]] = (),
        since: datetime | None = None,
        on_disconnect: Callable[[ClusterError], None] | None = None,
    ) -> Watch:
        """Subscribe to the updates, alerts and status of `stream` (all if empty) until closed."""
        subscription = feed.Subscription(stream=stream, kinds=[_SUBSCRIPTION_KINDS[kind] for kind in kinds])
        if since:
            subscription.since.FromDatetime(since.astimezone())
        return Watch(self.connection, subscription, on_disconnect)

    def watch_run(
        self, added: ingest.AddStreamResponse, on_disconnect: Callable[[ClusterError], None] | None = None
    ) -> Watch:
        """Subscribe to all messages of the run `added`. The iteration ends when the run ends."""
        subscription = feed.Subscription(
            stream=added.record.stream, run_id=added.record.run_id, cursor=added.cursor
        )
        return Watch(self.connection, subscription, on_disconnect)

    def tracks(self, stream: str = "", run_id: str = "") -> Sequence[RunTracks]:
        """List the tracks that are currently tracked or lost. With `run_id`, list all tracks of that run."""
        request = ListTracksRequest(stream=stream, run_id=run_id)
        return self._call(FuserServiceStub(self._channel).ListTracks, request).runs

    def tile(self, image: ImageInput) -> TileResponse:
        return self._call(TilerServiceStub(self._channel).Tile, TileRequest(image=to_image(image)))

    def encode(self, image: ImageInput, tiles: Tiles | None = None) -> EncodeResponse:
        request = EncodeRequest(image=to_image(image), tiles=tiles)
        return self._call(EncoderServiceStub(self._channel).Encode, request)

    def score(
        self, image: ImageInput, tiles: Tiles | None = None, encodings: Encodings | None = None
    ) -> ScoreResponse:
        request = ScoreRequest(image=to_image(image), tiles=tiles, encodings=encodings)
        return self._call(ScorerServiceStub(self._channel).Score, request)

    def detect(
        self, image: ImageInput, regions: Iterable[Region] = (), *, skip_search: bool = False
    ) -> DetectResponse:
        request = DetectRequest(image=to_image(image), regions=regions, skip_search=skip_search)
        return self._call(DetectorServiceStub(self._channel).Detect, request)

    def follow(self) -> closing[Follower]:
        return closing(Follower(self.connection))

    def search(self, points: ArrayLike) -> closing[ActiveSearch]:
        return closing(ActiveSearch(self.connection, to_samples(points)))

    def search_picture(self, image: ImageInput) -> closing[ActiveSearch]:
        """Start an active search whose points are the latent vectors of the tiles of `image`."""
        return closing(ActiveSearch(self.connection, Samples(image=to_image(image))))

    def score_tracks(
        self, ground_truth: bytes, mot: bytes, *, class_names: Iterable[str] = (), analysed_s: float = 0
    ) -> evaluation.ScoreTracksResponse:
        """`ground_truth` and `mot` are the contents of MOTChallenge files."""
        request = evaluation.ScoreTracksRequest(
            ground_truth=ground_truth, class_names=class_names, mot=mot, analysed_s=analysed_s
        )
        return self._call(EvaluationServiceStub(self._channel).ScoreTracks, request)

    def score_run(
        self, ground_truth: bytes, stream: str, run_id: str = "", *, class_names: Iterable[str] = ()
    ) -> evaluation.ScoreTracksResponse:
        """Score the retained messages of the run `run_id`, by default the latest run of `stream`."""
        run = evaluation.RunName(stream=stream, run_id=run_id)
        request = evaluation.ScoreTracksRequest(ground_truth=ground_truth, class_names=class_names, run=run)
        return self._call(EvaluationServiceStub(self._channel).ScoreTracks, request)

    def score_stills(self, stills: Iterable[evaluation.JudgedStill]) -> evaluation.ScoreStillsResponse:
        request = evaluation.ScoreStillsRequest(stills=stills)
        return self._call(EvaluationServiceStub(self._channel).ScoreStills, request)
