"""The clock policy for live streams: frames and gaps together cover all elapsed time."""

import math
import time
from collections.abc import Iterator

from masthead_ingest.video.decoder import DecoderOutput
from masthead_ingest.video.demuxer import CodecParameters, DemuxedPacket
from masthead_ingest.video.frame_reader import FrameTiming, is_pause
from masthead_ingest.video.packet_queue import PacketQueue
from masthead_ingest.video.timestamp_mapper import TimestampMapper
from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED, GAP_CAUSE_OUTAGE, GAP_CAUSE_SHED, Gap, GapCause

_GAP_REPORT_INTERVAL_S = 0.9
_BURST_WAIT_S = 0.15
"""How long a first frame waits for any backlog behind it, from which its delay is estimated."""

type GapReason = tuple[GapCause.ValueType, str]
_SHED: GapReason = GAP_CAUSE_SHED, "the video could not be decoded as fast as it came"
_DAMAGED: GapReason = GAP_CAUSE_DAMAGED, "the video arrives damaged"
_NO_VIDEO: GapReason = GAP_CAUSE_OUTAGE, "no video is arriving"
_RECONNECTED: GapReason = GAP_CAUSE_OUTAGE, "the connection was made again"
_NO_INTRA_FRAME: GapReason = GAP_CAUSE_OUTAGE, "waiting for the stream's next keyframe"
NO_OWNER: GapReason = GAP_CAUSE_OUTAGE, "no ingest was playing the stream"


class LiveClock:
    def __init__(
        self, mapper: TimestampMapper, queue: PacketQueue, outage_after_s: float, resume_index: int | None
    ) -> None:
        """`resume_index` is the next frame index of a run that another process started."""
        self.received_s = time.monotonic()
        """Monotonic time at which the latest frame was received."""
        self.codec: CodecParameters | None = None
        self._mapper, self._queue, self._outage_after_s = mapper, queue, outage_after_s
        self._index = (resume_index or 0) - 1
        self._reason = None if resume_index is None else NO_OWNER
        """The reason for a gap since the latest frame that has not been reported yet."""
        self._open_gap: Gap | None = None
        self._reported_s = -math.inf
        self._loss_count = self._shed_count = 0
        """Since the latest frame."""

    def start_connection(self, codec: CodecParameters) -> None:
        if self.codec:
            self._reason = self._reason or _RECONNECTED
        self.codec = codec
        self._mapper.start_connection(codec.frame_rate)

    def predict_time_s(self, timestamp_s: float | None) -> float | None:
        return self._mapper.predict_time_s(timestamp_s)

    def record_loss(self) -> None:
        self._loss_count += 1

    def record_shed(self, frame_count: int, end_s: float) -> None:
        self._reason, self._shed_count = _SHED, self._shed_count + frame_count

    def assign_timing(self, output: DecoderOutput) -> FrameTiming | None:
        mapper, packet = self._mapper, output.packet
        if packet is None:
            self.record_loss()
            return None
        if mapper.offset_s is None and packet.timestamp_s is not None:
            time.sleep(max(packet.received_s + _BURST_WAIT_S - time.monotonic(), 0))
        time_s = mapper.map_timestamp(packet.timestamp_s, packet.received_s, self._iterate_queued(packet))
        if self._index < 0 and not self._open_gap and not self._reason:
            mapper.move_origin(time_s)
            time_s, gap = 0.0, None
        elif time_s <= mapper.emitted_until_s:  # It was delayed, and a reported gap covers its time.
            return None
        else:
            gap = self._close_gap(time_s)

        if gap and self._index >= 0:
            if self._reason == _SHED and not self._open_gap:
                self._index += self._shed_count
                mapper.time_s = max(mapper.time_s, time_s - mapper.period_s)
            else:  # The number of missing frames is unknown, and is estimated from the duration.
                self._index += max(round((time_s - mapper.time_s) / mapper.period_s) - 1, 0)
        mapper.advance(time_s, packet.received_s)
        self._index, self.received_s = self._index + 1, packet.received_s
        self._reason, self._open_gap, self._loss_count, self._shed_count = None, None, 0, 0
        return FrameTiming(self._index, time_s, gap)

    def check_decoding(self, now_s: float, last_skip_s: float, *, awaits_intra_frame: bool) -> Iterator[Gap]:
        """Call after each packet. Report a gap if packets are received but yield no frames."""
        if self._is_timed_out(now_s, last_skip_s):
            reason = _NO_INTRA_FRAME if awaits_intra_frame else _DAMAGED if self._loss_count else _NO_VIDEO
            yield from self.report_gap(now_s, _SHED if self._reason == _SHED else reason)

    def check_idle(self, now_s: float, last_skip_s: float) -> Iterator[Gap]:
        """Call while no packets are received."""
        if self._reason == NO_OWNER:
            yield from self.report_gap(now_s, NO_OWNER)
        elif self._is_timed_out(now_s, last_skip_s):
            yield from self.report_gap(now_s, _NO_VIDEO)

    def report_gap(self, now_s: float, reason: GapReason) -> Iterator[Gap]:
        """Open a gap, or extend the open one at most once per report interval."""
        gap, (cause, detail) = self._open_gap, reason
        if gap and now_s - self._reported_s < _GAP_REPORT_INTERVAL_S:
            return
        start_s = gap.start_s if gap and gap.cause == cause else self._mapper.emitted_until_s
        self._mapper.skip_until(now_s)
        self._open_gap = Gap(cause=cause, detail=detail, start_s=start_s, end_s=self._mapper.emitted_until_s)
        self._reason, self._reported_s, self._loss_count = None, now_s, 0
        yield self._open_gap

    def report_final_gap(self, now_s: float) -> Iterator[Gap]:
        if gap := self._open_gap:
            self._reported_s = -math.inf
            yield from self.report_gap(now_s, (gap.cause, gap.detail))

    def _is_timed_out(self, now_s: float, last_skip_s: float) -> bool:
        timeout_s = max(self._outage_after_s, 3 * self._mapper.period_s)
        return bool(self._open_gap) or now_s - max(self.received_s, last_skip_s) > timeout_s

    def _iterate_queued(self, packet: DemuxedPacket) -> Iterator[tuple[float | None, float]]:
        for queued in self._queue.list_packets():
            if queued.codec is packet.codec:
                yield queued.timestamp_s, queued.received_s

    def _close_gap(self, time_s: float) -> Gap | None:
        """Return the gap, if any, that a frame at `time_s` ends."""
        start_s, period_s = self._mapper.time_s, self._mapper.period_s
        if self._open_gap:
            cause, detail, start_s = self._open_gap.cause, self._open_gap.detail, self._open_gap.start_s
        elif self._reason:
            cause, detail = self._reason
        elif self._loss_count and time_s - start_s > 1.5 * period_s:
            cause, detail = _DAMAGED
        elif is_pause(time_s - start_s, period_s):
            cause, detail = _NO_VIDEO
        else:
            return None
        return Gap(cause=cause, detail=detail, start_s=start_s, end_s=time_s, frames=self._shed_count)
