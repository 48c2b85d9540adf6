"""The tracker's access to one frame: downscaled windows, which may extend beyond the frame's bounds."""

from dataclasses import dataclass

import cv2
import numpy as np

from masthead_shared.arrays import Pixels
from masthead_shared.frames.buffer import FrameBuffer, crop_image, downsample_image
from masthead_shared.v1.state_pb2 import Patch

# BT.601 luma, to match the frames between keyframes, then Cb and Cr with double gain: waves and glint change
# luma far more than chroma, so chroma is weighted higher than in video.
_RGB_TO_WEIGHTED_YCBCR = np.array(
    [[0.257, 0.504, 0.098, 16], [-0.296, -0.582, 0.878, 128], [0.878, -0.736, -0.142, 128]], np.float32
)


@dataclass(frozen=True)
class TrackerFrame:
    """In the `crop_*` methods, `top_left` is in source pixels, `width` and `height` are in output pixels,
    and `step_px` is the number of source pixels per output pixel."""

    luma: Pixels
    reduction: int
    """Source pixels per pixel of `luma`."""
    keyframe: FrameBuffer | None
    """The full-resolution color frame. None between keyframes."""

    @classmethod
    def from_buffer(cls, buffer: FrameBuffer, reduction: int) -> TrackerFrame:
        if buffer.has_color:
            return cls(downsample_image(buffer.luma, reduction), reduction, buffer)
        return cls(buffer.luma, reduction, None)

    def snap_to_grid(self, point: complex) -> complex:
        """Round `point` to a pixel corner of `luma`, where a window can start."""
        reduction = self.reduction
        return complex(round(point.real / reduction), round(point.imag / reduction)) * reduction

    def crop_luma(self, top_left: complex, width: int, height: int, step_px: int) -> Pixels:
        """`step_px` must be a multiple of `reduction`."""
        x, y = int(top_left.real) // self.reduction, int(top_left.imag) // self.reduction
        return _crop_and_downscale(self.luma, x, y, width, height, step_px // self.reduction)

    def crop_rgb(self, top_left: complex, width: int, height: int, step_px: int) -> Pixels:
        assert self.keyframe
        x, y = int(top_left.real), int(top_left.imag)
        return _crop_and_downscale(self.keyframe.rgb, x, y, width, height, step_px)

    def crop_ycbcr(self, top_left: complex, width: int, height: int, step_px: int) -> Pixels:
        return cv2.transform(self.crop_rgb(top_left, width, height, step_px), _RGB_TO_WEIGHTED_YCBCR)


def _crop_and_downscale(pixels: Pixels, x: int, y: int, width: int, height: int, factor: int) -> Pixels:
    """A large target's window can extend far beyond the frame, so most padding is added after downscaling."""
    frame_height, frame_width = pixels.shape[:2]
    if x >= 0 and y >= 0 and x + width * factor <= frame_width and y + height * factor <= frame_height:
        return downsample_image(pixels[y : y + height * factor, x : x + width * factor], factor)
    left, inner_width = _compute_block_range(x, width, factor, frame_width)
    top, inner_height = _compute_block_range(y, height, factor, frame_height)
    inner = crop_image(
        pixels, x + left * factor, y + top * factor, inner_width * factor, inner_height * factor
    )
    return crop_image(downsample_image(inner, factor), -left, -top, width, height)


def _compute_block_range(start: int, block_count: int, factor: int, frame_length: int) -> tuple[int, int]:
    """Return the first index and the count of the blocks that overlap the frame, plus one on each side."""
    first = min(max(-start // factor - 1, 0), block_count - 1)
    stop = min(max((frame_length - start) // factor + 2, first + 1), block_count)
    return first, stop - first


def to_patch(pixels: Pixels) -> Patch:
    return Patch(shape=pixels.shape, pixels=pixels.tobytes())


def from_patch(patch: Patch) -> Pixels:
    return np.frombuffer(patch.pixels, np.uint8).reshape(tuple(patch.shape))
