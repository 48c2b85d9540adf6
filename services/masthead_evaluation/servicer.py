"""The gRPC servicer of the evaluation service."""

from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from grpc import ServicerContext, StatusCode
from pydantic import BaseModel

from masthead_evaluation.images import EvaluatedImage
from masthead_evaluation.metrics.detection import score_detections
from masthead_evaluation.metrics.first_occurrence import score_anomalies
from masthead_evaluation.metrics.tracking import score_tracks
from masthead_evaluation.motchallenge import read_ground_truth, read_tracks
from masthead_evaluation.settings import EvaluationSettings
from masthead_evaluation.tracks import TrackCollector, TrackTable
from masthead_shared.connection import ClusterConnection
from masthead_shared.datasets.labels import LabeledObject
from masthead_shared.errors import MastheadError
from masthead_shared.geometry.boxes import to_tuple
from masthead_shared.rpc.admission import ComputeLimiter
from masthead_shared.rpc.status import CallError
from masthead_shared.rpc.subscriptions import read_run_history
from masthead_shared.rpc.validation import check_numbers
from masthead_shared.v1 import evaluation_service_pb2 as calls
from masthead_shared.v1.evaluation_service_pb2_grpc import EvaluationServiceServicer

_MAX_SIDE_PX = 20_000
"""Bounds the tile grid that the random baseline allocates."""


class EvaluationServicer(EvaluationServiceServicer):
    def __init__(
        self, cluster: ClusterConnection, turns: ComputeLimiter, settings: EvaluationSettings
    ) -> None:
        self._cluster, self._turns, self._settings = cluster, turns, settings

    def ScoreTracks(
        self, request: calls.ScoreTracksRequest, context: ServicerContext
    ) -> calls.ScoreTracksResponse:
        check_numbers("analysed_s", [request.analysed_s], minimum=0)
        with self._turns.acquire_slot(context):
            truth = read_ground_truth(request.ground_truth, request.class_names)
            if request.HasField("mot"):
                tracks = read_tracks(request.mot)
                tracks.analyzed_s = request.analysed_s
            elif request.run.stream:
                tracks = self._read_run_from_topics(request.run, context)
            else:
                raise MastheadError("There is nothing to score. Set `mot` or `run.stream`.")
            scores = score_tracks(truth, tracks, self._settings)
        response = calls.ScoreTracksResponse(partial_reason=tracks.partial_reason, simulated=tracks.simulated)
        return _fill_message(response, scores)

    def ScoreStills(
        self, request: calls.ScoreStillsRequest, context: ServicerContext
    ) -> calls.ScoreStillsResponse:
        with self._turns.acquire_slot(context):
            images = [_to_evaluated_image(image) for image in request.stills]
            return calls.ScoreStillsResponse(
                detections=_fill_message(calls.DetectionScores(), score_detections(images, self._settings)),
                anomalies=_fill_message(calls.OccurrenceScores(), score_anomalies(images, self._settings)),
            )

    def _read_run_from_topics(self, run: calls.RunName, context: ServicerContext) -> TrackTable:
        collector, max_count = TrackCollector(), self._settings.max_topic_positions
        for message in read_run_history(self._cluster, run.stream, run.run_id, context):
            collector.add(message)
            if collector.position_count > max_count:
                raise CallError(
                    StatusCode.RESOURCE_EXHAUSTED,
                    f"{run.stream}: the run is too long to score (over {max_count:,} track positions). "
                    "Raise evaluation.max_topic_positions.",
                )
        return collector.build_table()


def _to_evaluated_image(image: calls.JudgedStill) -> EvaluatedImage:
    if max(image.width, image.height) > _MAX_SIDE_PX:
        raise MastheadError(f"{image.name}: width or height exceeds {_MAX_SIDE_PX} pixels. Omit both.")
    objects = [
        LabeledObject(item.label, to_tuple(item.box), is_crowd=item.is_crowd) for item in image.objects
    ]
    size = (image.width, image.height) if image.width and image.height else None
    return EvaluatedImage(image.name, objects, image.detections, image.anomalies, size)


def _fill_message[Scores: Message](message: Scores, scores: BaseModel) -> Scores:
    """Copies fields by name. Fields that only the report's plots use are not in `message`."""
    return ParseDict(scores.model_dump(mode="json", exclude_none=True), message, ignore_unknown_fields=True)
