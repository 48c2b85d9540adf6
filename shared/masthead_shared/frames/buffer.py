"""The pixel format in which every runner stores frames, and basic image operations."""

import cv2
import numpy as np

from masthead_shared.arrays import Pixels

_RGB_TO_CHROMA = np.array([[-0.148, -0.291, 0.439, 128], [0.439, -0.368, -0.071, 128]], np.float32)
_BT601_TO_RGB = np.array(
    [[1.164, 0, 1.596, -222.91], [1.164, -0.392, -0.813, 135.62], [1.164, 2.017, 0, -276.8]], np.float32
)


class FrameBuffer:
    """A keyframe as limited-range BT.601 I420, or an intermediate frame as downsampled luma only.

    Stages share one instance, so its arrays must not be modified.
    """

    def __init__(self, planes: Pixels, *, has_color: bool) -> None:
        """`planes` holds the luma rows and, if `has_color`, half as many further rows of U and V."""
        self.planes = planes
        self.has_color = has_color
        self.width: int = planes.shape[1]
        self.height: int = planes.shape[0] * 2 // 3 if has_color else planes.shape[0]
        self._rgb: Pixels | None = None

    @classmethod
    def from_rgb(cls, rgb: Pixels) -> FrameBuffer:
        """Drops an odd last row or column, because I420 has one chroma sample per 2x2 block."""
        height, width = rgb.shape[:2]
        even_rgb = rgb[: height - height % 2, : width - width % 2]
        frame = cls(cv2.cvtColor(even_rgb, cv2.COLOR_RGB2YUV_I420), has_color=True)
        # OpenCV samples each block's chroma at its first pixel, which shifts and aliases small objects.
        # A box filter would blur chroma that JPEG subsampling has already blurred, so use a cubic one.
        halved = cv2.resize(even_rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_CUBIC)
        frame.chroma[:] = cv2.split(cv2.transform(halved, _RGB_TO_CHROMA))
        return frame

    @property
    def luma(self) -> Pixels:
        return self.planes[: self.height]

    @property
    def chroma(self) -> Pixels:
        """U and V, as (2, height / 2, width / 2)."""
        return self.planes[self.height :].reshape(2, self.height // 2, self.width // 2)

    @property
    def rgb(self) -> Pixels:
        if self._rgb is None:
            self._rgb = cv2.cvtColor(self.planes, cv2.COLOR_YUV2RGB_I420)
        return self._rgb


def extract_rgb_window(frame: FrameBuffer, box: tuple[int, int, int, int], reduction: int) -> Pixels:
    """Converts the part of `box` inside `frame` to RGB, interpolating chroma as the networks expect.

    The corner of `box` must be even and not negative, and `reduction` a power of two.
    """
    x, y, width, height = box
    luma = downsample_image(frame.luma[y : y + height, x : x + width], reduction)
    u, v = frame.chroma[:, y // 2 : (y + height) // 2, x // 2 : (x + width) // 2]
    if reduction == 1:
        chroma = [cv2.resize(plane, luma.shape[::-1]) for plane in (u, v)]
    else:
        chroma = [downsample_image(plane, reduction // 2) for plane in (u, v)]
    return cv2.transform(cv2.merge([luma, *chroma]), _BT601_TO_RGB)


def downsample_image(pixels: Pixels, factor: int) -> Pixels:
    """Averages `factor` x `factor` blocks, dropping the rows and columns of incomplete blocks."""
    if factor == 1:
        return pixels
    height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
    if factor > 2 and factor % 2 == 0:  # OpenCV vectorizes only a factor of 2
        return downsample_image(downsample_image(pixels, 2), factor // 2)
    return cv2.resize(
        pixels[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA
    )


def crop_image(pixels: Pixels, x: int, y: int, width: int, height: int) -> Pixels:
    """Returns a window of `pixels`, replicating the border where it extends outside. May return a view."""
    rows, columns = pixels.shape[:2]
    if x >= 0 and y >= 0 and x + width <= columns and y + height <= rows:
        return pixels[y : y + height, x : x + width]
    x, y = min(max(x, 1 - width), columns - 1), min(max(y, 1 - height), rows - 1)
    overlap = pixels[max(y, 0) : y + height, max(x, 0) : x + width]
    borders = max(-y, 0), max(y + height - rows, 0), max(-x, 0), max(x + width - columns, 0)
    return cv2.copyMakeBorder(overlap, *borders, cv2.BORDER_REPLICATE)
