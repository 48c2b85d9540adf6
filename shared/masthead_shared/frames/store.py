"""Stores frame pixels by key, so that messages carry only the keys."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from masthead_shared.frames.buffer import FrameBuffer


class FrameStore(Protocol):
    def put(self, frames: Mapping[str, FrameBuffer], /) -> None: ...

    def get(self, keys: Sequence[str]) -> list[FrameBuffer | None]:
        """Returns one entry per key: None if that frame was released or evicted."""

    def release(self, keys: Iterable[str]) -> None: ...


class MemoryFrameStore:
    """The frame store of a single process."""

    def __init__(self) -> None:
        self._frames: dict[str, FrameBuffer] = {}
        self.bytes_stored = 0
        """Cumulative size of all frames passed to `put`."""

    def __len__(self) -> int:
        return len(self._frames)

    def __contains__(self, key: object) -> bool:
        return key in self._frames

    def put(self, frames: Mapping[str, FrameBuffer]) -> None:
        self._frames.update(frames)
        self.bytes_stored += sum(frame.planes.nbytes for frame in frames.values())

    def get(self, keys: Sequence[str]) -> list[FrameBuffer | None]:
        return [self._frames.get(key) for key in keys]

    def release(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._frames.pop(key, None)
