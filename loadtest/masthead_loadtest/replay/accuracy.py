"""Tracking accuracy while the cluster is under load."""

from dataclasses import replace
from statistics import mean

import numpy as np

from masthead_evaluation.metrics.tracking import TrackScores, score_tracks
from masthead_evaluation.motchallenge import GroundTruth
from masthead_evaluation.tracks import TrackCollector, TrackTable
from masthead_loadtest.replay.clip import Clip
from masthead_loadtest.replay.generator import StepLog
from masthead_loadtest.replay.results import AccuracyScores
from masthead_loadtest.replay.stream_log import StreamLog
from masthead_shared.arrays import Array
from masthead_shared.v1.tracks_pb2 import TrackUpdate


def compute_accuracy(played_step: StepLog, clip: Clip) -> AccuracyScores | None:
    """Return None if `clip` has no ground truth, or if no labeled frame was analyzed."""
    scored = (
        _score_stream(log, updates, clip)
        for log in played_step.logs
        if (updates := played_step.scored_updates.get(log.name))
    )
    runs = [
        (frame_count, scores, scores.identity)
        for frame_count, scores in filter(None, scored)
        if scores.identity
    ]
    if not runs:
        return None
    return AccuracyScores(
        streams=len(runs),
        frames=sum(frame_count for frame_count, _, _ in runs),
        objects=sum(len(scores.objects) for _, scores, _ in runs),
        objects_found=sum(scores.objects_found for _, scores, _ in runs),
        hota=mean(identity.hota for _, _, identity in runs),
        recall=mean(identity.recall for _, _, identity in runs),
        id_switches=sum(identity.id_switches for _, _, identity in runs),
        false_tracks=sum(len(scores.false_tracks) for _, scores, _ in runs),
    )


def _score_stream(log: StreamLog, updates: list[TrackUpdate], clip: Clip) -> tuple[int, TrackScores] | None:
    """Score the loop iteration with the most analyzed frames, since ids may change at the loop boundary."""
    first_frame = clip.count_frames_until(updates[0].header.time_s)
    last_frame = clip.count_frames_until(updates[-1].header.time_s)
    analyzed_frames = _list_analyzed_frames(log.get_rows(), clip)
    analyzed_frames = analyzed_frames[
        (analyzed_frames >= first_frame) & (analyzed_frames < min(last_frame, updates[-1].settled_frame))
    ]
    if clip.truth is None or not len(analyzed_frames):
        return None
    loop_iterations, clip_frames = np.divmod(analyzed_frames, len(clip.times_s))
    loop_iteration = np.bincount(loop_iterations).argmax()
    frames = clip_frames[loop_iterations == loop_iteration]
    collector = TrackCollector()
    for update in updates:
        collector.add(update)
    tracks = collector.build_table()
    tracks = replace(
        tracks, frames=tracks.frames - loop_iteration * len(clip.times_s), starts=None, alerts=None
    )
    return len(frames), score_tracks(_select_frames(clip.truth, frames), _select_frames(tracks, frames))


def _list_analyzed_frames(rows: Array, clip: Clip) -> Array:
    """The analyzed frames of an update are the last of the frames that it covers."""
    end_frames = [clip.count_frames_until(time_s) for time_s in rows["time_s"].tolist()]
    counts = rows["analysed"].astype(int).tolist()
    return np.concatenate(
        [np.arange(end - count, end) for end, count in zip(end_frames, counts, strict=True)]
    )


def _select_frames[Columns: (GroundTruth, TrackTable)](columns: Columns, frames: Array) -> Columns:
    rows = np.isin(columns.frames, frames)
    selected_columns = {
        name: value[rows] for name, value in vars(columns).items() if isinstance(value, np.ndarray)
    }
    return replace(columns, **selected_columns)  # type: ignore[arg-type]
