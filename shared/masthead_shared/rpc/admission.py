"""Authenticates calls and limits their concurrency."""

import hmac
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore
from typing import Any

import grpc
from grpc import ServicerContext, StatusCode
from pydantic import SecretStr

from masthead_shared.rpc.settings import GrpcSettings
from masthead_shared.rpc.status import CallError, convert_to_status

_HEALTH_METHOD_PREFIX = "/grpc.health.v1.Health/"
_READ_ONLY_METHODS = frozenset(
    {
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        "/masthead.v1.FuserService/ListTracks",
        "/masthead.v1.FuserService/StreamTracks",
        "/masthead.v1.IngestService/ListStreams",
        "/masthead.v1.IngestService/Watch",
    }
)
"""Calls that process a caller's data are excluded, because they take CPU from the streams."""


class AdmissionInterceptor(grpc.ServerInterceptor):
    """Checks the token, limits concurrent calls, and maps exceptions to status codes."""

    def __init__(self, settings: GrpcSettings) -> None:
        self._tokens, self._read_only_tokens = settings.tokens, settings.read_only_tokens
        self._slots = {
            "grpc.max_calls": BoundedSemaphore(settings.max_calls),
            "grpc.max_streaming_calls": BoundedSemaphore(settings.max_streaming_calls),
        }

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        handler = continuation(details)
        if handler is None or details.method.startswith(_HEALTH_METHOD_PREFIX):
            return handler

        def handle_call(requests: Iterator[Any], context: ServicerContext) -> Iterator[Any]:
            try:
                self._check_token(context, details.method)
                with self._acquire_slot(handler.request_streaming or handler.response_streaming):
                    yield from _invoke_handler(handler, requests, context)
            except grpc.RpcError:
                return  # the client disconnected, or gRPC rejected its message
            except Exception as error:
                code, detail = convert_to_status(error, details.method)
                context.set_code(code)
                context.set_details(detail)

        # Every call is a stream on the wire. Handling it as one admits it before its request is read.
        return grpc.stream_stream_rpc_method_handler(
            handle_call, handler.request_deserializer, handler.response_serializer
        )

    def _check_token(self, context: ServicerContext, method: str) -> None:
        header = str(dict(context.invocation_metadata()).get("authorization", "")).encode()
        if self._tokens and not _matches_token(header, self._tokens):
            raise CallError(
                StatusCode.UNAUTHENTICATED,
                "The token is missing or invalid. Set client.token, or send `authorization: Bearer TOKEN`.",
            )
        if method not in _READ_ONLY_METHODS and _matches_token(header, self._read_only_tokens):
            raise CallError(
                StatusCode.PERMISSION_DENIED, f"The token is read-only. Use grpc.token to call {method}."
            )

    @contextmanager
    def _acquire_slot(self, is_streaming: bool) -> Iterator[None]:
        setting_name = "grpc.max_streaming_calls" if is_streaming else "grpc.max_calls"
        if not self._slots[setting_name].acquire(blocking=False):
            raise CallError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"Too many calls are in progress. Try again, or raise {setting_name}.",
            )
        try:
            yield
        finally:
            self._slots[setting_name].release()


def _matches_token(header: bytes, tokens: Iterable[SecretStr]) -> bool:
    return any(hmac.compare_digest(header, f"Bearer {token.get_secret_value()}".encode()) for token in tokens)


def _invoke_handler(handler: Any, requests: Iterator[Any], context: ServicerContext) -> Iterator[Any]:
    method = handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream
    request = requests if handler.request_streaming else next(requests, None)
    if request is None:
        raise CallError(StatusCode.INVALID_ARGUMENT, "The call had no request. Send one.")
    if handler.response_streaming:
        yield from method(request, context)
    else:
        yield method(request, context)


class ComputeLimiter:
    """Limits the calls that compute concurrently. No slot is held while a message is sent or received."""

    def __init__(self, settings: GrpcSettings) -> None:
        self._slots = BoundedSemaphore(settings.max_busy_calls)

    @contextmanager
    def acquire_slot(self, context: ServicerContext) -> Iterator[None]:
        while not self._slots.acquire(timeout=0.1):
            raise_if_canceled(context)
        try:
            raise_if_canceled(context)
            yield
        finally:
            self._slots.release()


def raise_if_canceled(context: ServicerContext) -> None:
    """Raise CANCELLED if the call was canceled or its deadline has passed."""
    if not context.is_active():
        raise CallError(StatusCode.CANCELLED, "The call was canceled or its deadline has passed.")
