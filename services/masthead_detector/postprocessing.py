"""Decodes the network's outputs for many crops, and merges them into one box per object."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from masthead_detector.crops import Crop, FrameSize
from masthead_shared.arrays import Array
from masthead_shared.geometry import boxes
from masthead_shared.geometry.suppression import suppress_non_maxima

CANDIDATE_DTYPE = np.dtype(
    [
        ("box", np.float64, 4),
        ("score", np.float64),
        ("class_index", np.intp),
        ("reduction", np.intp),
        ("is_truncated", np.bool_),  # by a crop border that is not a frame border
        ("is_unreliable", np.bool_),  # truncated, or too small or too large in its crop
    ]
)
Candidates = NDArray[np.void]

_BORDER_MARGIN_PX = 2.5
_MIN_RELIABLE_PX, _MAX_RELIABLE_PX = 16, 88
_UNRELIABLE_SCORE_FACTOR = 0.5
"""Lowers an unreliable candidate's score, so that it can sustain a track but cannot start one."""
_MIN_FAVORED_SCORE_RATIO = 0.5
_MAX_CANDIDATES = 4000
_VOTING_BLOCK_SIZE = 24
_MIN_VOTING_IOU = 0.6
_MIN_NESTED_COVERAGE = 0.7
_MAX_PART_AREA_RATIO = 0.25
_MIN_WHOLE_SCORE = 0.4


def favor_class(
    output: Array, class_index: int, is_competing: NDArray[np.bool_], min_score: float = 0
) -> None:
    """In place, gives `class_index` the competing classes' total score wherever it is close to their best.

    Anchors whose best score is below `min_score` are unchanged.
    """
    scores = output[..., 4:, :][..., is_competing, :]
    favored_scores = output[..., 4 + class_index, :]
    best_scores = scores.max(axis=-2)
    is_close = (favored_scores >= _MIN_FAVORED_SCORE_RATIO * best_scores) & (best_scores >= min_score)
    np.copyto(favored_scores, np.minimum(scores.sum(axis=-2), 1), where=is_close)


def build_candidates(source_boxes: Array, class_scores: Array, frame_size: FrameSize) -> Candidates:
    """Clips each box to the frame, and assigns it the best class of its row in `class_scores`."""
    candidates = np.zeros(len(source_boxes), CANDIDATE_DTYPE)
    candidates["box"] = boxes.clip_to_frame(source_boxes, *frame_size)
    candidates["score"], candidates["class_index"] = class_scores.max(axis=1), class_scores.argmax(axis=1)
    return candidates


def decode_outputs(
    outputs: Sequence[Array], crops: Sequence[Crop], frame_size: FrameSize, min_score: float
) -> Candidates:
    """Returns the anchors that reach `min_score`, in source pixels. Each output is (4 + classes, anchors)."""
    if not crops:
        return np.zeros(0, CANDIDATE_DTYPE)
    anchors = np.concatenate(outputs, axis=1)
    anchor_indices = np.flatnonzero(anchors[4:].max(axis=0) >= min_score)
    rows = anchors[:, anchor_indices].T.astype(np.float64)
    crop_indices = np.cumsum([output.shape[1] for output in outputs]).searchsorted(anchor_indices, "right")
    windows = np.array([crop.box for crop in crops])[crop_indices]
    reductions = np.array([crop.reduction for crop in crops])[crop_indices, None]

    sides = rows[:, 2:4] * reductions
    start = windows[:, :2] + rows[:, :2] * reductions - sides / 2
    low, high = windows[:, :2], windows[:, :2] + windows[:, 2:]
    margin_px = _BORDER_MARGIN_PX * reductions
    is_truncated = (start < low + margin_px) & (low > 0)
    is_truncated |= (start + sides > high - margin_px) & (high < frame_size)
    long_px = rows[:, 2:4].max(axis=1)
    is_too_small = (long_px < _MIN_RELIABLE_PX) & (reductions[:, 0] > 1)

    candidates = build_candidates(np.hstack([start, sides]), rows[:, 4:], frame_size)
    candidates["reduction"] = reductions[:, 0]
    candidates["is_truncated"] = is_truncated.any(axis=1)
    candidates["is_unreliable"] = candidates["is_truncated"] | is_too_small | (long_px > _MAX_RELIABLE_PX)
    candidates["score"][candidates["is_unreliable"]] *= _UNRELIABLE_SCORE_FACTOR
    return candidates.compress(candidates["box"][:, 2:].min(axis=1) >= 1)


