"""HSV histograms (fusion paper, Eq. 7)."""

import math

import cv2
import numpy as np

from masthead_assist.frame import TrackerFrame
from masthead_assist.settings import AssistSettings
from masthead_shared.arrays import Floats, Pixels
from masthead_shared.frames import color_histogram
from masthead_shared.geometry.boxes import Box

BIN_COUNTS = [8, 3, 4]
CHANNEL_RANGES = [0, 180, 0, 256, 0, 256]


def compute_histogram(frame: TrackerFrame, box: Box, settings: AssistSettings) -> bytes:
    """Return the encoded color histogram of `box` on a keyframe.

    Most of a box is water, so the histogram of a surrounding ring is subtracted. The paper's rule
    (`settings.any_cue_suffices`) uses the plain histogram.
    """
    step_px = math.ceil(box.side / 32) or 1
    width, height = (max(round(length / step_px), 4) for length in (box.size.real, box.size.imag))
    margin = max(min(width, height) // 3, 3)
    window_size = width + 2 * margin, height + 2 * margin
    window = frame.crop_rgb(box.center - complex(*window_size) * step_px / 2, *window_size, step_px)
    hsv = cv2.cvtColor(window, cv2.COLOR_RGB2HSV)
    inner = _count_bins(hsv[margin:-margin, margin:-margin])
    if settings.any_cue_suffices:
        return color_histogram.encode_histogram(inner)
    ring, ring_area = _count_bins(hsv) - inner, math.prod(window_size) - width * height
    background = ring * np.float32(1.5 * width * height / ring_area)
    # Weighting each bin by its relative excess makes a few life jacket pixels outweigh a shade of water.
    return color_histogram.encode_histogram(
        np.maximum(inner - background, 0) * inner / (inner + background + 1)
    )


def _count_bins(hsv: Pixels) -> Floats:
    return np.asarray(cv2.calcHist([hsv], [0, 1, 2], None, BIN_COUNTS, CHANNEL_RANGES), np.float32).ravel()
