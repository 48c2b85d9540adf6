"""Keeps a real-time stream current under overload, by sending fewer frames and decoding fewer packets."""

import math
import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from masthead_ingest.frame import SourceItem
from masthead_shared.settings import PlayerSettings
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED, End, Gap
from masthead_shared.v1.segment_pb2 import Segment

_FRAME_INTERVALS_S = (0.0, 0.2, 0.5, 1.0)
"""Interval between sent frames at each shedding level."""
_MAX_LEVEL = len(_FRAME_INTERVALS_S) - 1
_COOLDOWN_INTERVAL_COUNT = 4
"""Frame intervals for which the delay must stay low before the level is decreased."""
_DECODER_OVERLOAD_DELAY_S, _DECODER_OVERLOAD_DURATION_S, _DECODER_OVERLOAD_INTERVAL_S = 2.8, 8.0, 2.1
"""A frame that is decoded with this delay shows that the decoder lacks CPU. For this duration, frames are
then requested at this interval, so that the next intra frame usually comes first."""
_JITTER_S, _TIME_TOLERANCE_S = 0.01, 0.001
_MAX_DEFERRED_PACKETS = 600
_MIN_SUBSTITUTE_INTERVAL_S = 0.9
"""An intra frame replaces the next requested frame if it comes this long after the last one that did."""
_INTERMEDIATE_FRAMES_DETAIL = "the frames between keyframes were skipped to keep up"
_KEYFRAMES_DETAIL = "the stages could not keep up"


@dataclass
class FrameDemand:
    """The frames that the LoadShedder requests from the decoder, in stream time."""

    stale_until_s: float = -math.inf
    """Frames up to this time are never used."""
    from_s: float = -math.inf
    """Frames before this time are not requested, except intra frames, which are cheap to decode."""


class PacketDropper[Packet]:
    """Defers packets while no frame is requested, and drops them undecoded when an intra frame follows.

    At one requested frame per second, 1 frame in 30 is decoded if intra frames are 1 s apart, and half of the
    frames if they are 2 s apart.
    """

    def __init__(self, demand: FrameDemand, offset_s: float = 0) -> None:
        """`offset_s` converts packet times to the stream time of `demand`."""
        self._demand, self._offset_s = demand, offset_s
        self._deferred: list[Packet] = []
        self._substitute_s = -math.inf

    @property
    def has_deferred(self) -> bool:
        return bool(self._deferred)

    def add_packet(
        self, packet: Packet, time_s: float | None, *, is_intra_frame: bool
    ) -> tuple[list[Packet], list[Packet]]:
        """Return the packets to drop and those to decode. A packet without `time_s` is never deferred."""
        if time_s is None:
            return [], [*self.pop_deferred(), packet]
        demand, time_s = self._demand, time_s + self._offset_s
        dropped = self.pop_deferred() if is_intra_frame else []
        if is_intra_frame and time_s - self._substitute_s >= _MIN_SUBSTITUTE_INTERVAL_S:
            self._substitute_s = time_s
        if demand.stale_until_s + _TIME_TOLERANCE_S < self._substitute_s:
            demand.from_s = min(demand.from_s, self._substitute_s - _TIME_TOLERANCE_S)
        self._deferred.append(packet)
        is_due = time_s >= demand.from_s or len(self._deferred) >= _MAX_DEFERRED_PACKETS
        return dropped, self.pop_deferred() if is_due else []

    def pop_deferred(self) -> list[Packet]:
        deferred, self._deferred = self._deferred, []
        return deferred


