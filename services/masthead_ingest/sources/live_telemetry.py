"""Adds a live stream's embedded KLV and pushed samples to its telemetry timeline."""

from collections import deque
from collections.abc import Callable, Iterable

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.live_reconciler import LiveReconciler
from masthead_ingest.telemetry.reading import Reading
from masthead_ingest.telemetry.timeline import TelemetryTimeline
from masthead_ingest.video.demuxer import DemuxedPacket
from masthead_ingest.video.timestamp_mapper import TimestampMapper
from masthead_shared.v1.streams_pb2 import TelemetrySample

_MAX_SKEW_S = 10.0
"""A timestamp that differs from the receive time by more than this is not on the video's clock."""


class LiveTelemetry:
    def __init__(self, stream_name: str, settings: IngestSettings) -> None:
        self.timeline = TelemetryTimeline(settings)
        self.pop_pushed_samples: Callable[[], Iterable[TelemetrySample]] = tuple
        """Returns the samples that were pushed since the previous call."""
        self._reconciler = LiveReconciler(stream_name, settings)

    def update_timeline(
        self, packets: deque[DemuxedPacket], mapper: TimestampMapper, start_utc_s: float
    ) -> None:
        """Call before each frame is emitted, when `mapper` is synchronized. It drains `packets`."""
        while packets:
            packet = packets.popleft()
            for reading in self._reconciler.read_klv(_get_stream_time_s(packet, mapper), bytes(packet.data)):
                self.timeline.add(reading)
        for sample in self.pop_pushed_samples():
            time_s = sample.time.ToMicroseconds() / 1e6 - start_utc_s
            self.timeline.add(
                self._reconciler.reconcile_reading(Reading.from_message(time_s, sample.telemetry))
            )
        self.timeline.evict_before(mapper.time_s)


def _get_stream_time_s(packet: DemuxedPacket, mapper: TimestampMapper) -> float:
    received_s = packet.received_s - mapper.origin_s
    if packet.timestamp_s is None or mapper.offset_s is None:
        return received_s
    time_s = packet.timestamp_s + mapper.offset_s
    return time_s if abs(time_s - received_s) < _MAX_SKEW_S else received_s
