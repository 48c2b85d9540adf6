"""Assigns runs to ingest replicas. Leases only avoid duplicate work; epochs ensure correctness."""

import uuid
from typing import cast

from masthead_shared.connection import ClusterConnection

# Acquiring and renewing are one operation, so a holder regains its lease after Redis restarts empty.
_ACQUIRE_SCRIPT = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""
_RELEASE_SCRIPT = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
# A sorted set of the replicas, each scored with its expiry time on Redis's clock.
_HEARTBEAT_SCRIPT = """
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now_ms)
local is_new = redis.call('ZADD', KEYS[1], now_ms + ARGV[2], ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {is_new, redis.call('ZCARD', KEYS[1])}
"""


class LeaseStore:
    """Every method may raise RedisError."""

    def __init__(self, cluster: ClusterConnection) -> None:
        self._redis, self._prefix = cluster.redis, cluster.settings.cluster.prefix
        self._replica_id = uuid.uuid4().hex
        self._replicas_key = f"{self._prefix}:ingests"
        self._script_args = [self._replica_id, str(round(cluster.settings.player.lease_s * 1000))]
        self._acquire, self._release, self._heartbeat = map(
            self._redis.register_script, (_ACQUIRE_SCRIPT, _RELEASE_SCRIPT, _HEARTBEAT_SCRIPT)
        )

    def acquire_lease(self, run_id: str) -> bool:
        """Acquire or renew the lease. Return False if another replica holds it."""
        return bool(self._acquire([self._build_key(run_id)], self._script_args))

    def is_leased(self, run_id: str) -> bool:
        return bool(self._redis.exists(self._build_key(run_id)))

    def release_lease(self, run_id: str) -> None:
        self._release([self._build_key(run_id)], [self._replica_id])

    def send_heartbeat(self) -> tuple[bool, int]:
        """Return whether this replica was unknown to Redis, and the number of replicas."""
        is_new, replica_count = cast(list[int], self._heartbeat([self._replicas_key], self._script_args))
        return bool(is_new), replica_count

    def deregister_replica(self) -> None:
        self._redis.zrem(self._replicas_key, self._replica_id)

    def _build_key(self, run_id: str) -> str:
        return f"{self._prefix}:lease:{run_id}"
