"""Stateful bidirectional calls, in which each request has exactly one response."""

from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue
from threading import Timer
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import ArrayLike

from masthead.remote.connection import ClusterChannel, ClusterError
from masthead.remote.images import ImageInput, to_image
from masthead_shared.errors import MastheadError
from masthead_shared.geometry import boxes
from masthead_shared.v1 import scorer_service_pb2 as search
from masthead_shared.v1.assist_service_pb2 import FollowRequest, FollowResponse
from masthead_shared.v1.assist_service_pb2_grpc import AssistServiceStub
from masthead_shared.v1.scorer_service_pb2_grpc import ScorerServiceStub
from masthead_shared.v1.search_pb2 import Detection


class _Session:
    def __init__(self, connection: ClusterChannel, method: Callable[..., Any]) -> None:
        self._connection, self._requests = connection, SimpleQueue[object]()
        self._call = method(iter(self._requests.get, None), metadata=connection.metadata)

    def send_request(self, request: object) -> Any:
        """The call has no deadline, because a person may be labeling. Each response has `timeout_s`."""
        deadline = Timer(self._connection.settings.timeout_s, self._call.cancel)
        deadline.start()
        self._requests.put(request)
        try:
            with self._connection.translate_errors():
                return next(self._call)
        except (ClusterError, StopIteration) as error:
            has_timed_out = self._call.cancelled()
            self.close()
            if isinstance(error, ClusterError) and not has_timed_out:
                raise
            code = StatusCode.DEADLINE_EXCEEDED
            raise ClusterError(
                code, "The call was closed, or a response exceeded client.timeout_s. Start again."
            ) from error
        finally:
            deadline.cancel()

    def close(self) -> None:
        self._requests.put(None)
        self._call.cancel()


class Follower:
    """Runs the assist stage on the frames of one video."""

    def __init__(self, connection: ClusterChannel) -> None:
        self._session = _Session(connection, AssistServiceStub(connection.channel).Follow)

    def step(
        self, image: ImageInput, time_s: float, detections: Iterable[Detection | Sequence[float]] = ()
    ) -> FollowResponse:
        """Each of `detections` is a Detection or an (x, y, width, height) sequence."""
        messages = [
            item if isinstance(item, Detection) else Detection(box=boxes.to_message(item))
            for item in detections
        ]
        request = FollowRequest(image=to_image(image), time_s=time_s, detections=messages)
        response: FollowResponse = self._session.send_request(request)
        return response

    def close(self) -> None:
        self._session.close()


class ActiveSearch:
    """A proxy for a `Farpoint` instance that runs in the scorer service."""

    def __init__(self, connection: ClusterChannel, start: search.Samples) -> None:
        self._session = _Session(connection, ScorerServiceStub(connection.channel).Search)
        try:
            self.tiles = self._send_step(start=start).started.tiles
            """For an image search, the tile of each point."""
        except MastheadError:
            self.close()
            raise

    def next_query(self) -> int | None:
        """Return the index of the row to label next, or None if all rows are labeled."""
        query = self._send_step(next_query=search.NextQuery()).query
        return query.index if query.HasField("index") else None

    def label(self, index: int, label: str) -> None:
        if index < 0:
            raise MastheadError(f"There is no point {index}. Count rows from 0.")
        self._send_step(label=search.PointLabel(index=index, label=label))

    def clusters(self) -> dict[str, list[int]]:
        """Return the row indices assigned to each label."""
        clusters = self._send_step(clusters=search.ListClusters()).clusters.clusters
        return {cluster.label: list(cluster.indices) for cluster in clusters}

    def classify(self, points: ArrayLike) -> list[str]:
        return list(self._send_step(classify=to_samples(points)).classes.labels)

    def classify_picture(self, image: ImageInput) -> search.Classes:
        """Return the tiles of `image` and a label for each."""
        return self._send_step(classify=search.Samples(image=to_image(image))).classes

    def close(self) -> None:
        self._session.close()

    def _send_step(self, **step: Any) -> search.SearchResponse:
        response: search.SearchResponse = self._session.send_request(search.SearchRequest(**step))
        if response.refusal:
            raise MastheadError(response.refusal)
        return response


def to_samples(points: ArrayLike) -> search.Samples:
    rows = np.asarray(points, np.float32)
    if rows.ndim != 2:
        raise MastheadError(
            f"Points of shape {rows.shape} are not rows of numbers. Give (points, dimensions)."
        )
    return search.Samples(features=search.Features(dimensions=rows.shape[1], values=rows.ravel().tolist()))
