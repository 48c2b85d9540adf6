"""The socket connection to a Redis primary."""

import socket
import ssl
from collections.abc import Callable
from typing import Any

import redis


class PrimaryConnection(redis.Connection):
    """Detects a failover, and encrypts with the caller's TLS context.

    redis-py's SSLConnection accepts no context, and always trusts the system's CAs as well.
    """

    def __init__(
        self, tls_context: ssl.SSLContext | None, on_demotion: Callable[[], None], **options: Any
    ) -> None:
        self._tls_context, self._on_demotion = tls_context, on_demotion
        super().__init__(**options)  # type: ignore[no-untyped-call]

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        """A demoted primary keeps its sockets open. Only a new connection reaches its successor."""
        try:
            return super().read_response(*arguments, **options)
        except redis.ResponseError as error:
            # Redis 6 wraps the error of a script, so its type is not ReadOnlyError.
            if not isinstance(error, redis.ReadOnlyError) and "-READONLY" not in str(error):
                raise
            self.disconnect()  # type: ignore[no-untyped-call]
            self._on_demotion()
            raise redis.ConnectionError("the server is a read-only replica") from error

    def _connect(self) -> socket.socket:
        """The abstract method that each redis-py transport implements."""
        plain_socket: socket.socket = super()._connect()  # type: ignore[no-untyped-call]
        if self._tls_context is None:
            return plain_socket
        return self._tls_context.wrap_socket(plain_socket, server_hostname=self.host)
