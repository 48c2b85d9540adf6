"""The clock policy for files: frames are timed by their timestamps, which may be missing or reset."""

from collections.abc import Callable

import av

from masthead_ingest.video.decoder import DecoderOutput
from masthead_ingest.video.frame_reader import FrameTiming, is_pause
from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED, GAP_CAUSE_OUTAGE, GAP_CAUSE_SHED, Gap

_MAX_REORDER_FRAMES = 16
"""A decoder buffers up to this many frames, so a frame can be missing this long after its decoding error."""
_DAMAGED_DETAIL = "the video is damaged here"


class FileClock:
    def __init__(
        self,
        frame_rate: float,
        start_s: float | None,
        get_timestamp_s: Callable[[av.VideoFrame], float | None],
    ) -> None:
        """`start_s` is the expected timestamp of the first frame."""
        self._period_s, self._origin_s, self._get_timestamp_s = 1 / frame_rate, start_s, get_timestamp_s
        self.index, self.time_s = -1, -self._period_s
        self._loss_count, self._frames_since_loss = 0, _MAX_REORDER_FRAMES

    @property
    def _has_recent_loss(self) -> bool:
        return self._frames_since_loss < _MAX_REORDER_FRAMES

    def predict_time_s(self, timestamp_s: float | None) -> float | None:
        time_s = self._to_stream_time_s(timestamp_s)
        return time_s if time_s is not None and time_s > self.time_s else None

    def record_loss(self) -> None:
        self._loss_count, self._frames_since_loss = self._loss_count + 1, 0

    def record_shed(self, frame_count: int, end_s: float) -> Gap:
        start_s, self.time_s, self.index = self.time_s, max(end_s, self.time_s), self.index + frame_count
        return Gap(cause=GAP_CAUSE_SHED, start_s=start_s, end_s=self.time_s, frames=frame_count)

    def assign_timing(self, output: DecoderOutput) -> FrameTiming | None:
        timestamp_s = self._get_timestamp_s(output.frame)
        if self._has_recent_loss and not output.frame.key_frame:
            # After corruption a decoder can output a frame late, which must not count as a clock reset.
            time_s = self._to_stream_time_s(timestamp_s)
            if time_s is not None and 0 <= self.time_s - time_s < _MAX_REORDER_FRAMES * self._period_s:
                return None
        return self.advance(timestamp_s)

    def advance(self, timestamp_s: float | None) -> FrameTiming:
        """Advance `index` and `time_s` to the next frame."""
        previous_s, time_s = self.time_s, self._to_stream_time_s(timestamp_s)
        if time_s is None or time_s <= previous_s + 1e-6:  # The timestamp is missing, repeated or reset.
            time_s = previous_s + (1 + self._loss_count) * self._period_s
            if timestamp_s is not None:
                self._origin_s = timestamp_s - time_s
        missing_count = max(round((time_s - previous_s) / self._period_s) - 1, 0)
        gap = None
        if missing_count and self._has_recent_loss:
            gap = Gap(cause=GAP_CAUSE_DAMAGED, frames=min(missing_count, 2**32 - 1), detail=_DAMAGED_DETAIL)
            self.index += gap.frames
        elif is_pause(time_s - previous_s, self._period_s):
            gap = Gap(cause=GAP_CAUSE_OUTAGE, detail="the recording has no frames here")
        elif self.index < 0 and timestamp_s is not None:
            time_s, self._origin_s = 0.0, timestamp_s
        if gap:
            gap.start_s, gap.end_s = max(previous_s, 0), time_s
        self.index, self.time_s = self.index + 1, time_s
        self._loss_count, self._frames_since_loss = 0, self._frames_since_loss + 1
        return FrameTiming(self.index, time_s, gap)

    def get_trailing_gap(self) -> Gap | None:
        """Return the gap for the losses after the last frame."""
        if not (count := self._loss_count):
            return None
        start_s = max(self.time_s, 0)
        end_s = start_s + count * self._period_s
        return Gap(
            cause=GAP_CAUSE_DAMAGED, start_s=start_s, end_s=end_s, frames=count, detail=_DAMAGED_DETAIL
        )

    def _to_stream_time_s(self, timestamp_s: float | None) -> float | None:
        return None if timestamp_s is None or self._origin_s is None else timestamp_s - self._origin_s
