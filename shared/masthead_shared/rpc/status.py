"""Maps exceptions to gRPC status codes."""

import logging

from grpc import StatusCode
from kafka.errors import KafkaError

from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import redact_urls

_MAX_DETAIL_LENGTH = 500
"""Details are sent as metadata, and clients reject a call whose metadata is too large."""
_log = logging.getLogger(__name__)


class CallError(MastheadError):
    """An error with an explicit status code. Any other MastheadError maps to INVALID_ARGUMENT."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def convert_to_status(error: Exception, method: str) -> tuple[StatusCode, str]:
    if isinstance(error, MastheadError):
        code = error.code if isinstance(error, CallError) else StatusCode.INVALID_ARGUMENT
        return code, redact_urls(str(error))[:_MAX_DETAIL_LENGTH]
    if isinstance(error, KafkaError):
        _log.warning("%s: %s", method, error)
        return StatusCode.UNAVAILABLE, "The service cannot reach Kafka. Try again shortly."
    _log.error("%s failed", method, exc_info=error)
    return StatusCode.INTERNAL, "Internal error. See the service's log for the cause."
