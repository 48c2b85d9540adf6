"""The evidence store of a cluster. An alert never waits for its frame, so Redis errors are ignored."""

import math
import time
from contextlib import suppress
from itertools import accumulate
from typing import cast

from redis import Redis, RedisError

from masthead_shared.v1.console_pb2 import Preview


class RedisEvidenceStore:
    def __init__(self, redis: Redis, prefix: str, capacity_bytes: int, ttl_s: float) -> None:
        self._redis, self._capacity_bytes, self._ttl_s = redis, capacity_bytes, math.ceil(ttl_s)
        self._index_key = f"{prefix}:evidence"
        """A sorted set of `SIZE KEY` members, scored by time."""

    def put(self, frame: Preview) -> None:
        content, header = frame.SerializeToString(), frame.update.header
        key = self._get_key(header.run_id, header.sequence)
        if len(content) > self._capacity_bytes:
            return
        with suppress(RedisError):
            pipeline = self._redis.pipeline()
            pipeline.set(key, content, ex=self._ttl_s)
            pipeline.zadd(self._index_key, {f"{len(content)} {key}": time.time()})
            pipeline.expire(self._index_key, self._ttl_s)
            pipeline.zrange(self._index_key, 0, -1, desc=True)
            members: list[bytes] = pipeline.execute()[-1]
            totals = accumulate(int(member.partition(b" ")[0]) for member in members)
            excess = [
                member for member, total in zip(members, totals, strict=True) if total > self._capacity_bytes
            ]
            if excess:
                pipeline.delete(*(member.partition(b" ")[2] for member in excess))
                pipeline.zrem(self._index_key, *excess)
                pipeline.execute()

    def get(self, run_id: str, sequence: int) -> Preview | None:
        with suppress(RedisError):
            if content := cast(bytes | None, self._redis.get(self._get_key(run_id, sequence))):
                return Preview.FromString(content)
        return None

    def _get_key(self, run_id: str, sequence: int) -> str:
        return f"{self._index_key}:{run_id}:{sequence}"
