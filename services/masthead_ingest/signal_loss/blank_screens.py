"""Recognizes, from one frame, the screens that a receiver shows when it has no signal."""

import numpy as np

from masthead_ingest.signal_loss.text_lines import TextLine, erase_text_lines, find_text_lines
from masthead_shared.arrays import Pixels
from masthead_shared.frames.buffer import downsample_image

BLACK_DETAIL = "the picture is black"
SLATE_DETAIL = "the video shows a no-signal screen"
_MAX_BLACK_LUMA = 20
"""Black is 16 in limited-range video."""
_SAMPLE_STEP_PX = 8
_MIN_BACKGROUND_FRACTION = 0.7
_MAX_NOISE, _MAX_RINGING = 3, 12
"""Luma deviations from the background: of an analog receiver's screen, and around compressed text."""
_MIN_TITLE_HEIGHT_FRACTION = 0.03


def describe_blank_screen(luma: Pixels, chroma: Pixels) -> str:
    """Return the gap's detail, or an empty string for a camera image. The planes may be downsampled."""
    sample = luma[::_SAMPLE_STEP_PX, ::_SAMPLE_STEP_PX]
    histogram = np.bincount(sample.ravel(), minlength=256) / sample.size
    background = int(histogram.argmax())
    if background <= _MAX_BLACK_LUMA and downsample_image(luma, 2).max() <= _MAX_BLACK_LUMA:
        return BLACK_DETAIL

    def is_uniform(tolerance: int) -> bool:
        fraction = histogram[max(background - tolerance, 0) : background + tolerance + 1].sum()
        return bool(fraction >= _MIN_BACKGROUND_FRACTION)

    if is_uniform(_MAX_NOISE) and _is_screen_color(chroma):
        return SLATE_DETAIL
    # Compressed calm water can be uniform too, so any other color also needs text.
    if not (is_uniform(1) and np.ptp(sample) > _MAX_RINGING and (lines := find_text_lines(luma))):
        return ""
    if any(_is_title(line, luma) for line in lines):
        return SLATE_DETAIL
    foreground = np.abs(luma.astype(np.int16) - background) > _MAX_RINGING
    erase_text_lines(foreground, lines)
    return SLATE_DETAIL if is_uniform(0) and not foreground.any() else ""


def _is_screen_color(chroma: Pixels) -> bool:
    """True for primary blue and primary green. Water is closer to cyan."""
    u, v = np.median(chroma[:, ::_SAMPLE_STEP_PX, ::_SAMPLE_STEP_PX], axis=(1, 2))
    return bool((u >= 176 and 102 <= v <= 135) or (u <= 90 and v <= 80))


def _is_title(line: TextLine, luma: Pixels) -> bool:
    """A camera's on-screen display is smaller, or near the borders."""
    height, width = luma.shape
    return bool(
        line.height >= _MIN_TITLE_HEIGHT_FRACTION * height
        and abs((line.y + line.height / 2) / height - 0.5) < 0.25
        and line.x - line.height < width / 2 < line.x + line.width + line.height
    )
