"""Demuxes a video file and detects truncation."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard, Stream

from masthead_ingest.video.demuxer import DemuxedPacket, Demuxer
from masthead_shared.errors import MastheadError

# Self-contained formats only. Playlists and scripts would make FFmpeg open other files or URLs.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,dv,nut,ogg,ivf,yuv4mpegpipe,h264,hevc,m4v,mpegvideo,mjpeg"
)
_TELEMETRY_CODECS = ("klv", "mov_text", "subrip", "srt", "text", "djmd")
_DJMD_HANDLERS = ("DJI meta", "CAM meta")
_MPEGTS_SYNC_BYTE = b"G"
_MPEGTS_LAYOUTS = ((188, 188), (192, 188), (204, 204))
"""Packet size and bytes from the sync byte onward: plain, with a timecode, and with error correction."""
_MATROSKA_SEGMENT = re.compile(rb"\x18\x53\x80\x67\x01([^\xff].{6})", re.DOTALL)
"""The root element, with its size in 8 bytes if the muxer wrote one."""
_MAX_CONSECUTIVE_ERRORS = 100
_CONTINUITY_FLAG_LEAD_COUNT = 2
_MAX_FRAME_RATE = 480
_DURATION_TOLERANCE_S = 0.15


class FileDemuxer(Demuxer):
    def __init__(self, path: Path) -> None:
        self._path, self._size_bytes = path, path.stat().st_size
        if self._size_bytes == 0:
            raise MastheadError(f"{path}: is empty. Copy the recording again.")
        container = _open_container(path)
        no_video_error = MastheadError(f"{path}: holds no video that can be decoded. Use H.264 or HEVC.")
        super().__init__(container, no_video_error, _MAX_FRAME_RATE)
        self.codec = replace(self.codec, context=self.video.cctx)
        streams = (*container.streams.data, *container.streams.subtitles)
        self.telemetry_streams = [
            stream for stream in streams if _get_codec_name(stream) in _TELEMETRY_CODECS
        ]
        self.has_presentation_times = self.has_timestamps and self._format_name != "avi"
        self.start_s = self.to_seconds(self.video.start_time, self.video.time_base)
        self.duration_s = (container.duration or 0) / av.time_base
        self.tags = {name.lower(): text for name, text in container.metadata.items()}
        self._read_until_s = 0.0

    def get_frame_timestamp_s(self, frame: av.VideoFrame) -> float | None:
        """AVI has no presentation times, and those that FFmpeg synthesizes for it are out of order."""
        ticks = frame.dts if self._format_name == "avi" else frame.best_effort_timestamp
        return self.to_seconds(ticks, self.video.time_base)

    def read_packets(self) -> Iterator[DemuxedPacket | None]:
        """Yield the video packets, and None for each read error.

        Where transport streams were joined, the continuity counters jump although nothing was lost. FFmpeg
        then flags a packet shortly before the second stream's first intra frame.
        """
        window: deque[DemuxedPacket | None] = deque()
        for packet in self._demux_packets():
            if packet and packet.data.is_keyframe:
                for earlier in filter(None, window):
                    earlier.precedes_loss = False
            window.append(packet)
            if len(window) > _CONTINUITY_FLAG_LEAD_COUNT:
                yield window.popleft()
        yield from window

    def _demux_packets(self) -> Iterator[DemuxedPacket | None]:
        error_count, serials = 0, count()
        while error_count < _MAX_CONSECUTIVE_ERRORS:
            try:
                for packet in self._container.demux():
                    error_count = 0
                    if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                        end_s = self.to_seconds(ticks + (packet.duration or 0), packet.time_base)
                        self._read_until_s = max(self._read_until_s, end_s or 0)
                    if packet.size and packet.stream is self.video:
                        wrapped = self._wrap_packet(packet)
                        if not self.has_presentation_times:  # The decoder matches frames by pts.
                            packet.pts = next(serials)
                        yield wrapped
                return
            except av.FFmpegError:
                error_count += 1
                yield None

    def read_telemetry_packets(self) -> Iterator[tuple[str, float, bytes]]:
        """Yield the codec name, stream time and payload of KLV and subtitle packets, up to any read error."""
        start_s, video_time_s = self.start_s or 0, 0.0
        if self._format_name == "mov":  # Its index locates the packets without reading the video.
            self.video.discard = Discard.all
        with suppress(av.FFmpegError):
            for packet in self._container.demux([self.video, *self.telemetry_streams]):
                ticks = packet.pts if packet.dts is None else packet.dts
                # Asynchronous KLV has no timestamps, and takes the time of the preceding video packet.
                time_s = video_time_s if ticks is None else float(ticks * (packet.time_base or 0)) - start_s
                if packet.stream is self.video:
                    video_time_s = time_s
                elif packet.size and packet.stream is not None:
                    codec = _get_codec_name(packet.stream)
                    yield codec, time_s, bytes(packet)[2 if codec == "mov_text" else 0 :]  # length prefix

    def is_truncated(self, frame_period_s: float) -> bool:
        """Call after reading all packets. Most FFmpeg demuxers report truncation as a normal end of file."""
        if self._format_name == "mov":
            return any(entry.pos + entry.size > self._size_bytes for entry in self.video.index_entries[-2:])
        if self._format_name == "mpegts":  # It declares no length, but ends with complete packets.
            return not any(
                self._read_bytes(-tail, 1) == self._read_bytes(-tail - size, 1) == _MPEGTS_SYNC_BYTE
                for size, tail in _MPEGTS_LAYOUTS
            )
        if self._format_name == "matroska" and (root := _MATROSKA_SEGMENT.search(self._read_bytes(0, 128))):
            return root.end() + int.from_bytes(root[1]) > self._size_bytes
        declared_s = self.duration_s
        if self._format_name == "avi":  # FFmpeg scales its duration down to match the file size.
            declared_s = self.to_seconds(self.video.frames, self.video.time_base) or 0
        return (
            self.has_timestamps and self._read_until_s < declared_s - frame_period_s - _DURATION_TOLERANCE_S
        )

    def _read_bytes(self, offset: int, size_bytes: int) -> bytes:
        """A negative `offset` is relative to the end of the file."""
        with self._path.open("rb") as file:
            file.seek(offset % self._size_bytes)
            return file.read(size_bytes)


def _get_codec_name(stream: Stream) -> str:
    """FFmpeg has no codec for DJI's metadata track, so it is identified by its handler."""
    return "djmd" if stream.metadata.get("handler_name", "").strip() in _DJMD_HANDLERS else str(stream.name)


def _open_container(path: Path) -> InputContainer:
    options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
    try:
        # Without the prefix, FFmpeg parses a name such as `a:b.mp4` as a URL.
        return av.open(f"file:{path.absolute()}", container_options=options)
    except av.FFmpegError as error:
        with path.open("rb") as file:  # Raises the underlying OSError if the file is unreadable.
            is_mp4 = file.read(8)[4:] == b"ftyp"
        if is_mp4:
            raise MastheadError(
                f"{path}: is an MP4 without its index, so the recording or the copy is truncated. "
                "Copy it again, or repair it."
            ) from error
        raise MastheadError(
            f"{path}: is not a video. Use an MP4, MOV, MKV, AVI or TS file, or a directory of frames."
        ) from error
