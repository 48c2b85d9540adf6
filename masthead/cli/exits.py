"""Exit codes, signal handling and messages on stderr."""

import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from threading import Event

from masthead.terminal import sanitize_text
from masthead.workflows.reporter import Outcome

_SIGNAL_DEBOUNCE_S = 0.3
"""Wrappers such as `timeout` deliver one signal twice."""


class ExitCode(IntEnum):
    COMPLETE = 0
    FAILED = 1
    PARTIAL = 3
    OBJECTIVE_MISSED = 4


class StopEvent(Event):
    """Set by the first SIGINT, SIGTERM or SIGHUP, so that work in progress is finished and saved."""

    signal_number = 0
    signal_time_s = 0.0

    def get_exit_code(self, outcomes: Iterable[Outcome]) -> int:
        if self.is_set():
            return 128 + self.signal_number
        return ExitCode[max(outcomes, default=Outcome.COMPLETE).name]


@contextmanager
def stop_on_signals() -> Iterator[StopEvent]:
    """A second signal raises KeyboardInterrupt. A SIGTERM or SIGHUP ignored (by nohup) stays ignored."""
    stop = StopEvent()

    def handle_signal(number: int, _: object) -> None:
        if not stop.signal_number:
            stop.signal_number, stop.signal_time_s = number, time.monotonic()
            stop.set()
        elif time.monotonic() - stop.signal_time_s > _SIGNAL_DEBOUNCE_S:
            raise KeyboardInterrupt

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled = [signal.SIGINT, *(number for number in numbers if signal.getsignal(number) != signal.SIG_IGN)]
    previous_handlers = {number: signal.signal(number, handle_signal) for number in handled}
    try:
        yield stop
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def print_error(error: object) -> None:
    print(f"error: {sanitize_text(error)}", file=sys.stderr, flush=True)


def print_warning(text: str) -> None:
    print(f"warning: {sanitize_text(text)}", file=sys.stderr, flush=True)
