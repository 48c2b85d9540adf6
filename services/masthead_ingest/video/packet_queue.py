"""Bounded queues of packets. On overflow they drop all that precedes the newest packet."""

from collections import deque
from collections.abc import Iterator
from threading import Condition

import av
from av.video.reformatter import VideoReformatter

from masthead_ingest.frame import Frame
from masthead_ingest.settings import IngestSettings
from masthead_ingest.video.decoded_frame import DecodedFrame
from masthead_ingest.video.decoder import Decoder
from masthead_ingest.video.demuxer import DemuxedPacket

_MAX_QUEUE_BYTES = 64_000_000
_MAX_BUFFER_S = 15.0
"""A consumer that lags further skips ahead, because the search must not wait for it."""


class PacketQueue:
    """For one producer thread and one consumer thread."""

    def __init__(self, max_span_s: float, max_bytes: int = _MAX_QUEUE_BYTES) -> None:
        """Over `max_span_s` it overflows at the next intra frame, and over `max_bytes` immediately."""
        self._max_span_s, self._max_bytes = max_span_s, max_bytes
        self._entries: deque[tuple[float, DemuxedPacket]] = deque()
        self._size_bytes = self._dropped_count = 0
        self._condition = Condition()

    def put(self, packet: DemuxedPacket, time_s: float) -> None:
        """`time_s` is the clock on which `max_span_s` is measured."""
        with self._condition:
            span_s = time_s - self._entries[0][0] if self._entries else 0
            if self._size_bytes > self._max_bytes or (span_s > self._max_span_s and packet.data.is_keyframe):
                self._size_bytes, self._dropped_count = 0, self._dropped_count + len(self._entries)
                self._entries.clear()
            self._entries.append((time_s, packet))
            self._size_bytes += packet.data.size
            self._condition.notify()

    def get(self, timeout_s: float) -> tuple[DemuxedPacket | None, int]:
        """Return the oldest packet, and the number of packets that were dropped immediately before it."""
        with self._condition:
            if not self._condition.wait_for(lambda: self._entries, timeout_s):
                return None, 0
            (_, packet), dropped_count, self._dropped_count = self._entries.popleft(), self._dropped_count, 0
            self._size_bytes -= packet.data.size
            return packet, dropped_count

    def list_packets(self) -> list[DemuxedPacket]:
        with self._condition:
            return [packet for _, packet in self._entries]


class PacketBuffer:
    """A live stream's recent packets, which are decoded a second time for the annotated video."""

    def __init__(self, settings: IngestSettings) -> None:
        self._settings, self._queue = settings, PacketQueue(_MAX_BUFFER_S, 2 * _MAX_QUEUE_BYTES)
        self._duration_s = 0.0
        self._last_packet: DemuxedPacket | None = None

    def add_packet(self, packet: DemuxedPacket) -> None:
        """Call after the frames that `packet` completed have their `frame_metadata`."""
        self._last_packet, self._duration_s = packet, self._duration_s + 1 / packet.codec.frame_rate
        self._queue.put(packet, self._duration_s)

    def mark_discontinuity(self) -> None:
        """Queue an empty packet, which flushes the decoder, at a disconnection or before dropped packets."""
        if self._last_packet:
            self._queue.put(DemuxedPacket(av.Packet(), self._last_packet.codec), self._duration_s)
            self._last_packet = None

    def read_frames(self) -> Iterator[Frame | None]:
        """Never blocks and never ends: None means that no frame is available yet."""
        decoder, reformatter = Decoder(self._settings), VideoReformatter()
        while True:
            packet, dropped_count = self._queue.get(timeout_s=0)
            if packet is None:
                yield None
                continue
            outputs = decoder.flush() if dropped_count or not packet.data.size else []
            for output in outputs + (decoder.decode(packet) if packet.data.size else []):
                if output and output.packet and (metadata := output.packet.frame_metadata):
                    yield DecodedFrame(*metadata, output.frame, reformatter, self._settings.color_mode)
