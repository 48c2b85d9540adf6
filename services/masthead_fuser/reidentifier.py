"""Re-identification: matches newly confirmed tracks to lost tracks by position, size and color."""

import math
from collections.abc import Sequence

import numpy as np

from masthead_fuser.classifier import classify_track
from masthead_fuser.duplicates import are_adjacent
from masthead_fuser.geolocator import is_geolocated
from masthead_fuser.predictor import WARP_ERROR_FRACTION
from masthead_fuser.settings import FuserSettings
from masthead_fuser.updater import add_votes
from masthead_fuser.velocity import compute_significant_velocity_m_s
from masthead_shared.frames import color_histogram
from masthead_shared.geolocation import earth
from masthead_shared.geolocation.uncertainty import RADIUS_SIGMAS
from masthead_shared.geometry.assignment import solve_assignment
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import from_point
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL
from masthead_shared.v1.state_pb2 import FuserTrack

GATE_SIDES, DRIFT_SIDES_S, MAX_DRIFT_S = 2.0, 0.5, 10.0
"""In the frame: the gate's initial radius, its growth rate, and the time for which it grows."""
GATE_SIGMAS, DRIFT_M_S, TRAVEL_ERROR_FRACTION = 3.0, 0.25, 0.2
"""On the map: the gate's radius, and the prediction's error per second and per meter traveled."""
FULL_TRAVEL_PENALTY_SIGMAS = 0.5
"""Penalizes the hypothesis that the target kept its course, whose wider gate admits more other objects."""
MAX_SIZE_RATIO = 2.5
MIN_MISSING_S = 0.3
MAX_OVERLAP_S = 0.5
"""Two tracks that were observed simultaneously for longer than this are different objects."""


def reidentify_tracks(
    new_tracks: Sequence[FuserTrack], tracks: Sequence[FuserTrack], time_s: float, settings: FuserSettings
) -> dict[int, FuserTrack]:
    """Return the lost track that each of `new_tracks` continues, if any, by the new track's tracklet id."""
    lost_tracks = [track for track in tracks if track.number and _is_missing(track, new_tracks, time_s)]
    if not new_tracks or not lost_tracks:
        return {}
    costs = [[_compute_cost(new, lost, settings) for lost in lost_tracks] for new in new_tracks]
    # A returning camera reveals a group one target at a time. Tracks that are still tentative compete in the
    # assignment, so that the first to be confirmed does not take a neighbor's id.
    new_ids = {new.tracklet_id for new in new_tracks}
    costs += [
        [
            _compute_cost(track, lost, settings) if _can_compete(track, lost) else math.inf
            for lost in lost_tracks
        ]
        for track in tracks
        if not track.number and track.tracklet_id not in new_ids and is_geolocated(track)
    ]
    pairs = solve_assignment(np.array(costs))
    return {
        new_tracks[row].tracklet_id: lost_tracks[column] for row, column in pairs if row < len(new_tracks)
    }


def transfer_identity(new: FuserTrack, lost: FuserTrack) -> None:
    """Move the id and history of `lost` to `new`. `lost` is orphaned, so that the stage deletes it."""
    new.id, new.number, new.label, new.start_time_s = lost.id, lost.number, lost.label, lost.start_time_s
    new.next_unpublished_frame = lost.next_unpublished_frame
    new.hit_count += lost.hit_count
    new.keyframe_count += lost.keyframe_count
    new.recovery_count = lost.recovery_count
    if lost.classification_count and not new.classification_count:
        new.class_probabilities[:] = lost.class_probabilities
    new.alerted_reasons.extend(lost.alerted_reasons)
    new.entered_zones.extend(lost.entered_zones)
    add_votes(new, lost.votes)
    lost.number = lost.tracklet_id = 0


def _is_missing(track: FuserTrack, new_tracks: Sequence[FuserTrack], time_s: float) -> bool:
    """True also if its detections have moved to an adjacent box and left its template behind."""
    return track.last_seen.time_s < time_s or (
        time_s - _get_last_hit_s(track) > MIN_MISSING_S
        and any(are_adjacent(track, new) for new in new_tracks)
    )