def merge_candidates(candidates: Candidates, merge_iou: float) -> Candidates:
    """Returns one candidate per object, by descending score, merging across classes and scales."""
    return penalize_aboard(_suppress_nested(suppress_with_voting(candidates, merge_iou)))


def suppress_with_voting(candidates: Candidates, merge_iou: float) -> Candidates:
    """Non-maximum suppression in which the suppressed boxes refine the kept box by weighted voting."""
    candidates = candidates[np.argsort(-candidates["score"], kind="stable")[:_MAX_CANDIDATES]]
    original_boxes, weights = candidates["box"].copy(), candidates["score"] ** 2
    pending = np.arange(len(candidates))
    kept_indices = []
    while len(pending):  # in blocks, because numpy's call overhead dominates a single row
        box, is_unreliable = original_boxes[pending], candidates["is_unreliable"][pending]
        ious = boxes.compute_iou(box[:_VOTING_BLOCK_SIZE], box)
        np.fill_diagonal(ious, np.inf)
        suppresses = ious > merge_iou
        kept_rows, is_suppressed = [], np.zeros(len(pending), bool)
        for row in range(len(ious)):
            if not is_suppressed[row]:
                kept_rows.append(row)
                ious[row, is_suppressed] = 0
                is_suppressed |= suppresses[row]
        is_voter = (ious[kept_rows] > _MIN_VOTING_IOU) & (is_unreliable == is_unreliable[kept_rows, None])
        votes = weights[pending] * is_voter
        candidates["box"][pending[kept_rows]] = votes @ box / votes.sum(axis=1, keepdims=True)
        kept_indices += pending[kept_rows].tolist()
        pending = pending[~is_suppressed]
    return candidates[kept_indices]


def _suppress_nested(candidates: Candidates) -> Candidates:
    is_nested, is_much_smaller, is_central = _compute_nesting(candidates["box"])
    is_same_class = candidates["class_index"][:, None] == candidates["class_index"]
    has_finer_scale = candidates["reduction"][:, None] < candidates["reduction"]
    is_partial = candidates["is_truncated"][:, None] | (is_same_class & has_finer_scale)
    is_fragment = (is_nested & _select_whole(candidates) & is_partial).any(axis=1)
    conflicts = is_nested & np.where(is_much_smaller, is_same_class & is_central, is_same_class | is_central)
    return candidates.compress(suppress_non_maxima(conflicts | conflicts.T, is_eligible=~is_fragment))


def penalize_aboard(candidates: Candidates) -> Candidates:
    """Lowers the score of each candidate at the center of a much larger one, and sorts by score."""
    is_aboard = (np.logical_and.reduce(_compute_nesting(candidates["box"])) & _select_whole(candidates)).any(
        axis=1
    )
    candidates["score"][is_aboard] *= _UNRELIABLE_SCORE_FACTOR
    return np.asarray(candidates[np.argsort(-candidates["score"], kind="stable")])


def _select_whole(candidates: Candidates) -> Array:
    return np.asarray((candidates["score"] >= _MIN_WHOLE_SCORE) & ~candidates["is_unreliable"])


def _compute_nesting(box: Array) -> tuple[Array, Array, Array]:
    """Returns whether each box (row) is inside, much smaller than, and central in each other box (column)."""
    area, centers = boxes.compute_areas(box), boxes.compute_centers(box)
    is_nested = (boxes.compute_coverage(box, box) > _MIN_NESTED_COVERAGE) & (area[:, None] < area)
    # A diagonal boat's box is half water and may contain a swimmer, so only its center counts as boat.
    is_central = (np.abs(centers[:, None] - centers) / box[:, 2:]).sum(axis=2) < 0.45
    return is_nested, area[:, None] < _MAX_PART_AREA_RATIO * area, is_central
