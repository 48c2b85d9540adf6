"""Schedules the rewriting of the files that are replaced as a whole."""

import time
from collections.abc import Callable

MAX_TIME_FRACTION = 0.01


class PeriodicSaver:
    """Calls `save` every `interval_s`, or less often if it would exceed MAX_TIME_FRACTION of the time."""

    def __init__(self, save: Callable[[], object], interval_s: float) -> None:
        self._save = save
        self._interval_s = interval_s
        self._due_s = time.monotonic() + interval_s

    def save_if_due(self) -> None:
        if time.monotonic() < self._due_s:
            return
        start_s = time.thread_time()
        self._save()
        cost_s = time.thread_time() - start_s
        if self._interval_s:
            self._due_s = time.monotonic() + max(self._interval_s, cost_s / MAX_TIME_FRACTION)
