"""Maps a live source's timestamps to stream time, using the monotonic clock across discontinuities."""

from collections import deque
from collections.abc import Iterable
from statistics import median

from masthead_ingest.video.frame_reader import is_pause

_MAX_JUMP_S = 1.0
"""A timestamp that jumps further than this ahead of the monotonic clock indicates a clock reset."""
_MAX_DRIFT = 0.002
"""Fraction by which a camera's clock may run slow. Any further lag is attributed to network delay."""
_MIN_STEP_S = 0.001
_PERIOD_WINDOW = 5


class TimestampMapper:
    def __init__(self, origin_s: float, time_s: float = 0) -> None:
        self.origin_s = origin_s
        """Monotonic time of stream time 0, estimated from the frames with the lowest delay."""
        self.time_s = time_s
        """Stream time of the latest frame."""
        self.emitted_until_s = time_s
        """Stream time up to which frames or gaps have been emitted."""
        self.offset_s: float | None = None
        """Stream time minus timestamp. None until the next frame synchronizes them."""
        self._timestamp_s = 0.0
        self._steps_s = deque([0.04] * _PERIOD_WINDOW, _PERIOD_WINDOW)

    @property
    def period_s(self) -> float:
        return median(self._steps_s)

    def start_connection(self, frame_rate: float) -> None:
        """A new connection's timestamps are unrelated to those of the previous one."""
        self.offset_s = None
        self._steps_s.extend([1 / frame_rate] * _PERIOD_WINDOW)

    def skip_until(self, now_s: float) -> None:
        """Timestamps may or may not advance during a gap, so the next frame synchronizes them again."""
        self.offset_s = None
        self.emitted_until_s = max(self.emitted_until_s, now_s - self.origin_s)

    def map_timestamp(
        self, timestamp_s: float | None, received_s: float, queued: Iterable[tuple[float | None, float]] = ()
    ) -> float:
        """Call for each frame in order. `queued` has the same two values for each packet behind it."""
        if timestamp_s is None:
            return max(received_s - self.origin_s, self.emitted_until_s + _MIN_STEP_S)
        if self.offset_s is None or self._is_reset(timestamp_s, timestamp_s + self.offset_s, received_s):
            self.offset_s = _compute_min_delay_s(timestamp_s, received_s, queued) - self.origin_s
        self._timestamp_s = timestamp_s
        return timestamp_s + self.offset_s

    def predict_time_s(self, timestamp_s: float | None) -> float | None:
        if timestamp_s is None or self.offset_s is None or timestamp_s <= self._timestamp_s:
            return None
        return timestamp_s + self.offset_s

    def move_origin(self, time_s: float) -> None:
        """Make `time_s` stream time 0, for a run that starts with a frame."""
        self.origin_s += time_s
        if self.offset_s is not None:
            self.offset_s -= time_s

    def advance(self, time_s: float, received_s: float) -> None:
        """Advance to the frame at `time_s`."""
        step_s = time_s - self.time_s
        if step_s > 0:
            self._steps_s.append(min(step_s, 2 * self.period_s))
        self.time_s = self.emitted_until_s = time_s
        self.origin_s = min(self.origin_s + _MAX_DRIFT * step_s, received_s - time_s)

    def _is_reset(self, timestamp_s: float, time_s: float, received_s: float) -> bool:
        step_s, is_ahead = (
            timestamp_s - self._timestamp_s,
            time_s - (received_s - self.origin_s) > _MAX_JUMP_S,
        )
        return step_s <= 0 or (is_ahead and is_pause(step_s, self.period_s))


def _compute_min_delay_s(
    timestamp_s: float, received_s: float, queued: Iterable[tuple[float | None, float]]
) -> float:
    """Delayed packets are received in a burst, of which only the last is current."""
    min_delay_s = received_s - timestamp_s
    for next_timestamp_s, next_received_s in queued:
        if next_timestamp_s is None or abs(next_timestamp_s - timestamp_s) > _MAX_JUMP_S:
            break
        timestamp_s, min_delay_s = next_timestamp_s, min(min_delay_s, next_received_s - next_timestamp_s)
    return min_delay_s
