"""Estimates the camera motion between two frames, from the background or from the targets' positions.

Waves travel and deform, so the background estimate is biased, and more so the longer the frame interval.
"""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from masthead_assist.frame import TrackerFrame
from masthead_shared.arrays import Array, Pixels
from masthead_shared.frames.buffer import downsample_image
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity

THUMBNAIL_SIZE = 120, 72
MIN_PEAK_RESPONSE = 0.35
"""A phase correlation peak below this is rejected: unrelated images reach 0.3."""
HIGH_PASS_RADIUS, MAX_HIGH_PASS_AMPLITUDE = 4, 6
MIN_INLIER_COUNT = 3
"""Number of targets that must move consistently for their motion to be attributed to the camera."""
MAX_PAIR_COUNT = 40
MAX_LINEAR_DEVIATION = 0.3
"""The maximum rotation (in radians) or relative scale change between two frames."""
LINEAR_REGULARIZATION = 25.0
"""Equal to the weight of one stationary target that is five tolerances from the centroid."""


class TranslationEstimate(NamedTuple):
    translation: complex
    uncertainty_px: float


def create_thumbnail(frame: TrackerFrame) -> Pixels:
    factor = 1
    while frame.luma.shape[1] >= 2 * factor * THUMBNAIL_SIZE[0] and frame.luma.shape[0] >= 2 * factor:
        factor *= 2
    return cv2.resize(downsample_image(frame.luma, factor), THUMBNAIL_SIZE)


def estimate_from_background(
    previous: Pixels,
    current: Pixels,
    frame_size: complex,
    predicted_translation: complex,
    excluded_boxes: Sequence[Box] = (),
) -> TranslationEstimate:
    """Phase-correlate two thumbnails. If the peak is weak, fall back to `predicted_translation`."""
    shift = measure_shift(
        apply_high_pass(previous, excluded_boxes, frame_size),
        apply_high_pass(current, excluded_boxes, frame_size),
    )
    if shift is None:
        return TranslationEstimate(predicted_translation, abs(predicted_translation))
    translation = complex(
        shift.real * frame_size.real / THUMBNAIL_SIZE[0], shift.imag * frame_size.imag / THUMBNAIL_SIZE[1]
    )
    return TranslationEstimate(translation, abs(translation - predicted_translation))


def measure_shift(previous: Array, current: Array) -> complex | None:
    """Return the shift between two high-passed thumbnails, or None if the peak is weak. Overwrites both."""
    shift, response = cv2.phaseCorrelate(previous, current, _get_hann_window())
    return complex(*shift) if response >= MIN_PEAK_RESPONSE else None


def register_points(
    predicted: Array, tolerances_px: Array, candidates: Array, similarities: Array, max_shift_px: float
) -> Similarity | None:
    """Return the transform that maps the most `predicted` points onto `candidates` of similar appearance.

    `similarities` is indexed by [predicted, candidate]. Each plausible pair gives a translation hypothesis,
    and each two pairs give a hypothesis with rotation and scale. None if the best has too few inliers.
    """
    distances = np.abs(candidates - predicted[:, None]) / max_shift_px
    pair_scores = np.where(distances <= 1, similarities - distances / 4, -np.inf)
    best_pairs = np.argsort(-pair_scores, axis=None)[: min(MAX_PAIR_COUNT, np.isfinite(pair_scores).sum())]
    if not len(best_pairs):
        return None
    rows, columns = np.unravel_index(best_pairs, pair_scores.shape)
    starts, ends = predicted[rows], candidates[columns]
    first, second = np.nonzero(np.triu(np.abs(starts - starts[:, None]) > 4 * tolerances_px[rows]))
    linears = (ends[first] - ends[second]) / (starts[first] - starts[second])
    is_plausible = np.abs(linears - 1) <= MAX_LINEAR_DEVIATION
    anchors = np.concatenate([np.arange(len(best_pairs)), first[is_plausible]])
    linears = np.concatenate([np.ones(len(best_pairs)), linears[is_plausible]])
    translations = ends[anchors] - starts[anchors] * linears

    warped = predicted * linears[:, None] + translations[:, None]
    residuals = np.abs(warped[..., None] - candidates) / tolerances_px[:, None]
    votes = similarities / (1 + (residuals / 1.5) ** 4)
    mean_shifts = np.abs(warped - predicted).mean(axis=1) / max_shift_px
    linear_deviations = np.abs(linears - 1) / MAX_LINEAR_DEVIATION
    best = (votes.max(axis=2).sum(axis=1) - mean_shifts / 2 - linear_deviations / 2).argmax()
    matched = votes[best].argmax(axis=1)
    is_inlier = residuals[best, np.arange(len(predicted)), matched] <= 2
    if len(set(matched[is_inlier])) < min(MIN_INLIER_COUNT, len(predicted)):
        return None
    refinement = fit_transform(
        warped[best, is_inlier], candidates[matched[is_inlier]], tolerances_px[is_inlier]
    )
    return Similarity(complex(linears[best]), complex(translations[best])).compose(refinement)


