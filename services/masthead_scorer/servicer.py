"""The scorer's gRPC servicer, which also serves Farpoint's active search."""

from collections.abc import Iterator

import numpy as np
from grpc import ServicerContext

from masthead_scorer.paper import get_latents
from masthead_shared.arrays import Floats
from masthead_shared.errors import MastheadError
from masthead_shared.farpoint import Farpoint
from masthead_shared.rpc.validation import check_label, check_numbers
from masthead_shared.runners.direct import DirectRunner
from masthead_shared.v1.scorer_service_pb2 import (
    Classes,
    Cluster,
    Clusters,
    Query,
    Samples,
    ScoreRequest,
    ScoreResponse,
    SearchRequest,
    SearchResponse,
    SearchStarted,
)
from masthead_shared.v1.scorer_service_pb2_grpc import ScorerServiceServicer
from masthead_shared.v1.search_pb2 import Tiles
from masthead_shared.v1.segment_pb2 import Segment


class ScorerServicer(ScorerServiceServicer):
    def __init__(self, runner: DirectRunner) -> None:
        self._runner = runner

    def Score(self, request: ScoreRequest, context: ServicerContext) -> ScoreResponse:
        input_segment, first_stage = Segment(), "tiler"
        if request.HasField("tiles"):
            input_segment, first_stage = Segment(tiles=request.tiles), "encoder"
        if request.HasField("encodings"):
            input_segment.encodings.CopyFrom(request.encodings)
            first_stage = "scorer"
        segment = self._runner.run_stages(request.image, input_segment, first_stage, "scorer", context)
        return ScoreResponse(regions=segment.regions, versions=segment.header.versions)

    def Search(self, requests: Iterator[SearchRequest], context: ServicerContext) -> Iterator[SearchResponse]:
        """The search state belongs to the call, so it stays on one replica and is freed with the call."""
        search = _ActiveSearch(self._runner, context)
        for request in requests:
            try:
                yield search.handle_request(request)
            except MastheadError as error:  # an invalid request must not discard the labels
                yield SearchResponse(refusal=str(error))


class _ActiveSearch:
    def __init__(self, runner: DirectRunner, context: ServicerContext) -> None:
        self._runner, self._context = runner, context
        self._farpoint: Farpoint | None = None

    def handle_request(self, request: SearchRequest) -> SearchResponse:
        step, farpoint = request.WhichOneof("step"), self._farpoint
        if step == "start":
            points, tiles = self._extract_points(request.start)
            self._farpoint = Farpoint(points)
            return SearchResponse(started=SearchStarted(points=len(points), tiles=tiles))
        if farpoint is None or step is None:
            raise MastheadError("Send `start` first, and then one step in each request.")
        if step == "classify":
            points, tiles = self._extract_points(request.classify)
            with self._runner.compute_limiter.acquire_slot(self._context):
                return SearchResponse(classes=Classes(labels=farpoint.classify(points), tiles=tiles))
        with self._runner.compute_limiter.acquire_slot(self._context):
            if step == "clusters":
                cluster_indices = farpoint.clusters()
                clusters = [
                    Cluster(label=label, indices=cluster_indices[label].tolist()) for label in cluster_indices
                ]
                return SearchResponse(clusters=Clusters(clusters=clusters))
            if step == "label":
                check_label(request.label.label)
                farpoint.label(request.label.index, request.label.label)
            index = farpoint.next_query()
        return SearchResponse(
            query=Query(index=index, distance=0 if index is None else farpoint.distances[index])
        )

    def _extract_points(self, samples: Samples) -> tuple[Floats, Tiles | None]:
        if samples.HasField("image"):
            segment = self._runner.run_stages(samples.image, Segment(), "tiler", "encoder", self._context)
            if not segment.tiles.x:
                raise MastheadError(
                    "image: the tiler finds no water in it, so it has no tiles. Send another image."
                )
            return get_latents(segment.encodings), segment.tiles
        features, max_points = samples.features, self._runner.settings.max_points
        if not features.dimensions or len(features.values) % features.dimensions:
            raise MastheadError(
                f"features: {len(features.values)} values do not fill whole rows of {features.dimensions}. "
                "Check `dimensions`."
            )
        if len(features.values) > max_points * features.dimensions:
            raise MastheadError(
                f"features: there are over {max_points} rows. Send fewer, or raise grpc.max_points."
            )
        points = np.array(features.values, np.float32).reshape(-1, features.dimensions)
        check_numbers("features", points)
        return points, None
