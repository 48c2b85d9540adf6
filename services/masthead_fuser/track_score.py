"""The track score: the log-odds that a track is an object rather than foam, glint, a wave's shadow or land.

A tentative track is confirmed when this sum of terms reaches 0. The persistence term is the logarithm of the
track's age, so a term of -log(n) delays confirmation n-fold and never prevents it.
"""

import math
from collections.abc import Sequence

from masthead_fuser.appearance import get_class_probabilities, is_certain_person
from masthead_fuser.classifier import classify_track
from masthead_fuser.settings import FuserSettings
from masthead_shared.geometry.boxes import Box
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL
from masthead_shared.v1.state_pb2 import FuserTrack

MIN_UNKNOWN_HIT_COUNT = 4
MIN_HIT_FRACTION, SUFFICIENT_HIT_COUNT = 0.35, 8
"""A classified track loses score below this fraction of hits per keyframe, until it has this many hits."""
MISS_WEIGHT = 8.0
CONTEXT_PENALTY = 3.0
MIN_APPEARANCE_SCORE = -2.5
"""Bounds the delay that the classifier can cause, since it takes some unfamiliar objects for background."""
MIN_RIGID_WHITE_SCORE = -0.7
"""In a single crop a white object resembles foam, which a constant size over time disproves."""
NEUTRAL_OBJECT_PROBABILITY = 0.5
MIN_FOAM_WHITENESS = 0.5
MAX_RIGID_SIZE_RATIO, MIN_RIGID_HIT_FRACTION = 1.25, 0.9
WAKE_RADIUS_DIAGONALS = 1.5
STRIP_ASPECT_RATIO, STRIP_FRAME_FRACTION = 3, 0.2


def compute_track_score(
    track: FuserTrack, tracks: Sequence[FuserTrack], frame_bounds: Box, settings: FuserSettings
) -> float:
    duration_s = track.last_seen.time_s - track.start_time_s
    label, confidence = classify_track(track, settings)
    if duration_s <= 0 < settings.confirm_s or (
        label == UNKNOWN_LABEL and track.hit_count < MIN_UNKNOWN_HIT_COUNT
    ):
        return -math.inf
    if label == UNKNOWN_LABEL:
        expected_s, min_hit_fraction = _get_anomaly_lifetime_s(track, settings), settings.min_found_share
    elif confidence < settings.firm_score and not _has_support(track):
        expected_s, min_hit_fraction = settings.confirm_white_s, settings.min_found_share
    else:
        expected_s = settings.confirm_s
        min_hit_fraction = min(MIN_HIT_FRACTION, SUFFICIENT_HIT_COUNT / track.keyframe_count)
    score = (
        _compute_log_ratio(duration_s, expected_s)
        + MISS_WEIGHT * min(_compute_log_ratio(track.hit_count / track.keyframe_count, min_hit_fraction), 0)
        + _score_appearance(track)
    )
    if score < 0:  # the remaining term is never positive, and costs a pass over all tracks
        return score
    if label == UNKNOWN_LABEL:
        return score - CONTEXT_PENALTY * (_is_shore(track, frame_bounds) or _is_wake(track, tracks))
    if _is_inside_larger_track(track, tracks):
        is_firm = confidence >= settings.firm_score
        return (
            score
            + _compute_log_ratio(expected_s, settings.confirm_unknown_s)
            - CONTEXT_PENALTY * (not is_firm)
        )
    return score


def compute_confidence(track: FuserTrack, settings: FuserSettings) -> float:
    """Return a value from 0 to 1 that ranks the alerts of one reason."""
    return (classify_track(track, settings).score or 1 - track.whiteness) * math.exp(_score_appearance(track))


def _compute_log_ratio(value: float, reference: float) -> float:
    return math.log(max(value, 1e-3) / max(reference, 1e-3))


def _has_support(track: FuserTrack) -> bool:
    """Weak detections need a second source: the anomaly search, or the classifier for a person."""
    return track.supported_hit_count >= track.hit_count / 2 or is_certain_person(track)


def _score_appearance(track: FuserTrack) -> float:
    if not (probabilities := get_class_probabilities(track)):
        return 0
    score = _compute_log_ratio(1 - probabilities["background"], NEUTRAL_OBJECT_PROBABILITY)
    is_rigid_white = track.whiteness >= MIN_FOAM_WHITENESS and not _is_foam(track)
    return min(max(score, MIN_RIGID_WHITE_SCORE if is_rigid_white else MIN_APPEARANCE_SCORE), 0)


def _get_anomaly_lifetime_s(track: FuserTrack, settings: FuserSettings) -> float:
    """Return the longest that clutter of the track's appearance lasts."""
    return settings.confirm_white_s if _is_foam(track) else settings.confirm_unknown_s


def _is_foam(track: FuserTrack) -> bool:
    """Foam is white, and spreads, breaks up or fades. A hull or a crate persists at a constant size."""
    if track.whiteness < MIN_FOAM_WHITENESS:
        return False
    sides = [Box.from_message(point.box).side for point in track.pending_points]
    has_constant_size = 0 < max(sides, default=0) <= MAX_RIGID_SIZE_RATIO * min(sides)
    return not (
        has_constant_size and track.supported_hit_count >= MIN_RIGID_HIT_FRACTION * track.keyframe_count
    )


def _is_shore(track: FuserTrack, frame_bounds: Box) -> bool:
    """An object is surrounded by water. A shore, the horizon or surf leaves the frame, or is a long strip."""
    box = Box.from_message(track.box)
    max_length_px = max(
        STRIP_ASPECT_RATIO * min(box.size.real, box.size.imag), STRIP_FRAME_FRACTION * frame_bounds.size.real
    )
    return box.long_side > max_length_px or not frame_bounds.contains(box.scale(1.2))


def _is_wake(track: FuserTrack, tracks: Sequence[FuserTrack]) -> bool:
    """Foam persists near an active track, because that object keeps producing it."""
    box = Box.from_message(track.box)
    sources = (Box.from_message(other.box) for other in tracks if other.number and other.tracklet_id)
    return _is_foam(track) and any(
        abs(box.center - source.center) < WAKE_RADIUS_DIAGONALS * abs(source.size) + abs(box.size) / 2
        for source in sources
    )


def _is_inside_larger_track(track: FuserTrack, tracks: Sequence[FuserTrack]) -> bool:
    """Such a track is usually a part of a ship, but may be a person beside it."""
    box = Box.from_message(track.box)
    min_area = 2 * box.area
    return any(
        box.compute_fraction_inside(Box.from_message(other.box).scale(1.2)) > 0.7
        for other in tracks
        if other.box.width * other.box.height > min_area and other.tracklet_id and other.votes
    )
