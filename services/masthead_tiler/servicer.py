"""The tiler's gRPC servicer."""

from grpc import ServicerContext

from masthead_shared.runners.direct import DirectRunner
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.tiler_service_pb2 import TileRequest, TileResponse
from masthead_shared.v1.tiler_service_pb2_grpc import TilerServiceServicer


class TilerServicer(TilerServiceServicer):
    def __init__(self, runner: DirectRunner) -> None:
        self._runner = runner

    def Tile(self, request: TileRequest, context: ServicerContext) -> TileResponse:
        segment = self._runner.run_stages(request.image, Segment(), "tiler", "tiler", context)
        return TileResponse(tiles=segment.tiles, versions=segment.header.versions)
