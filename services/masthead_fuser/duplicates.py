"""Detects a second track on one person, such as on their legs or splash. Its loss raises no alert."""

from collections.abc import Collection, Sequence

from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_IN_WATER
from masthead_shared.v1.state_pb2 import FuserTrack

MIN_SEPARATE_DURATION_S = 3.0


def find_parent_number(new_track: FuserTrack, tracks: Sequence[FuserTrack]) -> int:
    """Return the number of the first active track that is adjacent to `new_track`, or 0."""
    return next((track.number for track in tracks if track.tracklet_id and are_adjacent(new_track, track)), 0)


def unlink_separate_tracks(
    tracks: Sequence[FuserTrack], detected_ids: Collection[int], elapsed_s: float
) -> None:
    """Clear the parent of each track that has proved to be another person.

    `detected_ids` are the tracklets with a detection on this keyframe. A second box on one person is
    intermittent and stays adjacent, whereas two people are both detected for long, or move apart.
    """
    detected = {track.number: track for track in tracks if track.tracklet_id in detected_ids}
    for track in tracks:
        parent = detected.get(track.parent_track_number) if track.parent_track_number else None
        if parent and track.tracklet_id in detected_ids:
            track.separate_duration_s += elapsed_s
            if track.separate_duration_s >= MIN_SEPARATE_DURATION_S or not are_adjacent(track, parent):
                track.parent_track_number = 0


def has_active_duplicate(lost: FuserTrack, tracks: Sequence[FuserTrack]) -> bool:
    """Whether an adjacent parent or child is still active, and will raise the alert when it is lost.

    Tracks that started apart are different people, however close they come.
    """
    return any(
        (other.parent_track_number == lost.number or lost.parent_track_number == other.number)
        and are_adjacent(lost, other)
        for other in tracks
        if other.tracklet_id and ALERT_REASON_PERSON_IN_WATER in other.alerted_reasons
    )


def are_adjacent(first: FuserTrack, second: FuserTrack) -> bool:
    """Whether the boxes' circumscribed circles overlap."""
    first_box, second_box = Box.from_message(first.box), Box.from_message(second.box)
    return abs(first_box.center - second_box.center) < (abs(first_box.size) + abs(second_box.size)) / 2
