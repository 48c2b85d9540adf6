"""Receives a live source's packets on a dedicated thread, so that decoding never stalls the socket."""

import random
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from threading import Event, Thread

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.network.connection import NetworkDemuxer
from masthead_ingest.sources.network.errors import CLOSED, StreamConnectionError
from masthead_ingest.sources.network.http import HttpClient
from masthead_ingest.sources.network.stream_url import StreamUrl
from masthead_ingest.video.demuxer import DemuxedPacket
from masthead_ingest.video.packet_queue import PacketQueue
from masthead_shared.pacing import Pacer
from masthead_shared.v1.header_pb2 import End

_INITIAL_RETRY_DELAY_S = 0.1
_BACKOFF_RESET_AFTER_S = 5.0
"""A connection that lasts this long resets the backoff."""
_HTTP_INITIAL_BURST_S, _HTTP_MAX_SPEED = 1.25, 1.25
"""Unpaced, a file over HTTP would overflow the queue. A speed above 1 still drains a camera's backlog."""
_MAX_TIMESTAMP_STEP_S = 1
_MAX_DATA_PACKETS = 1000


def generate_retry_delays_s(max_delay_s: float) -> Iterator[float]:
    """Exponential backoff, with jitter so that the streams of one server do not reconnect simultaneously."""
    delay_s = min(_INITIAL_RETRY_DELAY_S, max_delay_s)
    while True:
        yield delay_s * random.uniform(0.75, 1)
        delay_s = min(2 * delay_s, max_delay_s)


class Receiver:
    """Reconnects until it is closed or the source ends."""

    def __init__(self, address: StreamUrl, settings: IngestSettings, http: HttpClient | None) -> None:
        self.video_packets = PacketQueue(settings.live_max_backlog_s)
        self.data_packets: deque[DemuxedPacket] = deque(maxlen=_MAX_DATA_PACKETS)
        self.error: StreamConnectionError | None = None
        """Set while there is no connection."""
        self.outcome: End | Exception | None = None
        """Set once no more packets will be queued."""
        self._address, self._settings, self._http = address, settings, http
        self._first_packet: tuple[float | None, bytes] | None = None
        """Timestamp and payload of the current connection's first video packet."""
        self._completed_first_packet: tuple[float | None, bytes] | None = None
        """The same for the last HTTP response that was read completely."""
        self._closed = Event()
        self._thread = Thread(target=self._run_connection_loop, name="masthead-receiver", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """FFmpeg cannot be interrupted, so on an idle connection the thread exits only at its timeout."""
        self._closed.set()
        self._thread.join(0.5)

    def _run_connection_loop(self) -> None:
        delays_s = generate_retry_delays_s(self._settings.live_max_retry_s)
        while not self._closed.is_set() and self.outcome is None:
            started_s, self._first_packet = time.monotonic(), None
            try:
                with closing(NetworkDemuxer(self._address, self._settings, self._http)) as demuxer:
                    self._read_connection(demuxer)
            except StreamConnectionError as error:
                self.error = error
            except Exception as error:
                self.outcome = error
            duration_s = time.monotonic() - started_s
            if self._first_packet and duration_s > _BACKOFF_RESET_AFTER_S:
                delays_s = generate_retry_delays_s(self._settings.live_max_retry_s)
            # A UDP socket that timed out without a packet is reopened immediately.
            if self._first_packet or self._address.scheme != "udp" or duration_s < 1:
                self._closed.wait(next(delays_s))

    def _read_connection(self, demuxer: NetworkDemuxer) -> None:
        body = demuxer.body
        try:
            self._enqueue_packets(demuxer)
        except StreamConnectionError as error:
            if body and body.is_file:
                self.outcome = End(partial=True, detail=f"the file breaks off, as {error}")
            raise
        if body and body.is_complete:
            if body.length_bytes is not None:
                self.outcome = End()
            # Only the next connection distinguishes a finite stream from a restart.
            self._completed_first_packet = self._first_packet
        elif self.outcome is None:
            raise StreamConnectionError(CLOSED)

    def _enqueue_packets(self, demuxer: NetworkDemuxer) -> None:
        pacer, media_time_s, previous_s = Pacer(_HTTP_INITIAL_BURST_S, _HTTP_MAX_SPEED), 0.0, None
        for packet in demuxer.read_packets():
            is_video, timestamp_s = packet.data.stream is demuxer.video, packet.timestamp_s
            if is_video and self._first_packet is None:
                self._first_packet = timestamp_s, bytes(packet.data)
                if self._first_packet == self._completed_first_packet:
                    self.outcome = End()
                    return
                self.error = None
            if is_video and demuxer.body and timestamp_s is not None:
                if previous_s is not None and abs(timestamp_s - previous_s) <= _MAX_TIMESTAMP_STEP_S:
                    media_time_s += timestamp_s - previous_s
                previous_s = timestamp_s
            if not pacer.wait_until_due(media_time_s, self._closed):
                return
            packet.received_s = time.monotonic()
            if is_video:
                self.video_packets.put(packet, packet.received_s)
            else:
                self.data_packets.append(packet)
