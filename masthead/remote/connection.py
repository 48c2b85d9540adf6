"""A gRPC channel to one cluster address, and the translation of its errors."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from grpc import StatusCode

from masthead_shared.errors import MastheadError
from masthead_shared.rpc.settings import ClientSettings
from masthead_shared.rpc.transport import KEEPALIVE_OPTIONS
from masthead_shared.security.exposure import is_loopback
from masthead_shared.security.tls import read_tls_files
from masthead_shared.security.urls import redact_location

_ADDRESS_PATTERN = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})")
_MAX_RESPONSE_BYTES = 256_000_000
_STATUS_MESSAGES = {
    StatusCode.UNIMPLEMENTED: "does not serve this call. Give the address of the service that does.",
    StatusCode.DEADLINE_EXCEEDED: "did not answer in time. Try again, or raise client.timeout_s.",
}


class ClusterError(MastheadError):
    """A call failed. `code` is its gRPC status."""

    def __init__(self, code: StatusCode, text: str) -> None:
        super().__init__(text)
        self.code = code

    @property
    def is_transient(self) -> bool:
        """Whether a retry may succeed. A server that is shutting down cancels its calls."""
        return self.code in (StatusCode.UNAVAILABLE, StatusCode.CANCELLED)


class ClusterChannel:
    def __init__(self, address: str, settings: ClientSettings) -> None:
        parts = _ADDRESS_PATTERN.fullmatch(address)
        if not parts or not 0 < int(parts[2]) < 2**16:
            raise MastheadError(
                f"{redact_location(address)}: is not HOST:PORT. Write it like 127.0.0.1:50051."
            )
        self.address, self.settings = address, settings
        token = settings.token
        self.metadata = (("authorization", f"Bearer {token.get_secret_value()}"),) if token else ()
        options = [
            ("grpc.max_receive_message_length", _MAX_RESPONSE_BYTES),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.enable_http_proxy", int(not is_loopback(parts[1]))),
            ("grpc.use_local_subchannel_pool", 1),
            *KEEPALIVE_OPTIONS,
        ]
        target = f"dns:///{address}"  # Without the scheme, the host `unix` would select a Unix socket.
        if settings.tls:
            root_certificates, chain, key = read_tls_files(
                "client", settings.tls_ca_file, settings.tls_certificate_file, settings.tls_key_file
            )
            self.channel = grpc.secure_channel(
                target, grpc.ssl_channel_credentials(root_certificates, key, chain), options
            )
        else:
            self.channel = grpc.insecure_channel(target, options)

    def call_unary[Response](
        self, method: Callable[..., Response], request: Any, timeout_s: float | None = None
    ) -> Response:
        with self.translate_errors():
            return method(request, metadata=self.metadata, timeout=timeout_s or self.settings.timeout_s)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, detail = error.code(), error.details() or error.code().name
            if code is StatusCode.UNAVAILABLE and "Kafka" not in detail:
                cause = detail.rpartition("last error: ")[2]
                detail = f"cannot be reached ({cause}). Check the address, and TLS in [client]."
            raise ClusterError(code, f"{self.address}: {_STATUS_MESSAGES.get(code, detail)}") from error
