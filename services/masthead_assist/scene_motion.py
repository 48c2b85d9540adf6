"""Decides where the scene moved in the image between two keyframes."""

from collections.abc import Sequence

import cv2
import numpy as np

from masthead_assist import camera_motion
from masthead_assist.frame import from_patch
from masthead_shared.arrays import Array
from masthead_shared.geolocation.earth import compute_angle_difference_deg, compute_offsets
from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.state_pb2 import KeyframeState

MIN_SHIFT_THUMBNAIL_PX = 0.5
MARGIN_THUMBNAIL_PX = 10
MAX_ERROR_RATIO = 0.7
"""A window follows the frame's shift if that reduces its squared difference to this fraction."""
MAX_CORRELATION, MIN_MEAN_SQUARED_CHANGE = 0.3, 4.0
MAX_HOVER_SPEED_M_S, MAX_HOVER_TURN_DEG_S = 1.0, 2.0


def detect_scene_motion(
    previous: KeyframeState, current: KeyframeState, fixed_boxes: Sequence[Box], frame_size: complex
) -> list[bool]:
    """Return whether the scene moved around each of `fixed_boxes`, whose own pixels are excluded.

    The test is local, because a ship on the horizon stays fixed in the image while the near water moves.
    """
    if _is_hovering(previous, current):
        return [False] * len(fixed_boxes)
    before, after = (
        camera_motion.apply_high_pass(from_patch(keyframe.thumbnail), fixed_boxes, frame_size)
        for keyframe in (previous, current)
    )
    shift = camera_motion.measure_shift(before.copy(), after.copy())
    if shift is None or abs(shift) < MIN_SHIFT_THUMBNAIL_PX:
        return [False] * len(fixed_boxes)
    matrix = np.array([[1, 0, shift.real], [0, 1, shift.imag]])
    shifted = cv2.warpAffine(before, matrix, camera_motion.THUMBNAIL_SIZE)
    windows = (camera_motion.to_thumbnail_slices(box, frame_size, MARGIN_THUMBNAIL_PX) for box in fixed_boxes)
    return [_has_window_moved(before[window], shifted[window], after[window]) for window in windows]


def _has_window_moved(before: Array, shifted: Array, after: Array) -> bool:
    """Whether the window follows the frame's shift or, as under parallax and rotation, is decorrelated."""
    is_included = after != 0
    before, shifted, after = before[is_included], shifted[is_included], after[is_included]
    static_error, energy = np.square(after - before).sum(), np.square(after).sum() + np.square(before).sum()
    return bool(
        np.square(after - shifted).sum() < MAX_ERROR_RATIO * static_error
        or static_error > max((1 - MAX_CORRELATION) * energy, MIN_MEAN_SQUARED_CHANGE * len(after))
    )


def _is_hovering(previous: KeyframeState, current: KeyframeState) -> bool:
    """Whether telemetry shows a stationary camera. In the image, traveling waves resemble a pan."""
    first, second = previous.telemetry, current.telemetry
    if not all(
        pose.HasField("latitude") and pose.HasField("longitude") and pose.HasField("heading_deg")
        for pose in (first, second)
    ):
        return False
    elapsed_s = current.time_s - previous.time_s
    distance_m = np.linalg.norm(
        compute_offsets(first.latitude, first.longitude, second.latitude, second.longitude)
    )
    turn_deg = max(
        abs(compute_angle_difference_deg(first.heading_deg, second.heading_deg)),
        abs(second.pitch_deg - first.pitch_deg),
    )
    return bool(
        distance_m <= MAX_HOVER_SPEED_M_S * elapsed_s and turn_deg <= MAX_HOVER_TURN_DEG_S * elapsed_s
    )