class LoadShedder:
    """Sets the time of the next requested frame at each keyframe, so that no work is spent on other frames.

    All streams share the same queues, and each backs off quickly and recovers slowly, so they shed evenly.
    """

    def __init__(self, settings: PlayerSettings, keyframe_interval_s: float, demand: FrameDemand) -> None:
        self._settings, self._keyframe_interval_s, self._demand = settings, keyframe_interval_s, demand
        self._in_flight: deque[tuple[int, float]] = deque()
        """Sequence number and `received_s` of each segment that the fuser has not published yet."""
        self._level, self._delay_s, self._level_raised_s, self._cooldown_until_s = 0, 0.0, 0.0, 0.0
        self._gap: Gap | None = None
        self._emitted_until_s = self._last_sent_s = self._decoder_overloaded_until_s = 0.0

    def filter_item(self, item: SourceItem) -> Iterator[tuple[SourceItem, Gap | None]]:
        """Yield the items to segment. A frame comes with the gap of any frames that were shed before it."""
        if isinstance(item, Gap) and item.cause == GAP_CAUSE_SHED and item.frames:
            self._extend_gap(item.frames, item.end_s, item.detail)
        elif isinstance(item, Gap | End):
            yield from self._flush_gap()
            self._emitted_until_s = item.end_s if isinstance(item, Gap) else self._emitted_until_s
            yield item, None
        elif item.time_s < self._demand.from_s:
            self._extend_gap(1, item.time_s)
        elif self._is_throttled(item.time_s):
            self._extend_gap(1, item.time_s)
            yield from self._flush_gap()
        else:
            self._emitted_until_s = self._last_sent_s = item.time_s
            gap, self._gap = self._gap, None
            yield item, gap

    def record_segment(
        self, segment: Segment, *, received_s: float, now_s: float, published_count: int
    ) -> None:
        """Call for each segment as it is sent. The fuser has published `published_count` segments.

        `received_s` is when the segment's last frame was received, on the same clock as `now_s`.
        """
        if not (segment.frames or segment.gap.cause == GAP_CAUSE_SHED):
            return
        while self._in_flight and self._in_flight[0][0] < published_count:
            self._in_flight.popleft()
        self._update_level(self._in_flight[0][1] if self._in_flight else received_s, received_s, now_s)
        if segment.frames:
            self._in_flight.append((segment.header.sequence, received_s))
        time_s, decoding_delay_s = segment.header.time_s, now_s - received_s
        interval_s = max(_FRAME_INTERVALS_S[self._level], self._keyframe_interval_s) if self._level else 0
        if decoding_delay_s > _DECODER_OVERLOAD_DELAY_S:
            time_s = time_s + decoding_delay_s - _FRAME_INTERVALS_S[-1]
            self._decoder_overloaded_until_s = now_s + _DECODER_OVERLOAD_DURATION_S
        if now_s < self._decoder_overloaded_until_s:
            interval_s, self._level = _DECODER_OVERLOAD_INTERVAL_S, _MAX_LEVEL
            cooldown_s = _COOLDOWN_INTERVAL_COUNT * _FRAME_INTERVALS_S[-1]
            self._cooldown_until_s = self._decoder_overloaded_until_s + cooldown_s
        self._demand.stale_until_s, self._demand.from_s = time_s, time_s + interval_s - _JITTER_S

    def _is_throttled(self, time_s: float) -> bool:
        """The interval grows exponentially with the delay. A hard stop would halt all streams at once."""
        delay_ratio = self._delay_s / self._settings.max_delay_s
        is_too_early = time_s - self._last_sent_s < 2 ** min(delay_ratio, 30) - 0.5
        return delay_ratio > 1 and bool(self._in_flight) and is_too_early

    def _update_level(self, oldest_received_s: float, received_s: float, now_s: float) -> None:
        delay_s, level = now_s - oldest_received_s, self._level
        # The delay still grows although every in-flight segment was sent at this level.
        is_level_insufficient = delay_s > self._delay_s and oldest_received_s > self._level_raised_s
        self._delay_s = delay_s
        # Only the maximum level reduces the decoder's work.
        is_decoding_late = level and now_s - received_s > self._settings.thin_after_s
        if delay_s > self._settings.skip_after_s or is_decoding_late:
            self._level = _MAX_LEVEL
        elif delay_s > self._settings.thin_after_s:
            self._level = min(level + 1, _MAX_LEVEL) if is_level_insufficient or not level else level
        elif now_s >= self._cooldown_until_s:
            self._level = max(level - 1, 0)
        else:
            return
        if self._level > level:
            self._level_raised_s = now_s
        jitter = random.uniform(0.5, 1.5)  # Keeps streams from decreasing their levels simultaneously.
        self._cooldown_until_s = now_s + _COOLDOWN_INTERVAL_COUNT * _FRAME_INTERVALS_S[self._level] * jitter

    def _extend_gap(self, frame_count: int, end_s: float, detail: str = "") -> None:
        if self._gap is None:
            if self._level:
                detail = _KEYFRAMES_DETAIL if self._level > 1 else _INTERMEDIATE_FRAMES_DETAIL
            self._gap = Gap(cause=GAP_CAUSE_SHED, start_s=self._emitted_until_s, detail=detail)
        self._gap.frames += frame_count
        self._gap.end_s = self._emitted_until_s = end_s

    def _flush_gap(self) -> Iterator[tuple[Gap, None]]:
        gap, self._gap = self._gap, None
        if gap:
            yield gap, None
