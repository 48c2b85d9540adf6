"""Selects one keyframe's crops: a first pass, then a refinement pass over its unreliable results."""

import math

import numpy as np

from masthead_detector.crops import LARGE_CROP_PX, Crop, plan_crops, plan_overviews, plan_sweep_tiles
from masthead_detector.postprocessing import CANDIDATE_DTYPE, Candidates, decode_outputs, merge_candidates
from masthead_detector.recent_detections import RecentDetections
from masthead_detector.settings import DetectorSettings
from masthead_shared.arrays import Array, Floats, Pixels
from masthead_shared.geolocation.camera import compute_finest_m_per_px
from masthead_shared.geometry import boxes
from masthead_shared.stage import Job
from masthead_shared.v1.segment_pb2 import Segment

_NOMINAL_PERIOD_S = 0.2
"""The keyframe period for which the budgets in the settings are specified."""
_MAX_BUDGET_FACTOR = 5
_FULL_HD_PX = 1920 * 1080
_TOP_REGION_COUNT = 5
_PERSON_M, _PERSON_CROP_COUNT = 2.0, 3
_TRUNCATED_SCALE = 1.5
_MIN_SUPERSEDED_COVERAGE = 0.3
_MIN_ANOMALY_SCORE = 4.0
"""Background water also yields regions, with scores below this."""


