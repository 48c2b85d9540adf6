"""A live stream as a source."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from threading import Event

import av

from masthead_ingest.frame import SourceInfo, SourceItem, check_size
from masthead_ingest.load_shedding import FrameDemand, PacketDropper
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.live_telemetry import LiveTelemetry
from masthead_ingest.sources.network.http import HttpClient
from masthead_ingest.sources.network.receiver import Receiver
from masthead_ingest.sources.network.stream_url import StreamUrl
from masthead_ingest.video.decoded_frame import FrameGeometry
from masthead_ingest.video.demuxer import DemuxedPacket
from masthead_ingest.video.frame_reader import FrameReader
from masthead_ingest.video.live_clock import LiveClock
from masthead_ingest.video.packet_queue import PacketBuffer
from masthead_ingest.video.timestamp_mapper import TimestampMapper
from masthead_shared.errors import MastheadError
from masthead_shared.v1.header_pb2 import GAP_CAUSE_OUTAGE, End, Gap, Header

_POLL_TIMEOUT_S = 0.1


@dataclass(frozen=True)
class ResumeState:
    """The progress of a real-time run under its previous owner."""

    start_utc_s: float
    time_s: float
    next_frame_index: int
    width: int
    """0 if no frame was received."""
    height: int
    frame_rate: float


class LiveSource:
    """Can be read once. `info` has no size until the first frame is received."""

    def __init__(self, address: StreamUrl, settings: IngestSettings, http: HttpClient | None = None) -> None:
        self.telemetry, self.demand = LiveTelemetry(address.name, settings), FrameDemand()
        self.info = SourceInfo(address.name, 0, 0, 0, None, telemetry=self.telemetry.timeline)
        self.resume_state: ResumeState | None = None
        self.start_utc_s = self.received_s = 0.0
        self._address, self._settings, self._http = address, settings, http
        self._buffer: PacketBuffer | None = None
        self._dropper = PacketDropper[DemuxedPacket](self.demand)

    def annotate_header(self, header: Header) -> None:
        header.replay = False
        if not header.HasField("capture_time"):  # KLV supplies the aircraft's own clock.
            header.capture_time.FromMicroseconds(round((self.start_utc_s + header.time_s) * 1e6))

    def create_packet_buffer(self) -> PacketBuffer:
        """Call before reading, to decode the same frames again without a second connection."""
        self._buffer = PacketBuffer(self._settings)
        return self._buffer

    def read(self, skip_before_s: float = 0) -> Generator[SourceItem]:
        """An outage is yielded again every second, with the same start. Only a finite stream has an End."""
        return self.read_until(Event().is_set)

    def read_until(self, is_stopped: Callable[[], bool]) -> Generator[SourceItem]:
        settings, mapper, resume_index = self._settings, TimestampMapper(time.monotonic()), None
        if state := self.resume_state:
            elapsed_s = time.time() - settings.live_delay_s - state.start_utc_s
            elapsed_s = max(elapsed_s, state.time_s)  # The hosts' clocks may differ.
            mapper = TimestampMapper(time.monotonic() - elapsed_s, state.time_s)
            resume_index = state.next_frame_index
            self.info = replace(
                self.info, width=state.width, height=state.height, frame_rate=state.frame_rate
            )
        geometry = (
            FrameGeometry(av.VideoFrame(self.info.width, self.info.height)) if self.info.width else None
        )

        with closing(Receiver(self._address, settings, self._http)) as receiver:
            clock = LiveClock(mapper, receiver.video_packets, settings.live_outage_after_s, resume_index)
            reader = FrameReader(self._address, settings, clock, self._dropper, geometry, self._buffer)
            for item in self._read_items(receiver, reader, clock, is_stopped):
                self.start_utc_s = time.time() - time.monotonic() + mapper.origin_s - settings.live_delay_s
                self.received_s = clock.received_s
                if not self.info.width and reader.geometry and clock.codec:
                    width, height = reader.geometry.width, reader.geometry.height
                    self.info = replace(
                        self.info, width=width, height=height, frame_rate=clock.codec.frame_rate
                    )
                if not isinstance(item, Gap | End):
                    self.telemetry.update_timeline(receiver.data_packets, mapper, self.start_utc_s)
                yield item

    def _read_items(
        self, receiver: Receiver, reader: FrameReader, clock: LiveClock, is_stopped: Callable[[], bool]
    ) -> Iterator[SourceItem]:
        while not is_stopped():
            # Read before polling, so that packets that were queued before an error are decoded first.
            error, outcome = receiver.error, receiver.outcome
            packet, overflow_count = receiver.video_packets.get(_POLL_TIMEOUT_S)
            if packet:
                if (codec := packet.codec) is not clock.codec:
                    yield from reader.decode_deferred()
                    yield from reader.flush()
                    if reader.geometry is None and codec.width:
                        check_size(
                            self._address, codec.width, codec.height, self._settings.max_frame_megapixels
                        )
                    clock.start_connection(codec)
                yield from reader.read_packet(packet, overflow_count)
                yield from clock.check_decoding(
                    packet.received_s,
                    reader.last_skip_s,
                    awaits_intra_frame=reader.decoder.awaits_intra_frame,
                )
            elif self._dropper.has_deferred:  # No intra frame may follow that supersedes them.
                yield from reader.decode_deferred()
            elif error or outcome:
                yield from reader.flush()
                if isinstance(outcome, Exception):
                    raise outcome
                if outcome:
                    yield outcome
                    return
                if error and error.resolution and reader.geometry is None:
                    raise MastheadError(f"{self._address}: {error}. {error.resolution}.")
                yield from clock.report_gap(time.monotonic(), (GAP_CAUSE_OUTAGE, str(error)))
            else:
                yield from clock.check_idle(time.monotonic(), reader.last_skip_s)
        yield from clock.report_final_gap(time.monotonic())
        yield End(partial=True, detail="the live stream was stopped")
