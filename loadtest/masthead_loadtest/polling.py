"""Polling for a condition, for tests, benchmarks and local servers."""

import time
from collections.abc import Callable

_POLL_INTERVAL_S = 0.02


def wait_until[T](
    get_value: Callable[[], T | None],
    timeout_s: float = 180,
    *,
    describe_state: Callable[[], str] = str,
    interval_s: float = _POLL_INTERVAL_S,
) -> T:
    """Return the first truthy result of `get_value`. `describe_state` adds detail to the `TimeoutError`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := get_value()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"Condition still false after {timeout_s:g} s. {describe_state()}".rstrip())
        time.sleep(interval_s)
    return value
