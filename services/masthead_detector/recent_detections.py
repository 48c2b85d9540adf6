"""Recently detected boxes, which are inspected on later keyframes even without an anomaly."""

import numpy as np
from numpy.typing import NDArray

from masthead_detector.postprocessing import Candidates
from masthead_detector.settings import DetectorSettings
from masthead_shared.arrays import Floats
from masthead_shared.geometry import boxes
from masthead_shared.v1.state_pb2 import DetectorState, RecentDetection

_MAX_ENTRIES = 400
_MAX_PAN_SAMPLES = 12
_SHIFT_TOLERANCE_PX = 20.0
_CONFIDENT_SCORE = 0.5
_LOW_SCORE_DELAY_S = 0.5


class RecentDetections:
    """A run's recent detections during one keyframe, least recently inspected first."""

    def __init__(self, state: DetectorState) -> None:
        # A low-score entry is queued as if inspected slightly later: it has lower priority but cannot starve.
        self._entries = sorted(
            state.recent_detections,
            key=lambda entry: entry.inference_time_s + _LOW_SCORE_DELAY_S * (entry.score < _CONFIDENT_SCORE),
        )
        self._state = state
        self.boxes = boxes.to_array(entry.box for entry in self._entries)
        self.is_inspected = np.zeros(len(self.boxes), bool)

    def compensate_pan(self, candidates: Candidates) -> None:
        """Shifts all boxes by the translation that aligns the largest number of them with `candidates`."""
        is_confident = np.array([entry.score >= _CONFIDENT_SCORE for entry in self._entries], bool)
        previous_centers = boxes.compute_centers(self.boxes[is_confident][:_MAX_PAN_SAMPLES])
        current_centers = boxes.compute_centers(candidates["box"][:_MAX_PAN_SAMPLES])
        if min(len(previous_centers), len(current_centers)) < 2:
            return
        shifts = (current_centers[:, None] - previous_centers).reshape(-1, 2)
        shifts = shifts[np.argsort(np.hypot(*shifts.T), kind="stable")]
        is_consistent = np.abs(shifts[:, None] - shifts).max(axis=2) < _SHIFT_TOLERANCE_PX
        is_inlier = is_consistent[is_consistent.sum(axis=1).argmax()]
        stationary_count = (~self.find_unmatched(candidates))[is_confident].sum()
        if is_inlier.sum() >= 2 and is_inlier.sum() > stationary_count:
            self.boxes[:, :2] += shifts[is_inlier].mean(axis=0)

    def find_unmatched(self, candidates: Candidates) -> NDArray[np.bool_]:
        """Returns a mask of the boxes that have no candidate nearby."""
        candidate_boxes: Floats = candidates["box"]
        distance = np.abs(
            boxes.compute_centers(self.boxes)[:, None] - boxes.compute_centers(candidate_boxes)
        ).max(axis=2)
        shorter_px = np.minimum(self.boxes[:, 2:].max(axis=1)[:, None], candidate_boxes[:, 2:].max(axis=1))
        return np.asarray(~(distance < np.maximum(0.7 * shorter_px, 12)).any(axis=1))

    def update_state(self, candidates: Candidates, time_s: float, settings: DetectorSettings) -> None:
        """Replaces the state's entries with `candidates` and the unmatched, unexpired entries."""
        candidates = candidates[candidates["score"] >= settings.remember_score]
        entries = [
            RecentDetection(
                box=boxes.to_message(candidate["box"]),
                score=candidate["score"],
                detection_time_s=time_s,
                inference_time_s=time_s,
            )
            for candidate in candidates
        ]
        for index in np.flatnonzero(self.find_unmatched(candidates)):
            entry = self._entries[index]
            inspected_s = time_s if self.is_inspected[index] else entry.inference_time_s
            timeout_s = settings.remember_s * min(1, entry.score / _CONFIDENT_SCORE) ** 2
            if inspected_s - entry.detection_time_s <= timeout_s:
                box = boxes.to_message(self.boxes[index])
                entries.append(
                    RecentDetection(
                        box=box,
                        score=entry.score,
                        detection_time_s=entry.detection_time_s,
                        inference_time_s=inspected_s,
                    )
                )
        del self._state.recent_detections[:]
        self._state.recent_detections.extend(entries[:_MAX_ENTRIES])
