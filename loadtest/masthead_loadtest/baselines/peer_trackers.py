"""Scores the trackers of the `trackers` package on the same detections as Masthead."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import supervision
import trackers

from masthead_evaluation.metrics.tracking import score_tracks
from masthead_evaluation.sequences import LabeledSequence
from masthead_evaluation.tracks import TrackTable
from masthead_shared.arrays import Floats
from masthead_shared.datasets.seqinfo import read_seqinfo

_LOST_TRACK_BUFFER = 90
"""Three seconds, in frames at 30 fps. The default of one second is shorter than many of the misses."""
_PEERS: dict[str, Callable[..., Any]] = {
    "ByteTrack": trackers.ByteTrackTracker,
    "OC-SORT": trackers.OCSORTTracker,
    "C-BIoU": trackers.CBIoUTracker,
    "BoT-SORT": trackers.BoTSORTTracker,
    "BoT-SORT, buffered IoU": partial(trackers.BoTSORTTracker, iou=trackers.BIoU(1.0)),
}


def run_peer(name: str, flight: LabeledSequence, detections: Floats) -> TrackTable:
    """`detections` has the columns of a `det.txt`."""
    tracker = _PEERS[name](_LOST_TRACK_BUFFER, flight.frame_rate)
    compensates_camera_motion = isinstance(tracker, trackers.BoTSORTTracker)
    rows = []
    for index, path in enumerate(
        sorted(read_seqinfo(flight.truth_file.parents[1]).image_directory.iterdir())
    ):
        in_frame = detections[detections[:, 0] == index + 1]
        result = tracker.update(
            supervision.Detections(supervision.xywh_to_xyxy(in_frame[:, 2:6]), confidence=in_frame[:, 6]),
            cv2.imread(str(path)) if compensates_camera_motion else None,
        )
        boxes = supervision.xyxy_to_xywh(result.xyxy)
        rows += [(index, id_, *box) for id_, box in zip(result.tracker_id, boxes, strict=True) if id_ >= 0]
    table = np.array(rows).reshape(-1, 6)
    frames, ids = table[:, :2].astype(np.int64).T
    return TrackTable(frames, ids, table[:, 2:], np.zeros(len(table), np.int64))


def find_best_peer(flight: LabeledSequence, detections: Floats) -> tuple[str, float]:
    """Return the name of the peer with the highest HOTA, and that HOTA in percent."""
    scores = {
        name: score_tracks(flight.truth, run_peer(name, flight, detections)).identity for name in _PEERS
    }
    hota, name = max((score.hota if score else 0, name) for name, score in scores.items())
    return name, 100 * hota
