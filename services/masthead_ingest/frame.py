"""The interfaces that every source implements."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.v1.header_pb2 import End, Gap, Header

MIN_SIDE_PX = 32


class Frame(Protocol):
    """A decoded frame, upright and of its source's size. Pixels are converted on demand."""

    index: int
    time_s: float

    def to_buffer(self) -> FrameBuffer:
        """Return the full frame in color, in newly allocated arrays."""

    def get_luma(self, reduction: int) -> Pixels: ...


type SourceItem = Frame | Gap | End


@dataclass
class SkippedFrame:
    """A frame that was counted but not decoded."""

    index: int
    time_s: float

    def to_buffer(self) -> FrameBuffer:
        raise FrameNotDecodedError

    def get_luma(self, reduction: int) -> Pixels:
        raise FrameNotDecodedError


class FrameNotDecodedError(Exception):
    """The pixels of a SkippedFrame were requested."""


class TelemetrySource(Protocol):
    def stamp_header(self, header: Header) -> None:
        """Set the header's telemetry and clocks for `header.time_s`, where they are known."""


@dataclass(frozen=True)
class SourceInfo:
    name: str
    width: int
    """Of the first frame, upright and rounded down to an even number. Later frames are scaled to match."""
    height: int
    frame_rate: float
    expected_frame_count: int | None
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    """User-facing descriptions of the values that had to be assumed."""
    telemetry: TelemetrySource | None = None
    creation_utc_s: float | None = None
    """The container's creation time, used to align a flight log."""


class Source(Protocol):
    info: SourceInfo

    def read(self, skip_before_s: float = 0) -> Generator[SourceItem]:
        """Yield frames with strictly increasing times from the start, gaps between them, and finally an End.

        Frames before `skip_before_s` may be SkippedFrames, among which corruption is not detected.
        """


def check_size(name: object, width: int, height: int, max_megapixels: float) -> None:
    if width * height > max_megapixels * 1e6:
        raise MastheadError(
            f"{name}: {width}x{height} is over the limit of {max_megapixels:g} megapixels. Reduce its size."
        )
    if min(width, height) < MIN_SIDE_PX:
        raise MastheadError(
            f"{name}: {width}x{height} is too small to search. Use at least {MIN_SIDE_PX} pixels per side."
        )
