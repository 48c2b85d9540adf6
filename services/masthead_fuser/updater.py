"""Updates a track from its tracklet's path through one segment."""

from collections.abc import Sequence

from masthead_shared.frames import color_histogram
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity, from_point, to_point
from masthead_shared.tracks.state import find_observed_point
from masthead_shared.v1.segment_pb2 import TrackletPath
from masthead_shared.v1.state_pb2 import ClassVote, FuserTrack

VELOCITY_TIME_CONSTANT_S = 2.0
HISTOGRAM_GAIN = 0.15


def update_track(
    track: FuserTrack, path: TrackletPath, to_keyframe: dict[int, Similarity], is_supplied: bool
) -> None:
    """`to_keyframe` maps a frame index to the camera motion from that frame to the segment's keyframe.

    `is_supplied` is true if the detections were supplied by the user.
    """
    track.pending_points.extend(path.points)
    track.keyframe_count += 1
    if is_hit := path.HasField("detection") or path.HasField("region"):
        track.hit_count += 1
        track.last_hit_s = path.points[-1].time_s
        track.supported_hit_count += is_supplied or path.HasField("region")
        track.histogram = color_histogram.blend_histograms(track.histogram, path.signature, HISTOGRAM_GAIN)
    if path.HasField("detection"):
        add_votes(
            track, [ClassVote(label=path.detection.label, score_sum=path.detection.score, detection_count=1)]
        )
    if path.HasField("region"):
        track.whiteness += (path.region.whiteness - track.whiteness) / min(track.hit_count, 10)

    point = find_observed_point(reversed(path.points))
    if point is None:
        return
    box = Box.from_message(point.box).warp(to_keyframe[point.frame])
    # Without a hit the template may be following the water, which says nothing about the target's velocity.
    if track.HasField("last_seen") and is_hit:
        elapsed_s = point.time_s - track.last_seen.time_s
        velocity = from_point(track.velocity_px_s)
        innovation = box.center - Box.from_message(track.box).center - velocity * elapsed_s
        track.velocity_px_s.CopyFrom(to_point(velocity + innovation / (elapsed_s + VELOCITY_TIME_CONSTANT_S)))
    track.last_seen.CopyFrom(point)
    track.box.CopyFrom(box.to_message())
    track.warp_distance_px = track.vanished_duration_s = 0
    track.is_box_unreliable = False


def add_votes(track: FuserTrack, votes: Sequence[ClassVote]) -> None:
    for vote in votes:
        if existing := next((each for each in track.votes if each.label == vote.label), None):
            existing.score_sum += vote.score_sum
            existing.detection_count += vote.detection_count
        else:
            track.votes.append(vote)
