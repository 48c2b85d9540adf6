"""A video file as a source."""

import math
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

from masthead_ingest.frame import SkippedFrame, SourceInfo, SourceItem, check_size
from masthead_ingest.load_shedding import FrameDemand, PacketDropper
from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.attach import attach_telemetry
from masthead_ingest.telemetry.discovery import read_embedded_logs
from masthead_ingest.telemetry.reading import parse_iso_timestamp_s
from masthead_ingest.video.decoded_frame import FrameGeometry
from masthead_ingest.video.decoder import Decoder
from masthead_ingest.video.demuxer import DEFAULT_FRAME_RATE
from masthead_ingest.video.dji_color_mode import read_color_mode
from masthead_ingest.video.file_clock import FileClock
from masthead_ingest.video.file_demuxer import FileDemuxer
from masthead_ingest.video.frame_reader import FrameReader
from masthead_shared.errors import MastheadError
from masthead_shared.v1.header_pb2 import End

_SIMULATED_COMMENT = "Simulated by masthead"


class VideoFile:
    def __init__(self, path: Path, settings: IngestSettings, telemetry: Path | None = None) -> None:
        self._path, self._settings = path, settings
        with closing(FileDemuxer(path)) as demuxer:
            self._geometry = self._read_geometry(demuxer)
            frame_rate, warnings = self._get_frame_rate(demuxer)
            if settings.color_mode == "auto":
                color_mode, color_warnings = read_color_mode(
                    path, telemetry, has_embedded_telemetry=bool(demuxer.telemetry_streams)
                )
                self._settings = settings.model_copy(update={"color_mode": color_mode})
                warnings += color_warnings
            self.info = SourceInfo(
                name=path.stem,
                width=self._geometry.width,
                height=self._geometry.height,
                frame_rate=frame_rate,
                expected_frame_count=demuxer.video.frames or round(demuxer.duration_s * frame_rate) or None,
                simulated=demuxer.tags.get("comment", "").startswith(_SIMULATED_COMMENT),
                warnings=warnings,
                creation_utc_s=parse_iso_timestamp_s(demuxer.tags.get("creation_time")),
            )
        self.info = attach_telemetry(
            self.info,
            path,
            lambda: read_embedded_logs(path) if demuxer.telemetry_streams else [],
            self.read,
            settings,
            telemetry,
        )

    def read(
        self, skip_before_s: float = 0, demand: FrameDemand | None = None, offset_s: float = 0
    ) -> Generator[SourceItem]:
        """Frames that `demand` does not request may be shed. `offset_s` converts file time to its time."""
        skipped_packet_count, skipped_timestamps_s = self._find_skippable_packets(skip_before_s)
        with closing(FileDemuxer(self._path)) as demuxer:
            clock = FileClock(self.info.frame_rate, demuxer.start_s, demuxer.get_frame_timestamp_s)
            for index, time_s, gap in map(clock.advance, skipped_timestamps_s):
                if gap:
                    yield gap
                yield SkippedFrame(index, time_s)

            demand = demand if demand and demuxer.has_presentation_times else FrameDemand()
            reader = FrameReader(
                self._path, self._settings, clock, PacketDropper(demand, offset_s), self._geometry
            )
            has_read_error = False
            for packet in islice(demuxer.read_packets(), skipped_packet_count, None):
                has_read_error = packet is None
                if packet is None:
                    clock.record_loss()
                else:
                    yield from reader.read_packet(packet)
            yield from reader.flush()
            is_truncated = (
                has_read_error
                or reader.decoder.has_failed_at_end
                or demuxer.is_truncated(1 / self.info.frame_rate)
            )

        if gap := clock.get_trailing_gap():
            yield gap
        if is_truncated:
            yield End(partial=True, detail=f"the file breaks off after {clock.time_s:.1f} s")
        else:
            yield End()

    def _read_geometry(self, demuxer: FileDemuxer) -> FrameGeometry:
        decoder, max_megapixels = Decoder(self._settings), self._settings.max_frame_megapixels
        if demuxer.codec.width:  # A transport stream may not have declared it yet.
            check_size(self._path, demuxer.codec.width, demuxer.codec.height, max_megapixels)
        outputs = (output for packet in demuxer.read_packets() if packet for output in decoder.decode(packet))
        if not (first := next(filter(None, outputs), None) or next(filter(None, decoder.flush()), None)):
            raise MastheadError(f"{self._path}: no frame of it can be decoded. Copy the recording again.")
        return first.compute_geometry(self._path, max_megapixels)

    def _get_frame_rate(self, demuxer: FileDemuxer) -> tuple[float, tuple[str, ...]]:
        """Return the rate, and a warning if it is assumed. Call after the first frame is decoded."""
        if demuxer.has_timestamps:
            return demuxer.get_frame_rate(), ()
        if frame_rate := self._settings.fps or demuxer.video.cctx.framerate:
            return float(frame_rate), ()
        warning = (
            f"{self._path}: the frame rate is unknown, so {DEFAULT_FRAME_RATE:g} fps is assumed. Set --fps."
        )
        return DEFAULT_FRAME_RATE, (warning,)

    def _find_skippable_packets(self, time_s: float) -> tuple[int, list[float]]:
        """Return the number of packets before the last intra frame up to `time_s`, and their timestamps."""
        if time_s <= 0:
            return 0, []
        timestamps_s: list[float] = []
        packet_count, intra_frame_s = 0, -math.inf
        with closing(FileDemuxer(self._path)) as demuxer:
            start_s = demuxer.start_s or 0
            for index, packet in enumerate(demuxer.read_packets()):
                if packet is None or packet.timestamp_s is None or packet.timestamp_s - start_s > time_s + 1:
                    break
                if not packet.data.is_discard:
                    timestamps_s.append(packet.timestamp_s)
                if packet.data.is_keyframe and 0 < packet.timestamp_s - start_s <= time_s:
                    packet_count, intra_frame_s = index, packet.timestamp_s
        return packet_count, sorted(
            timestamp_s for timestamp_s in timestamps_s if timestamp_s < intra_frame_s
        )
