"""JSON Lines logging with secrets redacted."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from pydantic import BaseModel, SecretStr

from masthead_shared.security.urls import redact_urls

_EXTRA_FIELDS = ("stream", "run_id", "epoch", "sequence")
"""Copied from a record's `extra`."""
_MIN_REPEAT_INTERVAL_S = 10


def start_logging(level: str, settings: BaseModel) -> None:
    """Log to standard error, redacting the value of every SecretStr in `settings`."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter(_collect_secrets(settings)))
    handler.addFilter(_RateLimitFilter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Below this level kafka-python logs its configuration, password included, and every record.
    logging.getLogger("kafka").setLevel(max(logging.WARNING, logging.root.level))
    # This logger warns whenever CPU contention delays its thread.
    logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)


class JsonFormatter(logging.Formatter):
    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "thread": record.threadName,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in _EXTRA_FIELDS if hasattr(record, name)},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps({name: self._redact_value(value) for name, value in line.items()})

    def _redact_value(self, value: object) -> object:
        if not isinstance(value, str):
            return value
        for secret in self._secrets:
            value = value.replace(secret, "***")
        return redact_urls(value)


class _RateLimitFilter(logging.Filter):
    """Rate-limits warnings per source line, because clients log several per second during an outage."""

    def __init__(self) -> None:
        super().__init__()
        self._last_logged_s: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or hasattr(record, "stream"):
            return True
        origin = record.pathname, record.lineno
        if record.created - self._last_logged_s.get(origin, 0) < _MIN_REPEAT_INTERVAL_S:
            return False
        self._last_logged_s[origin] = record.created
        return True


def _collect_secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel):
        for _, field in value:
            yield from _collect_secrets(field)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _collect_secrets(item)
