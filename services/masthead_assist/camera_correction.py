"""Corrects the background estimate of the camera motion from the tracklets' positions."""

from collections.abc import Sequence

import numpy as np

from masthead_assist import camera_motion
from masthead_assist.local_search import LocalSearch, Match
from masthead_assist.measurements import Measurement
from masthead_assist.tracklet import Tracklet
from masthead_shared.frames import color_histogram
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity

TOLERANCE_SIDES = 0.5
MAX_LANDMARK_COUNT, MAX_CANDIDATE_COUNT, MAX_WIDE_SEARCH_COUNT, MAX_FITTED_COUNT = 12, 36, 6, 48


def estimate_camera_jump(
    tracklets: Sequence[Tracklet],
    matches: dict[int, Match],
    measurements: Sequence[Measurement],
    search: LocalSearch,
    max_pan_px_s: float,
) -> Similarity | None:
    """Recover a large camera motion that the background estimate missed, with tracklets as landmarks.

    Return the correction, or None if the landmarks are at their predictions or the registration fails.
    """
    ranked = sorted(
        tracklets, key=lambda tracklet: (-min(tracklet.hit_count, 5), tracklet.time_since_update_s)
    )
    landmarks = [
        each for each in ranked[:MAX_LANDMARK_COUNT] if each.is_established or not ranked[0].is_established
    ]
    aligned_count = sum(
        landmark.id in matches and abs(matches[landmark.id].center - landmark.center) < landmark.side / 2
        for landmark in landmarks
    )
    is_certain = all(landmark.uncertainty_px < landmark.side for landmark in landmarks)
    if len(landmarks) < 2 or (aligned_count > 0.6 * len(landmarks) and is_certain):
        return None

    coast_time_s = np.median([landmark.coast_time_s for landmark in landmarks])
    max_shift_px = max_pan_px_s * float(np.clip(coast_time_s, 0.1, 1.0))
    candidates = [measurement for measurement in measurements if measurement.can_initiate][
        :MAX_CANDIDATE_COUNT
    ]
    for landmark in filter(search.is_assisted, landmarks[:MAX_WIDE_SEARCH_COUNT]):
        peak = landmark.template.find_peak(search.frame, landmark.center, max_shift_px)
        is_new = all(abs(peak.center - candidate.box.center) > landmark.side / 2 for candidate in candidates)
        if is_new and peak.score >= search.settings.ncc_supported_threshold:
            candidates.append(Measurement(Box(peak.center, landmark.size), search.frame, search.settings))
    if not candidates:
        return None
    similarities = [
        [
            color_histogram.compute_similarity(landmark.histogram, candidate.histogram)
            for candidate in candidates
        ]
        for landmark in landmarks
    ]
    return camera_motion.register_points(
        np.array([landmark.center for landmark in landmarks]),
        np.array([TOLERANCE_SIDES * landmark.side for landmark in landmarks]),
        np.array([candidate.box.center for candidate in candidates]),
        np.array(similarities),
        max_shift_px,
    )


def extract_common_motion(
    tracklets: Sequence[Tracklet], matches: dict[int, Match], elapsed_s: float
) -> Similarity:
    """Return the prediction error common to the matched tracklets, which is attributed to the camera.

    So is their median velocity: on each frame, a fraction of it is subtracted from all `tracklets` in place.
    """
    matched = [tracklet for tracklet in tracklets if tracklet.id in matches and tracklet.hit_count > 1]
    if len(matched) < camera_motion.MIN_INLIER_COUNT:
        return Similarity()
    median_velocity_px_s = camera_motion.compute_median([tracklet.velocity_px_s for tracklet in matched])
    common_velocity_px_s = median_velocity_px_s * min(2 * elapsed_s, 1)
    for tracklet in tracklets:
        tracklet.velocity_px_s -= common_velocity_px_s
        tracklet.center -= common_velocity_px_s * elapsed_s
    matched = matched[:: 1 + len(matched) // MAX_FITTED_COUNT]
    return camera_motion.fit_transform(
        np.array([tracklet.center for tracklet in matched]),
        np.array([matches[tracklet.id].center for tracklet in matched]),
        np.array([TOLERANCE_SIDES * tracklet.side for tracklet in matched]),
    )
