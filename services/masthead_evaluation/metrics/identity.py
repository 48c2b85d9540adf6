"""HOTA, IDF1 and MOTA, computed by the `trackers` package, which follows TrackEval."""

import numpy as np
from pydantic import BaseModel

from masthead_evaluation.metrics.pairing import Pairing
from masthead_shared.arrays import Array
from masthead_shared.datasets.average_precision import MATCH_IOU
from masthead_shared.errors import MastheadError


class IdentityScores(BaseModel):
    """Class-agnostic fractions from 0 to 1. MOTA can be negative."""

    hota: float
    detection_accuracy: float
    """HOTA's DetA."""
    association_accuracy: float
    """HOTA's AssA."""
    idf1: float
    mota: float
    id_switches: int
    precision: float
    """Box-level, at an IoU of 0.5, like `recall`."""
    recall: float


def score_identities(
    pairing: Pairing, truth_ids: Array, track_ids: Array, max_identities: int
) -> IdentityScores:
    from trackers.eval import compute_clear_metrics, compute_hota_metrics, compute_identity_metrics

    # The library's memory use is quadratic in the id count. Tracks that overlap no object cannot match, so
    # they are merged into one id. That affects only the library's IDFP count, which is not used here.
    overlaps_truth = np.zeros(len(track_ids), bool)
    for rows, ious in zip(pairing.track_rows, pairing.ious, strict=True):
        overlaps_truth[rows] = ious.any(axis=0)
    overlapping_ids = np.unique(track_ids[overlaps_truth])
    identity_count = len(overlapping_ids) + len(np.unique(truth_ids))
    if identity_count > max_identities:
        raise MastheadError(
            f"The input has {identity_count:,} objects and overlapping tracks; the limit is "
            f"{max_identities:,}. Score it in parts, or raise evaluation.max_identities."
        )
    merged_ids = np.where(
        np.isin(track_ids, overlapping_ids), np.searchsorted(overlapping_ids, track_ids), -1
    )
    truth_by_frame = [truth_ids[rows] for rows in pairing.truth_rows]
    tracks_by_frame = [merged_ids[rows] for rows in pairing.track_rows]
    hota = compute_hota_metrics(truth_by_frame, tracks_by_frame, pairing.ious)
    clear = compute_clear_metrics(truth_by_frame, tracks_by_frame, pairing.ious, MATCH_IOU)
    identity = compute_identity_metrics(truth_by_frame, tracks_by_frame, pairing.ious, MATCH_IOU)
    return IdentityScores(
        hota=hota["HOTA"],
        detection_accuracy=hota["DetA"],
        association_accuracy=hota["AssA"],
        idf1=2 * identity["IDTP"] / sum(map(len, truth_by_frame + tracks_by_frame)),
        mota=clear["MOTA"],
        id_switches=clear["IDSW"],
        precision=clear["CLR_Pr"],
        recall=clear["CLR_Re"],
    )
