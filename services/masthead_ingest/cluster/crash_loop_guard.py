"""Identifies a source that crashes ingest, among the others that were running in the same process."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from masthead_shared.errors import MastheadError
from masthead_shared.v1.checkpoint_pb2 import Checkpoint

_ISOLATE_AFTER_FAILED_STARTS, _MAX_FAILED_STARTS = 2, 4
_MIN_HEALTHY_DURATION_S, _MIN_HEALTHY_SEGMENT_COUNT = 5.0, 5
_UPTIME_FACTOR = 1.5
_STABLE_UPTIME_S = 600
"""A real-time source's crashes are consecutive unless this far apart, as in Kubernetes' restart backoff."""
_PROCESS_ID = uuid.uuid4().hex
_ISOLATION_LOCK = Lock()
"""Runs with failed starts start one at a time, so that a crash is attributed to only one of them."""
_log = logging.getLogger(__name__)


class CrashLoopGuard:
    """Counts a run's consecutive owners that crashed. The caller saves the checkpoint.

    A recording resumes from its checkpoint, so it either advances or reaches its defect at once. A real-time
    source starts again, so it is healthy only after it has outlasted its earlier owners.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._holds_lock = checkpoint, False
        self._started_s, self._segment_count = time.monotonic(), 0
        self._isolation_duration_s = _MIN_HEALTHY_DURATION_S

    @contextmanager
    def monitor_start(self, check_cancelled: Callable[[], None]) -> Iterator[None]:
        """Enter before opening the source. `check_cancelled` may raise to abort the wait for the lock."""
        checkpoint = self._checkpoint
        failed_start_count = 0 if checkpoint.owner == _PROCESS_ID else checkpoint.failed_start_count
        try:
            if failed_start_count >= _MAX_FAILED_STARTS:
                raise MastheadError(
                    f"ingest died {failed_start_count} times in a row while reading this source. "
                    "Check the source, and ingest's memory limit."
                )
            if failed_start_count >= _ISOLATE_AFTER_FAILED_STARTS:
                self._acquire_lock(check_cancelled)
            checkpoint.owner, checkpoint.failed_start_count = _PROCESS_ID, failed_start_count + 1
            self._isolation_duration_s += _UPTIME_FACTOR * checkpoint.max_uptime_s
            self._started_s = time.monotonic()
            yield
        finally:
            self._mark_healthy()

    def record_segment(self, *, is_real_time: bool) -> None:
        self._segment_count += 1
        checkpoint, uptime_s = self._checkpoint, time.monotonic() - self._started_s
        if not checkpoint.failed_start_count or self._segment_count < _MIN_HEALTHY_SEGMENT_COUNT:
            return
        if uptime_s >= (_STABLE_UPTIME_S if is_real_time else _MIN_HEALTHY_DURATION_S):
            self._mark_healthy()
        elif is_real_time:
            checkpoint.max_uptime_s = max(checkpoint.max_uptime_s, uptime_s)
            if self._holds_lock and uptime_s >= self._isolation_duration_s:
                checkpoint.failed_start_count = 1  # as after a first start
                self._release_lock()

    def _acquire_lock(self, check_cancelled: Callable[[], None]) -> None:
        fields = {"stream": self._checkpoint.stream, "run_id": self._checkpoint.run_id}
        _log.warning("ingest crashed repeatedly, so its streams are opened one at a time", extra=fields)
        while not self._holds_lock:
            check_cancelled()
            self._holds_lock = _ISOLATION_LOCK.acquire(timeout=0.2)

    def _mark_healthy(self) -> None:
        self._checkpoint.failed_start_count, self._checkpoint.max_uptime_s = 0, 0
        self._release_lock()

    def _release_lock(self) -> None:
        if self._holds_lock:
            self._holds_lock = False
            _ISOLATION_LOCK.release()
