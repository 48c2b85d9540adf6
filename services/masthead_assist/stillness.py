"""Stillness assistance: locates a target by its appearance (fusion paper, section 4.3)."""

import math

import cv2

from masthead_assist.frame import TrackerFrame
from masthead_assist.histogram import compute_histogram
from masthead_assist.settings import AssistSettings
from masthead_assist.tracklet import Tracklet
from masthead_shared.arrays import Pixels
from masthead_shared.frames import color_histogram
from masthead_shared.geometry.boxes import Box

MAX_UNVERIFIED_TEMPLATE_AGE_S = 0.55
MIN_KEYPOINT_COUNT = 8
MAX_HAMMING_DISTANCE = 48
MAX_RADIAL_ERROR_PX = 3


def locate_target(
    tracklet: Tracklet, frame: TrackerFrame, radius_px: float, settings: AssistSettings
) -> complex | None:
    """Return the NCC peak within `radius_px` of the prediction, if its score, HSV or ORB verifies it."""
    peak = tracklet.template.find_peak(frame, tracklet.center, radius_px)
    if not frame.keyframe:
        # Without color, a target matched in the previous frame keeps the lower threshold until the keyframe.
        threshold = settings.ncc_supported_threshold if tracklet.was_matched else settings.ncc_threshold
        return peak.center if peak.score >= threshold else None

    def compute_color_similarity() -> float:
        histogram = compute_histogram(frame, Box(peak.center, tracklet.size), settings)
        return color_histogram.compute_similarity(histogram, tracklet.histogram)

    if peak.score >= settings.ncc_threshold:
        # A template refreshed from matches alone can drift onto foam. Only measurements update the histogram.
        is_verified = (
            tracklet.time_since_update_s < MAX_UNVERIFIED_TEMPLATE_AGE_S
            or settings.any_cue_suffices
            or compute_color_similarity() >= settings.histogram_threshold / 1.5
        )
    else:
        is_verified = (peak.score >= settings.ncc_supported_threshold or settings.any_cue_suffices) and (
            compute_color_similarity() >= settings.histogram_threshold
            or compute_orb_ratio(tracklet.template.luma, peak.patch[..., 0]) >= settings.orb_threshold
        )
    return peak.center if is_verified else None


def compute_orb_ratio(template: Pixels, patch: Pixels) -> float:
    """Return the fraction of the template's keypoints matched in `patch` (Eq. 6); 0 if either has too few."""
    orb = cv2.ORB.create(nfeatures=40, nlevels=1, edgeThreshold=8, patchSize=15, fastThreshold=10)
    descriptors, radii = [], []
    for pixels in template, patch:
        keypoints, image_descriptors = orb.detectAndCompute(cv2.resize(pixels, None, fx=2, fy=2), None)
        if len(keypoints) < MIN_KEYPOINT_COUNT:
            return 0.0
        descriptors.append(image_descriptors)
        radii.append([math.dist(keypoint.pt, pixels.shape[::-1]) for keypoint in keypoints])
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(descriptors[0], descriptors[1])
    # A keypoint's distance from the center is rotation-invariant. Spurious matches on ripples change it.
    inlier_count = sum(
        match.distance <= MAX_HAMMING_DISTANCE
        and abs(radii[0][match.queryIdx] - radii[1][match.trainIdx]) <= MAX_RADIAL_ERROR_PX
        for match in matches
    )
    return inlier_count / len(descriptors[0])
