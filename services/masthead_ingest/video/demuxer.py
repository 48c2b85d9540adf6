"""Selects the video stream of an FFmpeg container and timestamps its packets."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from masthead_ingest.video.decoded_frame import FrameGeometry

DEFAULT_FRAME_RATE = 25.0


@dataclass(frozen=True, eq=False)
class CodecParameters:
    """What a decoder needs for one video stream. It remains valid after the container is closed."""

    name: str
    extradata: bytes | None
    width: int
    """0 if the stream has not declared it yet."""
    height: int
    frame_rate: float
    sample_aspect_ratio: float | None = None
    """The container's, which overrides the bitstream's."""
    context: av.VideoCodecContext | None = None
    """A file's own context, which also has the container's rotation, pixel format and color range."""


@dataclass(eq=False)
class DemuxedPacket:
    data: av.Packet[Any]
    codec: CodecParameters
    timestamp_s: float | None = None
    """Presentation time on the source's clock."""
    precedes_loss: bool = False
    """True if the demuxer detected missing data in or after this packet."""
    received_s: float = 0
    """Monotonic time at which a live stream's packet was received."""
    frame_metadata: tuple[int, float, FrameGeometry] | None = None
    """The index, stream time and geometry of its frame, set when that frame is emitted."""


class Demuxer:
    """The part of demuxing that files and network connections share. Each adds its own error policy."""

    def __init__(self, container: InputContainer, no_video_error: Exception, max_frame_rate: float) -> None:
        """A declared rate above `max_frame_rate` is the container's clock rate, and is ignored."""
        self._container, self._format_name = container, container.format.name.partition(",")[0]
        streams = [
            stream
            for stream in container.streams.video
            if stream.codec_context is not None and not stream.disposition & Disposition.attached_pic
        ]
        if not streams:
            self.close()
            raise no_video_error
        # Smaller streams are previews.
        self.video = max(streams, key=lambda stream: stream.cctx.width * stream.cctx.height)
        # FFmpeg synthesizes timestamps for multipart JPEG, regardless of the real frame rate.
        self.has_timestamps = (
            self._format_name != "mpjpeg" and not Flags(container.format.flags) & Flags.no_timestamps
        )
        self._max_frame_rate, context = max_frame_rate, self.video.cctx
        self.codec = CodecParameters(
            context.name,
            context.extradata,
            context.width,
            context.height,
            self.get_frame_rate(),
            float(ratio) if (ratio := self.video.sample_aspect_ratio) else None,
        )

    def get_frame_rate(self) -> float:
        rates = self.video.average_rate, self.video.guessed_rate, self.video.cctx.framerate
        plausible_rates = (float(rate) for rate in rates if rate and 0 < rate <= self._max_frame_rate)
        return next(plausible_rates, DEFAULT_FRAME_RATE)

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()

    def to_seconds(self, ticks: int | None, time_base: av.AVRational | None) -> float | None:
        if ticks is None or not time_base or not self.has_timestamps:
            return None
        return ticks * time_base.numerator / time_base.denominator

    def _wrap_packet(self, packet: av.Packet[Any]) -> DemuxedPacket:
        timestamp_s = self.to_seconds(packet.pts, packet.time_base)
        return DemuxedPacket(packet, self.codec, timestamp_s, precedes_loss=packet.is_corrupt)