class CropSearch:
    """Call `extract_inputs` and `accept_outputs` once for each of the two passes, then `finish`."""

    def __init__(self, job: Job, settings: DetectorSettings) -> None:
        self._job = job
        self._settings = settings
        self._state = job.state.detector
        self._frame_size = (job.keyframe.width, job.keyframe.height)
        self._time_s = job.segment.header.time_s
        self._elapsed_s = max(0.0, self._time_s - job.state.time_s)
        self._is_cold_start = job.segment.header.still or not self._state.HasField("overview_time_s")
        if self._is_cold_start:
            self._state.Clear()
        period_count = np.inf if self._is_cold_start else round(self._elapsed_s / _NOMINAL_PERIOD_S, 1)
        self._budget_factor = min(max(period_count, 1), _MAX_BUDGET_FACTOR)
        self._recent = RecentDetections(self._state)
        self._candidates: Candidates = np.zeros(0, CANDIDATE_DTYPE)
        self._is_first_pass = True
        self.has_overview = False
        self.crops = self._plan_first_pass()

    def extract_inputs(self) -> list[Pixels]:
        return [crop.extract_pixels(self._job.keyframe) for crop in self.crops]

    def accept_outputs(self, outputs: list[Array]) -> None:
        decoded = decode_outputs(outputs, self.crops, self._frame_size, self._settings.min_score)
        self._candidates = np.concatenate([self._candidates, decoded])
        self.crops = self._plan_refinement_pass() if self._is_first_pass else []
        self._is_first_pass = False

    def finish(self) -> Candidates:
        candidates = merge_candidates(self._candidates, self._settings.merge_iou)
        self._recent.update_state(candidates, self._time_s, self._settings)
        return select_reported(candidates, self._job.segment, self._settings)

    def _plan_first_pass(self) -> list[Crop]:
        crops = self._plan_overviews() + self._plan_sweep()
        budget_px = self._settings.recent_budget_px * self._budget_factor
        recent_crops, is_covered = plan_crops(self._recent.boxes, self._frame_size, budget_px, crops)
        is_outside_frame = (
            boxes.compute_areas(boxes.clip_to_frame(self._recent.boxes, *self._frame_size)) == 0
        )
        self._recent.is_inspected = is_covered | is_outside_frame
        crops += recent_crops
        budget_px = self._settings.region_budget_px * self._budget_factor
        crops += plan_crops(self._prioritize_regions(), self._frame_size, budget_px, crops)[0]
        return crops + self._plan_person_crops(crops)

    def _plan_person_crops(self, planned: list[Crop]) -> list[Crop]:
        """At low altitude an anomaly is often only a head or life jacket, whose crop truncates the body."""
        m_per_px = compute_finest_m_per_px(self._job.segment.header)
        if not m_per_px or (person_px := _PERSON_M / m_per_px) <= LARGE_CROP_PX:
            return []
        top_boxes = boxes.to_array(region.box for region in self._job.segment.regions[:_PERSON_CROP_COUNT])
        sides = np.maximum(top_boxes[:, 2:], person_px)
        rois = np.hstack([boxes.compute_centers(top_boxes) - sides / 2, sides])
        return plan_crops(rois, self._frame_size, _PERSON_CROP_COUNT * LARGE_CROP_PX**2, planned)[0]

    def _plan_refinement_pass(self) -> list[Crop]:
        candidates = merge_candidates(self._candidates, self._settings.merge_iou)
        self._recent.compensate_pan(candidates[~candidates["is_unreliable"]])
        unreliable = candidates[candidates["is_unreliable"]]
        sides = unreliable["box"][:, 2:] * np.where(unreliable["is_truncated"][:, None], _TRUNCATED_SCALE, 1)
        expanded_boxes = np.hstack([boxes.compute_centers(unreliable["box"]) - sides / 2, sides])
        unmatched_boxes = self._recent.boxes[self._recent.find_unmatched(candidates)]

        budget_px = self._settings.second_look_budget_px * self._budget_factor
        rois = np.vstack([expanded_boxes, unmatched_boxes])
        crops, is_covered = plan_crops(rois, self._frame_size, budget_px, self.crops)
        # The refinement crop supersedes the unreliable candidates that it covers.
        covered_boxes = unreliable["box"][is_covered[: len(unreliable)]]
        is_superseded = (
            boxes.compute_coverage(self._candidates["box"], covered_boxes) > _MIN_SUPERSEDED_COVERAGE
        )
        self._candidates = self._candidates[~(self._candidates["is_unreliable"] & is_superseded.any(axis=1))]
        return crops

    def _prioritize_regions(self) -> Floats:
        """Top anomalies first, then a rank-weighted shuffle, so that static foam cannot starve the rest."""
        regions = boxes.to_array(region.box for region in self._job.segment.regions)
        rank = np.arange(len(regions))
        sort_keys = rank**2 * self._job.create_rng().exponential(size=len(regions))
        return regions[np.argsort(np.where(rank < _TOP_REGION_COUNT, -1, sort_keys), kind="stable")]

    def _plan_overviews(self) -> list[Crop]:
        age_s = self._time_s - self._state.overview_time_s + _NOMINAL_PERIOD_S / 4
        if not self._is_cold_start and age_s < self._settings.overview_period_s:
            return []
        self._state.overview_time_s = self._time_s
        self.has_overview = True
        return plan_overviews(self._frame_size, self._settings.overview_px)

    def _plan_sweep(self) -> list[Crop]:
        tiles = plan_sweep_tiles(self._frame_size, self._settings.overview_px)
        if self._is_cold_start or not tiles:
            return list(tiles)
        period_s = self._settings.sweep_period_s * max(1, math.prod(self._frame_size) / _FULL_HD_PX)
        start = self._state.sweep_position
        stop = start + len(tiles) * min(1, self._elapsed_s / period_s)
        self._state.sweep_position = stop % len(tiles)
        return [tiles[index % len(tiles)] for index in range(int(start), int(stop))]


def select_reported(candidates: Candidates, segment: Segment, settings: DetectorSettings) -> Candidates:
    is_reported = candidates["score"] >= settings.min_score
    if segment.header.still and segment.regions:
        # A single image has no track for a low-score detection to sustain, so it needs anomaly support.
        anomalies = boxes.to_array(
            region.box for region in segment.regions if region.score >= _MIN_ANOMALY_SCORE
        )
        has_anomaly_support = boxes.compute_intersection_areas(candidates["box"], anomalies).any(axis=1)
        is_reported &= has_anomaly_support | (candidates["score"] >= settings.remember_score)
    return candidates.compress(is_reported)
