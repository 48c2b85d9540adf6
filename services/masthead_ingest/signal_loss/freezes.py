"""Detects a repeated frame, also after it was compressed again or overlaid with a clock.

No fixed threshold can do this: in a calm scene an encoder skips every block, while each intra frame of a
frozen video differs by its quantization noise. So changes are judged against the stream's own recent ones.
"""

from collections import deque
from enum import Enum, auto

import numpy as np

from masthead_ingest.signal_loss.frame_differences import FrameDifference, LumaFrame, compute_upper_decile
from masthead_shared.arrays import Floats, Pixels

FROZEN_DETAIL = "the video is frozen"
_MIN_ACTIVITY, _MIN_SENSOR_NOISE = 0.8, 0.25
"""Mean absolute luma differences of a block, like the limits below."""
_SMOOTH_NOISE_LIMIT, _DETAILED_NOISE_LIMIT = 2.0, 6.0
"""The quantization noise that an intra frame can add to a block."""
_NOISE_TO_ACTIVITY, _REPEAT_TO_ACTIVITY = 0.5, 0.08
_MIN_DETAIL, _MAX_NOISE_DETAIL = 0.4, 2.0
"""Flat water, as in thermal video, has no detail but noise, so it barely changes while the camera moves."""
_HISTORY_LENGTH = 4
_CALM_STREAK_LENGTH, _ACTIVE_STREAK_LENGTH = 3, 6
"""Consecutive nonzero steps that are not an intra frame and its refinement. The latter follows motion."""
_CALM_TIMEOUT_FACTOR = 3
"""A calm scene must be unchanged this many times longer, so that the time includes an intra frame."""


class FreezeState(Enum):
    LIVE = auto()
    PAUSED = auto()
    """An active scene has stopped changing, but not yet for the timeout."""
    FROZEN = auto()


class FreezeDetector:
    """Its state depends only on the last few live frames, so that a resumed run rebuilds it."""

    def __init__(self, timeout_s: float) -> None:
        self.changed_s = 0.0
        """Time of the latest frame that showed a change."""
        self._timeout_s = timeout_s
        self._reference: LumaFrame | None = None
        """The frame at `changed_s`."""
        self._previous: LumaFrame | None = None
        self._history: deque[Floats] = deque(maxlen=_HISTORY_LENGTH)
        """The block differences of the latest steps between frames, without those of a pause."""
        self._nonzero_streak, self._was_step_significant, self._is_frozen = 0, True, False

    def reset(self) -> None:
        self._reference = self._previous = None
        self._history.clear()

    def classify_frame(self, luma: Pixels, time_s: float) -> FreezeState:
        frame, reference, previous = LumaFrame(luma), self._reference, self._previous
        self._previous, activity, is_live = frame, self._get_sustained_activity(), True
        if reference and previous:
            step = FrameDifference(previous, frame)
            drift = step if reference is previous else FrameDifference(reference, frame)
            is_nonzero = step.exceeds_noise(0) if activity is None else step.is_significant(_MIN_SENSOR_NOISE)
            self._nonzero_streak = self._nonzero_streak + 1 if is_nonzero else 0
            if activity is None:
                is_live = self._is_calm_scene_live(step, drift)
            else:
                is_live = self._is_active_scene_live(step, drift, activity)
            is_noisy = self._nonzero_streak >= _ACTIVE_STREAK_LENGTH
            is_live = is_live or frame.detail_level < (_MAX_NOISE_DETAIL if is_noisy else _MIN_DETAIL)
            if is_live and activity is not None:
                self._nonzero_streak = 0
            if is_live or activity is None:
                self._history.append(step.blocks)
        if is_live:
            self._reference, self.changed_s = frame, time_s
        timeout_s = self._timeout_s * (_CALM_TIMEOUT_FACTOR if activity is None else 1)
        self._is_frozen = time_s - self.changed_s > timeout_s
        if self._is_frozen:
            return FreezeState.FROZEN
        return FreezeState.LIVE if is_live or activity is None else FreezeState.PAUSED

    def is_repeat(self, earlier: Pixels, luma: Pixels) -> bool:
        """Whether two frames differ by a negligible part of the latest step."""
        activity = compute_upper_decile(self._history[-1]) if self._history else 0
        if activity < _MIN_ACTIVITY:
            return False
        difference = FrameDifference(LumaFrame(earlier), LumaFrame(luma))
        return compute_upper_decile(difference.blocks) < _REPEAT_TO_ACTIVITY * activity

    def _get_sustained_activity(self) -> Floats | None:
        """Return each block's recent change, or None for a calm scene. The last step may be partly frozen."""
        if len(self._history) < _HISTORY_LENGTH:
            return None
        activity: Floats = np.min(list(self._history)[:-1], axis=0)
        return activity if compute_upper_decile(activity) >= _MIN_ACTIVITY else None

    def _is_calm_scene_live(self, step: FrameDifference, drift: FrameDifference) -> bool:
        """Sensor noise counts: it changes most blocks of an intra frame, or some blocks of every frame."""
        self._was_step_significant = True
        return (
            self._nonzero_streak >= _CALM_STREAK_LENGTH
            or (not self._is_frozen and step.is_wide(_MIN_SENSOR_NOISE))
            or drift.is_significant(_SMOOTH_NOISE_LIMIT)
        )

    def _is_active_scene_live(self, step: FrameDifference, drift: FrameDifference, activity: Floats) -> bool:
        """A local change must persist, because a coarse intra frame causes an isolated one."""
        floor = min(_SMOOTH_NOISE_LIMIT, _NOISE_TO_ACTIVITY * compute_upper_decile(activity))
        limits = np.clip(_NOISE_TO_ACTIVITY * activity, floor, _DETAILED_NOISE_LIMIT)
        was_significant, self._was_step_significant = self._was_step_significant, step.is_significant(limits)
        return (
            (was_significant and self._was_step_significant)
            or drift.is_wide(limits)
            or (self._nonzero_streak >= _ACTIVE_STREAK_LENGTH and drift.is_significant(limits))
        )
