"""Writes an H.264 MP4 that browsers and QuickTime play, even if the process is killed."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from masthead.outputs.canvas import round_to_even
from masthead.outputs.settings import OutputSettings
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.v1.header_pb2 import Header

TICKS_PER_SECOND = 90_000
INTRA_FRAME_INTERVAL_S = 2
BT601_TAG = 6
"""FFmpeg's AVCOL_SPC_SMPTE170M."""


class Mp4Writer:
    def __init__(self, path: Path, header: Header, settings: OutputSettings) -> None:
        scale = min(settings.video_max_side_px / max(header.width, header.height), 1)
        self.width, self.height = (
            max(round_to_even(side * scale), 2) for side in (header.width, header.height)
        )
        frame_rate = header.frame_rate
        self._frame_ticks = round(TICKS_PER_SECOND / frame_rate)
        self._last_ticks = -1

        # The file is fragmented until closed, so that each completed fragment is playable.
        # An absolute path prevents FFmpeg from parsing a directory name as a protocol.
        options = {"movflags": "hybrid_fragmented+frag_keyframe", "flush_packets": "1"}
        self._container = av.open(str(path.absolute()), "w", format="mp4", container_options=options)
        self._stream = self._container.add_stream(
            "libx264", rate=Fraction(frame_rate).limit_denominator(1001)
        )
        self._stream.time_base = Fraction(1, TICKS_PER_SECOND)
        codec = self._stream.cctx
        codec.width, codec.height, codec.pix_fmt = self.width, self.height, "yuv420p"
        codec.time_base = self._stream.time_base
        codec.color_range = ColorRange.MPEG
        codec.colorspace = BT601_TAG
        codec.gop_size = max(round(frame_rate * INTRA_FRAME_INTERVAL_S), 1)
        codec.max_b_frames = 0
        codec.thread_type, codec.thread_count = "FRAME", 2
        codec.options = {"preset": settings.video_preset, "crf": str(settings.video_crf)}

    def resize_frame(self, buffer: FrameBuffer) -> FrameBuffer:
        if (buffer.width, buffer.height) == (self.width, self.height):
            return buffer
        resized = FrameBuffer(np.empty((self.height * 3 // 2, self.width), np.uint8), has_color=True)
        # INTER_AREA is slow for non-integer factors, and bilinear loses little up to a factor of 2.
        interpolation = cv2.INTER_AREA if buffer.width > 2 * self.width else cv2.INTER_LINEAR
        for source, plane in zip([buffer.luma, *buffer.chroma], [resized.luma, *resized.chroma], strict=True):
            cv2.resize(source, plane.shape[::-1], dst=plane, interpolation=interpolation)
        return resized

    def write_frame(self, buffer: FrameBuffer, time_s: float) -> None:
        frame = av.VideoFrame.from_numpy_buffer(buffer.planes, format="yuv420p")
        self._last_ticks = max(round(time_s * TICKS_PER_SECOND), self._last_ticks + 1)
        frame.pts, frame.time_base = self._last_ticks, Fraction(1, TICKS_PER_SECOND)
        self._encode_frame(frame)

    def close(self) -> None:
        with self._container:
            self._encode_frame(None)

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._frame_ticks
            self._container.mux(packet)
