"""Creates the servicers and workers of a process from its service definitions."""

from collections.abc import Mapping, Sequence

import grpc

from masthead.settings import Settings
from masthead.stages import build_stage, load_service
from masthead_shared.rpc.server import GrpcServer, add_servicer
from masthead_shared.runners.direct import DirectRunner, ImageDecoder
from masthead_shared.service import ServiceContext
from masthead_shared.stage import Stage
from masthead_shared.worker import Worker


def create_direct_runner(stages: Mapping[str, Stage], settings: Settings) -> DirectRunner:
    """A stage that is not in `stages` is built when a call first requires it."""

    def create_decoder() -> ImageDecoder:
        from masthead_ingest.request_decoder import RequestDecoder

        return RequestDecoder(settings.ingest, settings.grpc.max_picture_megapixels)

    return DirectRunner(
        lambda name: stages.get(name) or build_stage(name, settings), create_decoder, settings.grpc
    )


def add_direct_servicers(server: grpc.Server, service_names: Sequence[str], runner: DirectRunner) -> None:
    """Register the servicers that process a caller's images without a cluster connection."""
    for service in map(load_service, service_names):
        if service.create_servicer:
            add_servicer(server, service.name, service.create_servicer(runner))


def create_cluster_components(
    rpc: GrpcServer | None, service_names: Sequence[str], context: ServiceContext
) -> list[Worker]:
    """Register the servicers that use the cluster connection, and return the services' workers."""
    workers: list[Worker] = []
    for service in map(load_service, service_names):
        if service.create_components:
            components = service.create_components(context.get_section(service.settings), context)
            workers += components.workers
            if rpc and components.servicer:
                add_servicer(rpc.server, service.name, components.servicer)
    return workers
