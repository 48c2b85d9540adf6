"""Retains one run's frames in Redis until no stage can need them."""

import math
import time
from collections.abc import Container, Mapping

from masthead_shared.connection import ClusterConnection
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.observability import metrics
from masthead_shared.v1.segment_pb2 import Segment


class RetainedFrames:
    def __init__(self, cluster: ClusterConnection, run_id: str) -> None:
        """Adopts the frames that previous epochs retained."""
        self._cluster, self._run_id = cluster, run_id
        self._entries = cluster.progress_store.get_retained_frames(run_id)
        """By frame key, the last sequence number that references the frame, and its size in bytes."""
        self._latest_sequence, self._renewed_s = math.inf, -math.inf
        self.size_bytes = 0
        self._update_size()

    def store_frames(self, segment: Segment, buffers: Mapping[str, FrameBuffer]) -> None:
        """`buffers` has those of `segment.frames` and `segment.earlier` that are not retained yet."""
        if not segment.frames:
            return
        sequence = self._latest_sequence = segment.header.sequence
        retained_keys = [ref.key for ref in segment.earlier if ref.key in self._entries]
        entries = {key: (sequence, self._entries[key][1]) for key in retained_keys}
        entries |= {key: (sequence, buffer.planes.nbytes) for key, buffer in buffers.items()}
        # Recorded before the frames are written, so that a crash leaks none.
        start_s = time.monotonic()
        self._cluster.progress_store.record_retained_frames(self._run_id, entries, released=[])
        self._cluster.frame_store.put(buffers)
        if time.monotonic() - start_s > self._cluster.settings.player.lease_s / 2:
            # This process was paused, so a new owner may have released the entries before the frames arrived.
            self._cluster.progress_store.record_retained_frames(self._run_id, entries, released=[])
        self._entries |= entries
        self._update_size()

    def release_before(self, sequence: int) -> None:
        """The latest segment's frames are kept, because the next segment lists some in `earlier`."""
        self._release_frames(min(sequence, self._latest_sequence))

    def evict_oldest(self, max_bytes: float, next_segment: Segment) -> None:
        """Evict frames even if a stage still needs them, and remove them from `next_segment.earlier`."""
        while self._entries and self.size_bytes > max_bytes:
            self._release_frames(min(sequence for sequence, _ in self._entries.values()) + 1)
        drop_missing_earlier_frames(next_segment, self._entries)

    def release_all(self) -> None:
        """Include any frames that a previous owner stored after it lost its lease."""
        self._entries |= self._cluster.progress_store.get_retained_frames(self._run_id)
        self._release_frames(math.inf)

    def renew_ttl(self) -> None:
        """Keep the frames of a blocked recording from expiring."""
        if time.monotonic() - self._renewed_s > self._cluster.settings.redis.frame_ttl_s / 3:
            self._renewed_s = time.monotonic()
            self._cluster.frame_store.renew_ttl(list(self._entries))
            self._cluster.progress_store.record_retained_frames(self._run_id, self._entries, released=[])

    def detach_frames(self) -> None:
        """Stop counting the frames in this process, and leave them in Redis for the next owner."""
        self._entries = {}
        self._update_size()

    def _release_frames(self, before_sequence: float) -> None:
        if keys := [key for key, (sequence, _) in self._entries.items() if sequence < before_sequence]:
            self._cluster.frame_store.release(keys)
            self._cluster.progress_store.record_retained_frames(self._run_id, {}, released=keys)
            for key in keys:
                del self._entries[key]
            self._update_size()

    def _update_size(self) -> None:
        size_bytes = sum(size for _, size in self._entries.values())
        metrics.RETAINED_BYTES.inc(size_bytes - self.size_bytes)
        self.size_bytes = size_bytes


def drop_missing_earlier_frames(segment: Segment, stored_keys: Container[str]) -> None:
    """`segment.earlier` must be contiguous, so every frame up to the last missing one is removed."""
    missing_indices = [index for index, ref in enumerate(segment.earlier) if ref.key not in stored_keys]
    del segment.earlier[: max(missing_indices, default=-1) + 1]
