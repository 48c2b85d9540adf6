"""The progress of a training run, in steps or in time."""

import time
from dataclasses import dataclass

_WARM_UP_FRACTION = 0.02
MIN_RATE_FACTOR = 0.01


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    loss: float


class Schedule:
    """Counts steps. The run ends at `steps`, or `time_limit_s` after the first step if that is sooner."""

    def __init__(self, steps: int, time_limit_s: float | None) -> None:
        self.step = 0
        self.steps = steps
        self._time_limit_s = time_limit_s
        self._start_s: float | None = None
        self._time_fraction = 0.0

    @property
    def fraction(self) -> float:
        """From 0 before the first step to 1 after the last."""
        return min(1, max(self.step / self.steps, self._time_fraction))

    def advance_step(self) -> None:
        self.step += 1
        if self._time_limit_s:
            self._start_s = self._start_s or time.monotonic()
            self._time_fraction = (time.monotonic() - self._start_s) / self._time_limit_s


def compute_rate_factor(fraction: float) -> float:
    """Returns the learning rate's factor at `fraction` of a run: a linear warm-up, then a linear decay."""
    return min(fraction / _WARM_UP_FRACTION, max(1 - fraction, MIN_RATE_FACTOR))
