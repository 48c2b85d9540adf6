"""Decodes packets, and pairs each frame with the packet that contained it."""

from typing import Any, NamedTuple, cast

import av

from masthead_ingest.frame import check_size
from masthead_ingest.settings import IngestSettings
from masthead_ingest.video.decoded_frame import FrameGeometry
from masthead_ingest.video.demuxer import CodecParameters, DemuxedPacket
from masthead_ingest.video.nal_units import HeaderParser
from masthead_ingest.video.reference_monitor import ReferenceMonitor, ReferenceState

_MAX_PENDING_PACKETS = 64


class DecoderOutput(NamedTuple):
    frame: av.VideoFrame
    packet: DemuxedPacket | None
    """The packet with the same pts. With frame reordering, it precedes the latest packet."""
    sample_aspect_ratio: float = 1

    def compute_geometry(self, name: object, max_megapixels: float) -> FrameGeometry:
        """Raise MastheadError, with `name`, if the frame's size is out of range."""
        check_size(name, self.frame.width, self.frame.height, max_megapixels)
        geometry = FrameGeometry(self.frame, self.sample_aspect_ratio)
        check_size(name, geometry.width, geometry.height, max_megapixels)
        return geometry


class Decoder:
    """Outputs None for each unusable packet or frame, including a frame that depends on lost data."""

    def __init__(self, settings: IngestSettings) -> None:
        self.awaits_intra_frame = False
        """True while packets are skipped because their reference frames are missing."""
        self.has_failed_at_end = False
        """After `flush`, whether the last packet or a frame that was still buffered was itself corrupt."""
        self._settings = settings
        self._context: av.VideoCodecContext | None = None
        self._pending: dict[int | None, tuple[DemuxedPacket, ReferenceState]] = {}
        self._parser, self._references = HeaderParser("", None), ReferenceMonitor(0)

    def decode(self, packet: DemuxedPacket) -> list[DecoderOutput | None]:
        """Call `flush` before a packet with other codec parameters."""
        if self._context is None:
            codec = packet.codec
            self._context = self._create_context(codec)
            self._parser = HeaderParser(codec.name, codec.extradata)
            self._references = ReferenceMonitor(round(self._settings.max_recovery_s * codec.frame_rate))
            self.awaits_intra_frame = codec.context is None  # A live stream is joined at any packet.
        if self.awaits_intra_frame and not packet.data.is_keyframe:
            return []
        self.awaits_intra_frame = self.has_failed_at_end = False
        if packet.precedes_loss and not packet.data.is_keyframe:
            self._references.record_loss()
        headers = self._parser.parse_packet(packet.data)
        if headers.has_zeroed_slice:
            return self._reject_packet()
        self._pending[packet.data.pts] = packet, self._references.record_packet(packet, headers)
        if len(self._pending) > _MAX_PENDING_PACKETS:
            del self._pending[next(iter(self._pending))]
        try:
            outputs = self._run_codec(packet.data)
        except av.FFmpegError:
            return [] if headers.is_metadata_only else self._reject_packet()  # FFmpeg requires a slice.
        if packet.precedes_loss and packet.data.is_keyframe:
            self._references.record_loss()
        return outputs

    def flush(self) -> list[DecoderOutput | None]:
        """Return the buffered frames and end the stream."""
        try:
            outputs = self._run_codec(None)
        except av.FFmpegError:
            outputs, self.has_failed_at_end = [None], True
        self._context, self._pending, self.awaits_intra_frame = None, {}, False
        return outputs

    def reset(self) -> list[DemuxedPacket]:
        """Discard the buffered frames and return their packets. Decoding resumes at an intra frame."""
        if self._context:
            self._context.flush_buffers()
        self._parser.reset()
        pending, self._pending, self.awaits_intra_frame = self._pending, {}, True
        return [packet for packet, _ in pending.values()]

    def _reject_packet(self) -> list[DecoderOutput | None]:
        self._references.record_loss()
        self.has_failed_at_end = True
        return [None]

    def _create_context(self, codec: CodecParameters) -> av.VideoCodecContext:
        if (context := codec.context) is None:
            context = cast(av.VideoCodecContext, av.CodecContext.create(codec.name, "r"))
            context.extradata = codec.extradata
        context.thread_count, context.thread_type = self._settings.decoder_threads, "AUTO"
        # Bounds a mid-stream size change. The factor allows for padding, which FFmpeg counts.
        context.options = {"max_pixels": str(int(2 * self._settings.max_frame_megapixels * 1e6))}
        if codec.name == "hevc":  # Otherwise frames with a missing reference are omitted without an error.
            context.options["flags"] = "+output_corrupt"
        return context

    def _run_codec(self, data: av.Packet[Any] | None) -> list[DecoderOutput | None]:
        outputs: list[DecoderOutput | None] = []
        if not (context := self._context):
            return outputs
        for frame in context.decode(data):
            packet, state = self._pending.pop(frame.pts, (None, None))
            is_usable = self._references.check_frame(frame, packet, state)
            ratio = (packet and packet.codec.sample_aspect_ratio) or context.sample_aspect_ratio or 1
            outputs.append(DecoderOutput(frame, packet, float(ratio)) if is_usable else None)
            self.has_failed_at_end |= bool(frame.decode_error_flags)
        return outputs
