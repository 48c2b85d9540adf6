"""A process's gRPC server, with the standard health and reflection services."""

import importlib
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from masthead_shared.errors import MastheadError
from masthead_shared.rpc.admission import AdmissionInterceptor
from masthead_shared.rpc.settings import FIRST_PORT, GRPC_SERVICE_NAMES, GrpcSettings
from masthead_shared.rpc.transport import KEEPALIVE_OPTIONS
from masthead_shared.security.exposure import check_exposure, is_loopback
from masthead_shared.security.tls import read_tls_files
from masthead_shared.worker import Worker

_SPARE_THREAD_COUNT = 8
"""Serve health checks and rejections while all call slots are in use."""
_HEALTH_INTERVAL_S = 0.5
_SHUTDOWN_GRACE_S = 2
_DISABLE_PORT_REUSE = ("grpc.so_reuseport", 0)
"""With SO_REUSEPORT, a second process on the same port would silently receive half of the calls."""
_log = logging.getLogger(__name__)


class GrpcServer:
    """Binds its ports on construction. Add servicers to `server` and set `workers`, then call `run`."""

    name = "gRPC server"
    healthy = True

    def __init__(self, services: Sequence[str], settings: GrpcSettings) -> None:
        _check_exposure(settings)
        self.workers: Sequence[Worker] = ()
        """A service is healthy while every worker with its name is healthy."""
        self._full_names = {name: f"masthead.v1.{name.title()}Service" for name in services}
        self._health = health.HealthServicer()
        self._reported_health: dict[str, bool] = {}
        self.server = grpc.server(
            ThreadPoolExecutor(
                settings.max_calls + settings.max_streaming_calls + _SPARE_THREAD_COUNT, "grpc"
            ),
            interceptors=[AdmissionInterceptor(settings)],
            options=[
                ("grpc.max_receive_message_length", round(settings.max_request_megabytes * 1e6)),
                _DISABLE_PORT_REUSE,
                *KEEPALIVE_OPTIONS,
            ],
        )
        default_port = FIRST_PORT + min(map(GRPC_SERVICE_NAMES.index, services))
        port = default_port if settings.port is None else settings.port
        self.port = _bind_port(self.server, "grpc.port", settings.host, port, _load_credentials(settings))
        reflected_names = [*self._full_names.values(), health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(reflected_names, self.server)

        self._servers = [self.server]
        self.health_port = None
        if settings.health_port is not None:
            probe_server = grpc.server(
                ThreadPoolExecutor(_SPARE_THREAD_COUNT, "health"), options=[_DISABLE_PORT_REUSE]
            )
            self.health_port = _bind_port(
                probe_server, "grpc.health_port", settings.host, settings.health_port, None
            )
            self._servers.append(probe_server)
        for server in self._servers:
            health_pb2_grpc.add_HealthServicer_to_server(self._health, server)

    def run(self, stop: Event) -> None:
        self._report_health()
        for server in self._servers:
            server.start()
        if self.health_port:
            _log.info("health is on port %d", self.health_port)
        _log.info("gRPC is on port %d", self.port)
        while not stop.wait(_HEALTH_INTERVAL_S):
            self._report_health()
        self._health.enter_graceful_shutdown()
        for stopped in [server.stop(_SHUTDOWN_GRACE_S) for server in self._servers]:
            stopped.wait()

    def _report_health(self) -> None:
        unhealthy_names = {worker.name for worker in self.workers if not worker.healthy}
        health_by_name = {"": not unhealthy_names}
        for name, full_name in self._full_names.items():
            health_by_name[name] = health_by_name[full_name] = name not in unhealthy_names
        # `set` notifies every watcher even if the status is unchanged.
        for name, is_healthy in health_by_name.items() - self._reported_health.items():
            status = health_pb2.HealthCheckResponse
            self._health.set(name, status.SERVING if is_healthy else status.NOT_SERVING)
        self._reported_health = health_by_name


def add_servicer(server: grpc.Server, service_name: str, servicer: object) -> None:
    """Register `servicer` through the stubs generated from `<service_name>_service.proto`."""
    stubs = importlib.import_module(f"masthead_shared.v1.{service_name}_service_pb2_grpc")
    getattr(stubs, f"add_{service_name.title()}ServiceServicer_to_server")(servicer, server)


def _check_exposure(settings: GrpcSettings) -> None:
    check_exposure(
        "grpc.host",
        settings.host,
        is_protected=bool(settings.tokens or settings.tls_client_ca_file or settings.allow_unauthenticated),
        resolution="Set grpc.token, or grpc.allow_unauthenticated to allow this.",
    )
    if settings.tokens and not settings.tls_certificate_file and not is_loopback(settings.host):
        _log.warning("grpc.token is sent unencrypted; set grpc.tls_certificate_file")


def _load_credentials(settings: GrpcSettings) -> grpc.ServerCredentials | None:
    ca_pem, certificate_pem, key_pem = read_tls_files(
        "grpc", settings.tls_client_ca_file, settings.tls_certificate_file, settings.tls_key_file
    )
    if not (certificate_pem and key_pem):
        return None
    return grpc.ssl_server_credentials([(key_pem, certificate_pem)], ca_pem, require_client_auth=bool(ca_pem))


def _bind_port(
    server: grpc.Server, setting: str, host: str, port: int, credentials: grpc.ServerCredentials | None
) -> int:
    address = f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        return (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
    except RuntimeError as error:
        raise MastheadError(
            f"{setting}: cannot listen on {address}. Choose another port, or 0 for a free port."
        ) from error
