"""The gRPC servicer of the detector."""

from grpc import ServicerContext

from masthead_shared.rpc.validation import check_candidates
from masthead_shared.runners.direct import DirectRunner
from masthead_shared.v1.detector_service_pb2 import DetectRequest, DetectResponse
from masthead_shared.v1.detector_service_pb2_grpc import DetectorServiceServicer
from masthead_shared.v1.segment_pb2 import Segment


class DetectorServicer(DetectorServiceServicer):
    def __init__(self, runner: DirectRunner) -> None:
        self._runner = runner

    def Detect(self, request: DetectRequest, context: ServicerContext) -> DetectResponse:
        check_candidates("regions", request.regions, self._runner.settings.max_boxes)
        first_stage = "detector" if request.regions or request.skip_search else "tiler"
        segment = self._runner.run_stages(
            request.image, Segment(regions=request.regions), first_stage, "detector", context
        )
        return DetectResponse(
            detections=segment.detections, regions=segment.regions, versions=segment.header.versions
        )
