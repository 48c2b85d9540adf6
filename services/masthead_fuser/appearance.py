"""Runs the crop classifier on each track a few times, within a budget per stream."""

from collections.abc import Callable, Sequence

from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.geometry import boxes
from masthead_shared.models.crop_classifier import CLASSES, CropClassifier
from masthead_shared.stage import Job
from masthead_shared.v1.state_pb2 import FuserTrack

MAX_BURST_COUNT, CALLS_PER_S = 24, 4
"""The token bucket. A track that finds it empty is confirmed on the detector's evidence alone."""
FIRST_INTERVAL_S, INTERVAL_GROWTH, MAX_INTERVAL_S = 0.35, 3, 20.0
MAX_AVERAGED_COUNT = 4
MIN_DECISIVE_PROBABILITY = 0.85
"""From this probability, the classifier needs no support from the detector or the mask."""


def get_class_probabilities(track: FuserTrack) -> dict[str, float]:
    """Return the running mean of the classifier's output. Empty until the track has been classified."""
    return dict(zip(CLASSES, track.class_probabilities, strict=False))


def is_certain_person(track: FuserTrack) -> bool:
    return get_class_probabilities(track).get("person", 0) >= MIN_DECISIVE_PROBABILITY


def update_appearances(
    job: Job,
    tracks: Sequence[FuserTrack],
    classifier: CropClassifier,
    get_keyframe: Callable[[], FrameBuffer | None],
) -> None:
    """Classify those of `tracks` that are due and have a hit on this keyframe, the least classified first."""
    state, time_s = job.state.fuser, job.segment.header.time_s
    state.spent_classifier_calls = max(
        state.spent_classifier_calls - CALLS_PER_S * (time_s - job.state.time_s), 0
    )
    hit_ids = {
        path.id for path in job.segment.tracklets if path.HasField("detection") or path.HasField("region")
    }
    due_tracks = sorted(
        (track for track in tracks if track.tracklet_id in hit_ids and time_s >= track.next_classification_s),
        key=lambda track: track.classification_count,
    )[: int(MAX_BURST_COUNT - state.spent_classifier_calls)]
    if not due_tracks or (keyframe := get_keyframe()) is None:
        return
    state.spent_classifier_calls += len(due_tracks)
    outputs = classifier.classify(keyframe, boxes.to_array(track.box for track in due_tracks))
    for track, output in zip(due_tracks, outputs, strict=True):
        interval_s = FIRST_INTERVAL_S * INTERVAL_GROWTH ** min(track.classification_count, 10)
        track.next_classification_s = time_s + min(interval_s, MAX_INTERVAL_S)
        track.classification_count += 1
        mean = list(track.class_probabilities) or output
        gain = 1 / min(track.classification_count, MAX_AVERAGED_COUNT)
        track.class_probabilities[:] = mean + gain * (output - mean)
