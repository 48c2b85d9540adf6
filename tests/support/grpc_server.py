"""Runs the services that need no broker on a real gRPC server in this process."""

from contextlib import contextmanager
from functools import cache
from threading import Event, Thread

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from masthead.client import Client, ClientSettings
from masthead.serving.services import add_direct_servicers, create_direct_runner
from masthead.settings import Settings
from masthead.stages import build_stage
from masthead_evaluation.servicer import EvaluationServicer
from masthead_shared.rpc.server import GrpcServer
from masthead_shared.v1.evaluation_service_pb2_grpc import add_EvaluationServiceServicer_to_server

DIRECT_SERVICES = ("tiler", "encoder", "scorer", "detector", "assist")


@contextmanager
def open_channel(port):
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


def get_health(port, service=""):
    with open_channel(port) as channel:
        response = HealthStub(channel).Check(
            HealthCheckRequest(service=service), timeout=30, wait_for_ready=True
        )
    return HealthCheckResponse.ServingStatus.Name(response.status)


@cache
def build_stages():
    return {name: build_stage(name, Settings()) for name in DIRECT_SERVICES}


@contextmanager
def run_server(services=(*DIRECT_SERVICES, "evaluation"), workers=(), loaded_stages=None, **grpc_settings):
    """The server also has `.address`, `.stop`, and `.client(**settings)`."""
    settings = Settings.model_validate({"grpc": {"port": 0, **grpc_settings}})
    rpc = GrpcServer(services, settings.grpc)
    host = create_direct_runner(build_stages() if loaded_stages is None else loaded_stages, settings)
    add_direct_servicers(rpc.server, services, host)
    if "evaluation" in services:
        servicer = EvaluationServicer(None, host.compute_limiter, settings.evaluation)
        add_EvaluationServiceServicer_to_server(servicer, rpc.server)
    rpc.workers, rpc.address, rpc.stop = workers, f"127.0.0.1:{rpc.port}", Event()
    rpc.create_client = lambda **fields: Client(rpc.address, ClientSettings(**fields))
    thread = Thread(target=rpc.run, args=[rpc.stop])
    thread.start()
    try:
        yield rpc
    finally:
        rpc.server.stop(0)
        rpc.stop.set()
        thread.join()
