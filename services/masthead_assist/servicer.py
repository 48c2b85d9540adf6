"""Assist's gRPC service."""

from collections.abc import Iterator

from grpc import ServicerContext

from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.rpc.validation import check_candidates
from masthead_shared.runners.direct import DirectRunner
from masthead_shared.v1.assist_service_pb2 import FollowRequest, FollowResponse
from masthead_shared.v1.assist_service_pb2_grpc import AssistServiceServicer
from masthead_shared.v1.state_pb2 import StageState

_DEFAULT_LABEL = "object"
"""Replaces an empty label, which assist would treat as an anomaly."""


class AssistServicer(AssistServiceServicer):
    def __init__(self, runner: DirectRunner) -> None:
        self._runner = runner

    def Follow(self, requests: Iterator[FollowRequest], context: ServicerContext) -> Iterator[FollowResponse]:
        store, states, retained_keys = MemoryFrameStore(), dict[str, StageState](), set[str]()
        create_segment = self._runner.decoder.create_video_decoder(store)
        for request in requests:
            check_candidates("detections", request.detections, self._runner.settings.max_boxes)
            with self._runner.compute_limiter.acquire_slot(context):
                segment = create_segment(request.image, request.time_s)
                referenced_keys = {frame.key for frame in (*segment.earlier, *segment.frames)}
                store.release(retained_keys - referenced_keys)
                retained_keys = referenced_keys
                for detection in request.detections:
                    segment.detections.add(
                        box=detection.box, label=detection.label or _DEFAULT_LABEL, score=detection.score or 1
                    )
                segment = self._runner.apply_stage("assist", segment, states, store)
            yield FollowResponse(
                frame=segment.frames[0].index,
                tracklets=segment.tracklets,
                camera_motion=segment.camera_motion[0],
            )