def fit_transform(predicted: Array, measured: Array, tolerances_px: Array) -> Similarity:
    """Fit by iteratively reweighted least squares.

    Regularization suppresses rotation and scale unless the points are widely spread.
    """
    displacements = measured - predicted
    transform = Similarity(1, compute_median(displacements.tolist()))
    variances = tolerances_px**2
    for _ in range(3):
        residuals = np.abs(predicted * transform.linear + transform.translation - measured)
        weights = 1 / (variances + 4 * residuals**2)
        weight_sum = float(weights.sum())
        centroid = complex(weights @ predicted) / weight_sum
        mean_displacement = complex(weights @ displacements) / weight_sum
        offsets = predicted - centroid
        weighted_offsets = weights * offsets.conj()
        spread = complex(weighted_offsets @ offsets).real
        deviation = complex(weighted_offsets @ displacements) / (spread + LINEAR_REGULARIZATION)
        transform = Similarity(1 + deviation, mean_displacement - deviation * centroid)
    return transform


def compute_median(points: Sequence[complex]) -> complex:
    """Return the component-wise median."""
    return complex(*map(statistics.median, ([z.real for z in points], [z.imag for z in points])))


def apply_high_pass(thumbnail: Pixels, excluded_boxes: Sequence[Box], frame_size: complex) -> Array:
    """The result is 0 around `excluded_boxes`, and clipped so that one bright boat does not dominate it."""
    kernel_size = (2 * HIGH_PASS_RADIUS + 1,) * 2
    high_pass: Array = np.subtract(thumbnail, cv2.blur(thumbnail, kernel_size), dtype=np.float32)
    for box in excluded_boxes:
        high_pass[to_thumbnail_slices(box, frame_size, HIGH_PASS_RADIUS)] = 0
    return high_pass.clip(-MAX_HIGH_PASS_AMPLITUDE, MAX_HIGH_PASS_AMPLITUDE)


def to_thumbnail_slices(box: Box, frame_size: complex, margin: int) -> tuple[slice, slice]:
    """Return the rows and columns of a thumbnail that cover `box` and `margin` thumbnail pixels around it."""

    def to_slice(start_px: float, length_px: float, scale: float) -> slice:
        start, stop = math.floor(start_px * scale), math.ceil((start_px + length_px) * scale)
        return slice(max(start - margin, 0), max(stop + margin, 0))

    return (
        to_slice(box.top_left.imag, box.size.imag, THUMBNAIL_SIZE[1] / frame_size.imag),
        to_slice(box.top_left.real, box.size.real, THUMBNAIL_SIZE[0] / frame_size.real),
    )


@cache
def _get_hann_window() -> Array:
    return cv2.createHanningWindow(THUMBNAIL_SIZE, cv2.CV_32F)
