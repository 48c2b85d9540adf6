"""Motion assistance: MOG2 and frame differencing, with three gates (fusion paper, section 4.2).

Both run in a window around one target, on earlier frames shifted to compensate for the camera motion. The
MOG2 model cannot be serialized, so it is rebuilt from those frames on every call.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from masthead_assist.frame import TrackerFrame
from masthead_assist.history import PastFrames
from masthead_assist.settings import AssistSettings
from masthead_assist.tracklet import Tracklet
from masthead_shared.arrays import Pixels
from masthead_shared.geometry import boxes


def locate_target(
    tracklet: Tracklet,
    frame: TrackerFrame,
    past_frames: PastFrames,
    radius_px: float,
    settings: AssistSettings,
) -> complex | None:
    """Return the center of the moving blob that best continues the target's path, if any passes the gates."""
    if not past_frames:
        return None
    center, displacement_px = tracklet.center, tracklet.predicted_displacement_px
    step_px = tracklet.template.step_px
    window_size = tracklet.size + complex(1, 1) * 2 * (radius_px + abs(displacement_px))
    width, height = math.ceil(window_size.real / step_px), math.ceil(window_size.imag / step_px)
    top_left = frame.snap_to_grid(center - window_size / 2)
    past_windows = [
        past.crop_luma(past.snap_to_grid(top_left + to_past(center) - center), width, height, step_px)
        for past, to_past in past_frames
    ]
    mask = compute_foreground_mask(past_windows, frame.crop_luma(top_left, width, height, step_px), settings)

    blobs = cv2.connectedComponentsWithStats(mask)[2][1:, :4].astype(np.float64) * step_px
    # A blob spans the previous and the current position, so its center lags by half the displacement.
    origin = top_left + displacement_px / 2
    blobs[:, :2] += origin.real, origin.imag
    ious = boxes.compute_iou(blobs, boxes.to_array([tracklet.box.to_message()]))[:, 0]
    for index in np.argsort(-ious):
        if ious[index] < settings.motion_min_iou:
            break
        blob_center = complex(*boxes.compute_centers(blobs[index]))
        path = [*tracklet.displacements_px, displacement_px + blob_center - center]
        if abs(blob_center - center) <= radius_px and compute_tortuosity(path) <= settings.max_tortuosity:
            return blob_center
    return None


def compute_foreground_mask(
    past_windows: Sequence[Pixels], window: Pixels, settings: AssistSettings
) -> Pixels:
    """Return the union of Eq. 3 and Eq. 4, morphologically closed so that one object is one blob."""
    subtractor = cv2.createBackgroundSubtractorMOG2(len(past_windows) + 1, settings.mog2_variance, False)
    for past_window in past_windows:
        subtractor.apply(past_window)
    changed = cv2.threshold(cv2.absdiff(window, past_windows[-1]), settings.difference_threshold, 255, 0)[1]
    mask = cv2.bitwise_or(subtractor.apply(window), changed)
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8), iterations=2)


def compute_tortuosity(displacements: Sequence[complex]) -> float:
    """Return path length / net displacement: 1 for a straight line, and large for stationary jitter."""
    return sum(map(abs, displacements)) / max(abs(sum(displacements)), 1e-9)
