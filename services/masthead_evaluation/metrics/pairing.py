"""Compares a tracker's boxes with the ground truth, frame by frame."""

from dataclasses import dataclass

import numpy as np

from masthead_evaluation.metrics.hits import compute_hits
from masthead_evaluation.motchallenge import GroundTruth
from masthead_evaluation.settings import EvaluationSettings
from masthead_evaluation.tracks import TrackTable
from masthead_shared.arrays import Array, Floats
from masthead_shared.datasets.average_precision import MATCH_IOU
from masthead_shared.geometry import boxes
from masthead_shared.geometry.assignment import solve_assignment

NO_HIT = -1


@dataclass(frozen=True)
class Pairing:
    """The lists have one entry per frame that has a box, and exclude ignored boxes and their matches."""

    truth_rows: list[Array]
    track_rows: list[Array]
    ious: list[Floats]
    """IoU of each labeled box (rows) with each track position (columns)."""
    hit_rows: Array
    """For each track position, the ground-truth row that it hits with the highest IoU, or NO_HIT."""
    is_scored: Array
    """For each track position, False if it matches an ignored box."""


def pair_boxes(
    truth: GroundTruth, is_ignored: Array, tracks: TrackTable, settings: EvaluationSettings
) -> Pairing:
    frames = np.union1d(truth.frames, tracks.frames)
    by_frame = list(zip(_group_rows(truth.frames, frames), _group_rows(tracks.frames, frames), strict=True))
    settings.check_box_pair_count(sum(len(first) * len(second) for first, second in by_frame))
    pairing = Pairing([], [], [], np.full(len(tracks.ids), NO_HIT), np.zeros(len(tracks.ids), bool))
    for truth_rows, track_rows in by_frame:
        ious = boxes.compute_iou(truth.boxes[truth_rows], tracks.boxes[track_rows])
        if is_ignored[truth_rows].any():
            matches = solve_assignment(np.where(ious >= MATCH_IOU, 1 - ious, np.inf))
            ignored_columns = [column for row, column in matches if is_ignored[truth_rows[row]]]
            is_kept = ~is_ignored[truth_rows]
            ious = np.delete(ious, ignored_columns, axis=1)[is_kept]
            truth_rows, track_rows = truth_rows[is_kept], np.delete(track_rows, ignored_columns)
        pairing.truth_rows.append(truth_rows)
        pairing.track_rows.append(track_rows)
        pairing.ious.append(ious)
        pairing.is_scored[track_rows] = True
        if ious.size:
            track_boxes = tracks.boxes[track_rows]
            hits = compute_hits(track_boxes, boxes.compute_centers(track_boxes), truth.boxes[truth_rows])
            best_columns = np.where(hits, ious.T, -1).argmax(axis=1)
            pairing.hit_rows[track_rows] = np.where(hits.any(axis=1), truth_rows[best_columns], NO_HIT)
    return pairing


def _group_rows(frame_column: Array, frames: Array) -> list[Array]:
    order = np.argsort(frame_column, kind="stable")
    return np.split(order, np.searchsorted(frame_column[order], frames))[1:]
