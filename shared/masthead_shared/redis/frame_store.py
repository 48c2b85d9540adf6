"""The frame store of a cluster."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter, methodcaller
from threading import Lock
from typing import Any

import numpy as np
from cachetools import FIFOCache
from redis import Redis
from redis.client import Pipeline

from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.redis.frame_servers import FrameServers
from masthead_shared.redis.settings import RedisSettings
from masthead_shared.stage import FORMAT_VERSION

_HEADER = struct.Struct("<4I")
"""Format version, row count, column count and color flag. The planes follow."""
_MALLOC_THRESHOLD_BYTES = 30 << 20
"""glibc retains free memory up to twice the largest block freed so far, for blocks up to 32 MB (see
M_MMAP_THRESHOLD in mallopt(3)). With a lower threshold, each segment's pages are unmapped and faulted in
again, which costs more than reading them."""


class RedisFrameStore:
    """Lossless and thread-safe. The stages of one process share its cache."""

    def __init__(self, servers: FrameServers, prefix: str, settings: RedisSettings) -> None:
        self._servers, self._prefix, self._ttl_s = servers, f"{prefix}:frame:", settings.frame_ttl_s
        np.empty(_MALLOC_THRESHOLD_BYTES, np.uint8)  # freed immediately, which raises the threshold
        cache_bytes = settings.cache_megabytes * 1_000_000
        self._cache: FIFOCache[str, FrameBuffer] = FIFOCache(cache_bytes, attrgetter("planes.nbytes"))
        self._cache_lock = Lock()

    def disable_cache(self) -> None:
        """Reduces the memory use of a process that never reads a frame twice."""
        self._cache = FIFOCache(0)

    def put(self, frames: Mapping[str, FrameBuffer], /) -> None:
        def write_frame(pipeline: Pipeline, key: str) -> None:
            pipeline.set(self._prefix + key, _encode_frame(frames[key]), ex=self._ttl_s)

        self._execute_commands(frames, write_frame, is_required=True)
        self._cache_frames(frames)

    def get(self, keys: Sequence[str]) -> list[FrameBuffer | None]:
        with self._cache_lock:
            cached = {key: self._cache[key] for key in keys if key in self._cache}
        missing_keys = [key for key in keys if key not in cached]
        values = self._execute_commands(
            missing_keys, lambda pipeline, key: pipeline.get(self._prefix + key), is_required=False
        )
        fetched = {key: _decode_frame(value) for key, value in values.items() if value}
        self._cache_frames(fetched)
        return [cached.get(key) or fetched.get(key) for key in keys]

    def release(self, keys: Iterable[str]) -> None:
        for address, server_keys in self._group_by_server(keys).items():
            request = methodcaller("delete", *(self._prefix + key for key in server_keys))
            self._servers.execute_request(address, request, is_required=False)

    def renew_ttl(self, keys: Sequence[str]) -> None:
        """Reset the time to live of the frames."""
        self._execute_commands(
            keys, lambda pipeline, key: pipeline.expire(self._prefix + key, self._ttl_s), is_required=True
        )

    def _cache_frames(self, frames: Mapping[str, FrameBuffer]) -> None:
        with self._cache_lock:
            for key, frame in frames.items():
                if key not in self._cache and frame.planes.nbytes <= self._cache.maxsize:
                    self._cache[key] = frame

    def _execute_commands(
        self, keys: Iterable[str], add_command: Callable[[Pipeline, str], object], *, is_required: bool
    ) -> dict[str, Any]:
        """Run one command per key, in one round trip per server, and return the responses by key."""

        def execute_pipeline(server_keys: list[str], client: Redis) -> dict[str, Any]:
            pipeline = client.pipeline(transaction=False)
            for key in server_keys:
                add_command(pipeline, key)
            return dict(zip(server_keys, pipeline.execute(), strict=True))

        responses: dict[str, Any] = {}
        for address, server_keys in self._group_by_server(keys).items():
            request = partial(execute_pipeline, server_keys)
            responses |= self._servers.execute_request(address, request, is_required=is_required) or {}
        return responses

    def _group_by_server(self, keys: Iterable[str]) -> dict[str, list[str]]:
        """Each key starts with its run id."""
        groups = defaultdict(list)
        for key in keys:
            groups[self._servers.get_address(key.partition("/")[0])].append(key)
        return groups


def _encode_frame(frame: FrameBuffer) -> bytes:
    planes = np.ascontiguousarray(frame.planes)
    return _HEADER.pack(FORMAT_VERSION, *planes.shape, frame.has_color) + planes.data


def _decode_frame(value: bytes) -> FrameBuffer:
    version, row_count, column_count, has_color = _HEADER.unpack_from(value)
    if version != FORMAT_VERSION:
        raise ValueError(f"a stored frame has format {version}; expected {FORMAT_VERSION}")
    planes = np.frombuffer(value, np.uint8, offset=_HEADER.size).reshape(row_count, column_count)
    return FrameBuffer(planes, has_color=bool(has_color))