def _get_last_hit_s(track: FuserTrack) -> float:
    return track.last_hit_s if track.HasField("last_hit_s") else track.last_seen.time_s


def _has_vote(track: FuserTrack, label: str) -> bool:
    return any(vote.label == label for vote in track.votes)


def _can_compete(tentative: FuserTrack, lost: FuserTrack) -> bool:
    return lost.world.is_box_projected and _has_vote(tentative, lost.label)


def _are_classes_compatible(new: FuserTrack, lost: FuserTrack, settings: FuserSettings) -> bool:
    """Early labels may be wrong. A person never takes a boat's id, which would suppress the alert."""
    label = classify_track(new, settings).label
    if label == lost.label or UNKNOWN_LABEL in (label, lost.label):
        return True
    is_ambiguous = lost.world.is_box_projected and (_has_vote(new, lost.label) or _has_vote(lost, label))
    return is_ambiguous and label not in settings.person_labels


def _compute_cost(new: FuserTrack, lost: FuserTrack, settings: FuserSettings) -> float:
    end_s = _get_last_hit_s(lost) if are_adjacent(new, lost) else lost.last_seen.time_s
    overlaps_in_time = end_s > new.start_time_s + MAX_OVERLAP_S
    if overlaps_in_time or not _are_classes_compatible(new, lost, settings):
        return math.inf
    use_map = lost.world.is_box_projected and is_geolocated(new)
    distance = _compute_map_distance(new, lost) if use_map else _compute_frame_distance(new, lost)
    similarity = color_histogram.compute_similarity(new.histogram, lost.histogram)
    # A box at the frame's edge is clipped, so the long sides are compared rather than the areas.
    shorter, longer = sorted(Box.from_message(track.box).long_side for track in (new, lost))
    if distance > 1 or similarity < settings.min_reidentify_likeness or longer > MAX_SIZE_RATIO * shorter:
        return math.inf
    # Squared distances make the assignment invariant to a shift of the whole group, such as a GPS error.
    return (2 * distance**2 if use_map else distance) + 2 * (1 - similarity)


def _compute_frame_distance(new: FuserTrack, lost: FuserTrack) -> float:
    """Return the distance in the frame, as a fraction of the gate's radius."""
    new_box, lost_box = Box.from_message(new.box), Box.from_message(lost.box)
    elapsed_s = min(new.last_seen.time_s - lost.last_seen.time_s, MAX_DRIFT_S)
    travel_px = from_point(lost.velocity_px_s) * elapsed_s
    drift_px = max(new_box.side, lost_box.side) * (GATE_SIDES + DRIFT_SIDES_S * elapsed_s)
    gate_px = drift_px + WARP_ERROR_FRACTION * lost.warp_distance_px + abs(travel_px) / 2
    return abs(new_box.center - lost_box.center - travel_px / 2) / gate_px


def _compute_map_distance(new: FuserTrack, lost: FuserTrack) -> float:
    """Return the geographic distance, as a fraction of the gate's radius.

    It is the minimum over hypotheses that the target kept its course for 0% to 100% of the elapsed time.
    """
    start, end = lost.world.position, new.world.position
    elapsed_s = end.time_s - start.time_s
    displacement_m = complex(
        earth.compute_offsets(start.latitude, start.longitude, end.latitude, end.longitude)[0]
    )
    travel_m = compute_significant_velocity_m_s(lost.world) * elapsed_s
    # Two errors of one aircraft are strongly correlated, so their difference is no larger than either.
    measurement_sigma_m = max(end.error_radius_m, start.error_radius_m) / RADIUS_SIGMAS
    sigma_m = math.hypot(measurement_sigma_m, start.size_m / 2, DRIFT_M_S * elapsed_s)

    def compute_sigmas(fraction: float) -> float:
        total_sigma_m = math.hypot(sigma_m, TRAVEL_ERROR_FRACTION * fraction * abs(travel_m))
        residual = abs(displacement_m - fraction * travel_m) / total_sigma_m
        return math.hypot(residual, fraction * FULL_TRAVEL_PENALTY_SIGMAS)

    return min(map(compute_sigmas, (0, 0.25, 0.5, 0.75, 1))) / GATE_SIGMAS
