"""The preview store of a cluster. Previews are optional, so Redis errors are ignored and never retried."""

from collections.abc import Mapping
from contextlib import suppress
from typing import cast

from cachetools import TTLCache
from redis import Redis, RedisError

from masthead_shared.frames.previews import MIN_INTERVAL_S, REQUEST_TTL_S
from masthead_shared.v1.console_pb2 import Preview

_PREVIEW_TTL_S = 600


class RedisPreviewStore:
    def __init__(self, redis: Redis, prefix: str) -> None:
        self._redis, self._prefix = redis, f"{prefix}:preview:"
        self._requested_widths_px: TTLCache[str, int] = TTLCache(maxsize=4096, ttl=1)

    def request_previews(self, widths_px: Mapping[str, int]) -> list[Preview]:
        pipeline = self._redis.pipeline(transaction=False)
        for run_id, width_px in widths_px.items():
            pipeline.set(f"{self._prefix}{run_id}:{width_px}", b"1", ex=REQUEST_TTL_S)
            pipeline.get(self._prefix + run_id)
        try:
            return [Preview.FromString(value) for value in pipeline.execute()[1::2] if value]
        except RedisError:
            return []

    def get_requested_width_px(self, run_id: str) -> int:
        if (width_px := self._requested_widths_px.get(run_id)) is None:
            width_px = 0
            with suppress(RedisError):
                keys = [f"{self._prefix}{run_id}:{width}" for width in MIN_INTERVAL_S]
                flags = zip(MIN_INTERVAL_S, cast(list[bytes | None], self._redis.mget(keys)), strict=True)
                width_px = max((width for width, is_requested in flags if is_requested), default=0)
            self._requested_widths_px[run_id] = width_px
        return width_px

    def put(self, preview: Preview) -> None:
        with suppress(RedisError):
            key = self._prefix + preview.update.header.run_id
            self._redis.set(key, preview.SerializeToString(), ex=_PREVIEW_TTL_S)
