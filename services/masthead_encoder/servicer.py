"""The encoder's gRPC servicer."""

from grpc import ServicerContext

from masthead_shared.runners.direct import DirectRunner
from masthead_shared.v1.encoder_service_pb2 import EncodeRequest, EncodeResponse
from masthead_shared.v1.encoder_service_pb2_grpc import EncoderServiceServicer
from masthead_shared.v1.segment_pb2 import Segment


class EncoderServicer(EncoderServiceServicer):
    def __init__(self, runner: DirectRunner) -> None:
        self._runner = runner

    def Encode(self, request: EncodeRequest, context: ServicerContext) -> EncodeResponse:
        input_segment, first_stage = Segment(), "tiler"
        if request.HasField("tiles"):
            input_segment, first_stage = Segment(tiles=request.tiles), "encoder"
        segment = self._runner.run_stages(request.image, input_segment, first_stage, "encoder", context)
        return EncodeResponse(
            tiles=segment.tiles, encodings=segment.encodings, versions=segment.header.versions
        )
