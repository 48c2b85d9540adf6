"""Delivers recorded or generated media in real time."""

import time
from threading import Event


class Pacer:
    """Maps media time to the monotonic clock. Deadlines are absolute, so a late item delays no later one."""

    def __init__(self, start_s: float = 0, speed: float = 1) -> None:
        """`start_s` is the media time that is due at once. `speed` is in media seconds per second."""
        self._origin_s, self._speed = time.monotonic() - start_s / speed, speed

    @property
    def media_time_s(self) -> float:
        """The media time that is due at present."""
        return (time.monotonic() - self._origin_s) * self._speed

    def get_deadline_s(self, media_time_s: float) -> float:
        """Return the monotonic time at which `media_time_s` is due."""
        return self._origin_s + media_time_s / self._speed

    def get_delay_s(self, media_time_s: float) -> float:
        """Return the time until `media_time_s` is due, or 0 if it is overdue."""
        return max(self.get_deadline_s(media_time_s) - time.monotonic(), 0)

    def wait_until_due(self, media_time_s: float, stop: Event) -> bool:
        """Block until `media_time_s` is due. Return False as soon as `stop` is set."""
        return not stop.wait(self.get_delay_s(media_time_s))
