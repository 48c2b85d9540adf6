"""Reads pixels directly from the decoder's planes, so that a frame between keyframes costs one pass."""

from dataclasses import dataclass

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from masthead_ingest.settings import ColorMode
from masthead_ingest.sources.images import convert_gray_to_uint8
from masthead_ingest.video.color import get_color_converter
from masthead_shared.arrays import Array, Pixels
from masthead_shared.frames.buffer import FrameBuffer, downsample_image

_NATIVE_BIT_DEPTHS = {"yuv420p": 8, "yuvj420p": 8, "yuv420p10le": 10}
"""Bit depths of the pixel formats that cameras record. Other formats are converted first."""
_ROTATE_CODES = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
"""By the number of counterclockwise quarter turns."""
_MAX_SAMPLE_ASPECT_RATIO = 4
"""A ratio beyond this or its reciprocal is taken for corrupt metadata."""


class FrameGeometry:
    """The size and rotation of a run's frames, defined by its first frame."""

    def __init__(self, first_frame: av.VideoFrame, sample_aspect_ratio: float = 1) -> None:
        """As in a player, the width is scaled to make the pixels square."""
        self.quarter_turns = round(first_frame.rotation / 90) % 4
        width, height = first_frame.width, first_frame.height
        if 1 < max(sample_aspect_ratio, 1 / sample_aspect_ratio) <= _MAX_SAMPLE_ASPECT_RATIO:
            width = 2 * round(width * sample_aspect_ratio / 2)
        self.unrotated_size = width, height
        width, height = width - width % 2, height - height % 2
        self.width, self.height = (height, width) if self.quarter_turns % 2 else (width, height)


@dataclass
class DecodedFrame:
    index: int
    time_s: float
    geometry: FrameGeometry
    decoded: av.VideoFrame
    reformatter: VideoReformatter
    color_mode: ColorMode

    def __post_init__(self) -> None:
        self._converter = get_color_converter(self.decoded, self.color_mode)
        self._bit_depth = self._converter.bit_depth if self._converter else 8
        self._is_interlaced = self.decoded.interlaced_frame

    def to_buffer(self) -> FrameBuffer:
        self._normalize_format()
        buffer = FrameBuffer(
            np.empty((self.geometry.height * 3 // 2, self.geometry.width), np.uint8), has_color=True
        )
        planes = self._read_plane(0), self._read_plane(1), self._read_plane(2)
        if self._converter:
            self._converter.write_buffer(*planes, buffer)
        else:
            buffer.luma[:], buffer.chroma[0], buffer.chroma[1] = planes
        return buffer

    def get_luma(self, reduction: int) -> Pixels:
        self._normalize_format()
        luma = self._read_plane(0, reduction)
        if self._converter:  # Otherwise the difference from the keyframes' luma would appear as motion.
            return self._converter.convert_luma(luma, self._read_plane(1), self._read_plane(2))
        return np.require(luma, requirements=["C_CONTIGUOUS", "OWNDATA"])

    def _normalize_format(self) -> None:
        frame = self.decoded
        if frame.format.name in ("gray16le", "gray16be"):
            frame = av.VideoFrame.from_ndarray(convert_gray_to_uint8(frame.to_ndarray()), format="gray")
        if (
            frame.format.name not in _NATIVE_BIT_DEPTHS
            or (frame.width, frame.height) != self.geometry.unrotated_size
        ):
            frame = self.reformatter.reformat(
                frame,
                *self.geometry.unrotated_size,
                format="yuv420p" if self._bit_depth == 8 else "yuv420p10le",
                dst_colorspace=Colorspace.ITU601 if frame.format.is_rgb else None,
                src_color_range=frame.color_range,
                dst_color_range=ColorRange.MPEG,
                interpolation="BICUBIC",
                threads=1,
            )
        self.decoded = frame

    def _read_plane(self, plane_index: int, reduction: int = 1) -> Array:
        """Return the plane upright, progressive and in limited range; as a view if it needs no conversion."""
        frame = self.decoded
        bit_depth = _NATIVE_BIT_DEPTHS[frame.format.name]
        plane = frame.planes[plane_index]
        samples: Array = np.frombuffer(plane, np.uint8 if bit_depth == 8 else np.uint16)
        rows = samples.reshape(plane.height, -1)
        step = 1 if plane_index else 2
        pixels = rows[: frame.height // 2 * step, : frame.width // 2 * step]
        pixels = downsample_image(_deinterlace_plane(pixels) if self._is_interlaced else pixels, reduction)

        gain, offset = 2.0 ** (self._bit_depth - bit_depth), 0.0
        if frame.color_range == ColorRange.JPEG or frame.format.name == "yuvj420p":
            gain *= (224 if plane_index else 219) / 255
            offset = (128 - 128 * 224 / 255 if plane_index else 16) * 2 ** (self._bit_depth - 8)
        if gain != 1 and self._bit_depth == 8:
            pixels = cv2.convertScaleAbs(pixels, alpha=gain, beta=offset)
        elif gain != 1:
            pixels = cv2.addWeighted(pixels, gain, pixels, 0, offset, dtype=cv2.CV_16U)
        if self.geometry.quarter_turns:
            pixels = cv2.rotate(pixels, _ROTATE_CODES[self.geometry.quarter_turns])
        return pixels


def _deinterlace_plane(plane: Array) -> Array:
    """Keep the top field. A vertical median removes the other field's combing, and needs no later frame."""
    result, above, below = plane.copy(), plane[:-2:2], plane[2::2]
    np.clip(plane[1:-1:2], np.minimum(above, below), np.maximum(above, below), out=result[1:-1:2])
    if len(plane) % 2 == 0:
        result[-1] = plane[-2]
    return result
