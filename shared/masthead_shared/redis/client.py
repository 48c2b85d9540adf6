"""Connects to Redis, which may become unavailable or restart empty at any time."""

import logging
import time
from collections.abc import Callable

from redis import AuthenticationError, ConnectionPool, Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from tenacity import (
    Retrying,
    retry_if_exception_type,
    retry_if_not_exception_type,
    stop_after_delay,
    wait_fixed,
)

from masthead_shared.errors import MastheadError
from masthead_shared.redis.settings import RedisSettings
from masthead_shared.redis.transport import PrimaryConnection
from masthead_shared.security.tls import create_client_context

_RETRY_INTERVAL_S = 0.25
_READ_BUFFER_BYTES = 4 << 20
"""Larger than a 1080p keyframe, which costs several times more CPU when read in 64 kB chunks."""
_log = logging.getLogger(__name__)


def connect_redis(settings: RedisSettings, timeout_s: float) -> Redis:
    def close_connections() -> None:
        """Idle connections would otherwise keep reading from the replica."""
        pool.disconnect(inuse_connections=False)

    pool = ConnectionPool(
        PrimaryConnection,
        tls_context=create_client_context(settings, "redis") if settings.tls else None,
        on_demotion=close_connections,
        host=settings.host,
        port=settings.port,
        username=settings.username,
        password=settings.password.get_secret_value() if settings.password else None,
        socket_timeout=5,
        socket_connect_timeout=2,
        socket_read_size=_READ_BUFFER_BYTES,
        retry=Retry(NoBackoff(), 0),
    )
    client, address = Redis.from_pool(pool), f"{settings.host}:{settings.port}"
    is_transient = retry_if_exception_type(RedisError) & retry_if_not_exception_type(AuthenticationError)
    try:
        Retrying(
            retry=is_transient,
            stop=stop_after_delay(timeout_s),
            wait=wait_fixed(_RETRY_INTERVAL_S),
            reraise=True,
        )(_check_server, client, address)
    except RedisError as error:
        raise MastheadError(
            f"Redis at {address}: {str(error).rstrip('.')}. "
            "Start it, or correct the address, TLS and password in [redis]."
        ) from error
    return client


def _check_server(client: Redis, address: str) -> None:
    """Unlike INFO, HELLO needs no ACL permission."""
    reply = client.execute_command("HELLO")  # type: ignore[no-untyped-call]
    fields = reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))
    if (mode := fields.get(b"mode", b"standalone").decode()) != "standalone":
        raise MastheadError(
            f"Redis at {address}: runs in {mode} mode, which is not supported. "
            "Give a standalone primary in [redis], and shard with redis.frame_servers."
        )
    if fields.get(b"role") == b"replica":
        client.connection_pool.disconnect()  # a failover may be in progress
        raise RedisError("is a read-only replica")


def retry_until_available[Result](request: Callable[[], Result]) -> Result:
    """Retry `request` until Redis responds, so that an outage never counts as a failure of a segment.

    This runs several times per segment, so it avoids tenacity's per-call overhead.
    """
    while True:
        try:
            return request()
        except RedisError as error:
            _log.warning("Redis is unavailable, retrying: %s", str(error)[-200:])
            time.sleep(_RETRY_INTERVAL_S)
