"""The shards of the frame store. All frames of a run are on one server."""

import hashlib
import logging
import time
from collections.abc import Callable, Mapping
from functools import lru_cache

from redis import Redis, RedisError

from masthead_shared.redis.client import retry_until_available

_OUTAGE_TIMEOUT_S = 5.0
_log = logging.getLogger(__name__)


class FrameServers:
    def __init__(self, clients: Mapping[str, Redis]) -> None:
        """`clients` is keyed by address."""
        self.clients = dict(clients)
        self._outage_start_s: dict[str, float] = {}

    def get_address(self, run_id: str) -> str:
        return select_server(run_id, tuple(self.clients))

    def execute_request[Result](
        self, address: str, request: Callable[[Redis], Result], *, is_required: bool
    ) -> Result | None:
        """Retry `request` while the server is unavailable.

        With several servers, a request that is not required returns None once the outage has lasted
        `_OUTAGE_TIMEOUT_S`, so that one server cannot block every stream.
        """

        def attempt_request() -> Result | None:
            try:
                result = request(self.clients[address])
            except RedisError:
                if is_required or len(self.clients) == 1:
                    raise
                outage_s = time.monotonic() - self._outage_start_s.setdefault(address, time.monotonic())
                if outage_s < _OUTAGE_TIMEOUT_S:
                    raise
                _log.warning(
                    "frame server %s is unreachable for %.1f s; its frames are LOST", address, outage_s
                )
                return None
            self._outage_start_s.pop(address, None)
            return result

        return retry_until_available(attempt_request)


@lru_cache(maxsize=4096)
def select_server(run_id: str, addresses: tuple[str, ...]) -> str:
    """Rendezvous hashing: independent of address order, and adding a server moves runs only to it."""
    return max(addresses, key=lambda address: hashlib.sha256(f"{address}/{run_id}".encode()).digest())
