"""The one path from packets to timed frames and gaps, for files, replays and live streams."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from av.video.reformatter import VideoReformatter

from masthead_ingest.frame import Frame
from masthead_ingest.load_shedding import PacketDropper
from masthead_ingest.settings import IngestSettings
from masthead_ingest.video.decoded_frame import DecodedFrame, FrameGeometry
from masthead_ingest.video.decoder import Decoder, DecoderOutput
from masthead_ingest.video.demuxer import DemuxedPacket
from masthead_ingest.video.packet_queue import PacketBuffer
from masthead_shared.v1.header_pb2 import Gap

_PAUSE_S, _PAUSE_FRAME_COUNT = 0.5, 4
_MAX_LEADING_S = 1.0
"""How long before an intra frame its leading frames can be presented."""


def is_pause(step_s: float, period_s: float) -> bool:
    """Whether a step between frames is too long to be explained by a variable frame rate."""
    return round(step_s / period_s) > _PAUSE_FRAME_COUNT and step_s > _PAUSE_S


class FrameTiming(NamedTuple):
    frame_index: int
    time_s: float
    preceding_gap: Gap | None


class ClockPolicy(Protocol):
    """Assigns frame indices and stream times, and describes the time between frames as gaps."""

    def predict_time_s(self, timestamp_s: float | None) -> float | None:
        """Return the stream time of a future frame, or None if `timestamp_s` does not determine one."""

    def record_loss(self) -> None:
        """Record an unusable packet or frame."""

    def record_shed(self, frame_count: int, end_s: float) -> Gap | None:
        """Record frames up to `end_s` that were not decoded. Return their gap, unless it is deferred."""

    def assign_timing(self, output: DecoderOutput) -> FrameTiming | None:
        """Advance to the next frame. Return None if it must be discarded."""


class FrameReader:
    def __init__(
        self,
        name: object,
        settings: IngestSettings,
        clock: ClockPolicy,
        dropper: PacketDropper[DemuxedPacket],
        geometry: FrameGeometry | None,
        buffer: PacketBuffer | None = None,
    ) -> None:
        """Without `geometry`, the first frame defines it. `buffer` receives each packet that is decoded."""
        self.geometry, self.decoder = geometry, Decoder(settings)
        self.last_skip_s = -math.inf
        """The `received_s` of the latest packet that was deferred, or that followed dropped ones."""
        self._name, self._settings, self._clock = name, settings, clock
        self._dropper, self._buffer, self._reformatter = dropper, buffer, VideoReformatter()
        self._resume_timestamp_s: float | None = None
        """Of the first packet after dropped ones, until its leading frames have passed."""
        self._has_dropped = False
        """Whether packets of this file or connection were dropped."""

    def read_packet(self, packet: DemuxedPacket, overflow_count: int = 0) -> Iterator[Frame | Gap]:
        """`overflow_count` packets were dropped from a queue immediately before `packet`."""
        time_s = self._clock.predict_time_s(packet.timestamp_s)
        if not overflow_count and self._is_leading_frame(packet):
            yield from self._record_shed(1, time_s or 0)
            return
        dropped = self._dropper.pop_deferred() if overflow_count else []
        superseded, due = self._dropper.add_packet(packet, time_s, is_intra_frame=packet.data.is_keyframe)
        if overflow_count or superseded:
            yield from self._drop_packets(dropped + superseded, overflow_count)
            self._resume_timestamp_s, self._has_dropped = packet.timestamp_s, True
        if overflow_count or superseded or not due:
            self.last_skip_s = packet.received_s
        yield from self._decode_packets(due)

    def decode_deferred(self) -> Iterator[Frame | Gap]:
        return self._decode_packets(self._dropper.pop_deferred())

    def flush(self) -> Iterator[Frame | Gap]:
        """End a file or a connection. Packets that are still deferred are shed."""
        if deferred := self._dropper.pop_deferred():
            yield from self._drop_packets(deferred)
        items = self._time_frames(self.decoder.flush())
        self._resume_timestamp_s, self._has_dropped = None, False
        if self._buffer:
            self._buffer.mark_discontinuity()
        yield from items

    def _is_leading_frame(self, packet: DemuxedPacket) -> bool:
        """In an open GOP, frames that are presented before the intra frame refer to the dropped packets."""
        resume_s, timestamp_s = self._resume_timestamp_s, packet.timestamp_s
        if resume_s is not None and timestamp_s is not None and 0 < resume_s - timestamp_s < _MAX_LEADING_S:
            return True
        self._resume_timestamp_s = None
        return False

    def _drop_packets(self, packets: list[DemuxedPacket], overflow_count: int = 0) -> Iterator[Gap]:
        predicted = (self._clock.predict_time_s(each.timestamp_s) for each in self.decoder.reset() + packets)
        times_s = [time_s for time_s in predicted if time_s is not None]
        if self._buffer:
            self._buffer.mark_discontinuity()
        if times_s or overflow_count:
            yield from self._record_shed(len(times_s) + overflow_count, max(times_s, default=0))

    def _record_shed(self, frame_count: int, end_s: float) -> Iterator[Gap]:
        if gap := self._clock.record_shed(frame_count, end_s):
            yield gap

    def _decode_packets(self, packets: list[DemuxedPacket]) -> Iterator[Frame | Gap]:
        for packet in packets:
            items = self._time_frames(self.decoder.decode(packet))
            if self._has_dropped and self.decoder.awaits_intra_frame:
                items += self._record_shed(1, 0)
            if self._buffer:
                self._buffer.add_packet(packet)
            yield from items

    def _time_frames(self, outputs: list[DecoderOutput | None]) -> list[Frame | Gap]:
        items: list[Frame | Gap] = []
        for output in outputs:
            if output is None:
                self._clock.record_loss()
            elif timing := self._clock.assign_timing(output):
                if self.geometry is None:
                    self.geometry = output.compute_geometry(self._name, self._settings.max_frame_megapixels)
                metadata = timing.frame_index, timing.time_s, self.geometry
                if output.packet:
                    output.packet.frame_metadata = metadata
                if timing.preceding_gap:
                    items.append(timing.preceding_gap)
                items.append(
                    DecodedFrame(*metadata, output.frame, self._reformatter, self._settings.color_mode)
                )
        return items
