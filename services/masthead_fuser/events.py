"""Creates the public `TrackEvent` of a confirmed track for one segment."""

from masthead_fuser.classifier import classify_track, is_watched
from masthead_fuser.geolocator import get_position
from masthead_fuser.predictor import predict_box
from masthead_fuser.settings import FuserSettings
from masthead_fuser.thumbnails import ThumbnailRenderer
from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_LOST
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import FuserTrack
from masthead_shared.v1.tracks_pb2 import (
    LOSS_CAUSE_LEFT_VIEW,
    LOSS_CAUSE_NOT_LOOKING,
    LOSS_CAUSE_UNSPECIFIED,
    LOSS_CAUSE_VANISHED,
    TRACK_EVENT_KIND_END,
    TRACK_EVENT_KIND_LOST,
    TRACK_EVENT_KIND_START,
    TRACK_EVENT_KIND_UPDATE,
    LossCause,
    TrackEvent,
)

MAX_SHORT_GAP_S = 1.5
"""A gap up to this long marks no track as lost, so that load shedding does not cause spurious LOST events."""


def create_event(
    track: FuserTrack, segment: Segment, thumbnails: ThumbnailRenderer, settings: FuserSettings
) -> TrackEvent | None:
    """Return the track's event for `segment`, if it has one, and record in `track` what was published."""
    was_lost, track.loss_cause = bool(track.loss_cause), _determine_loss_cause(track, segment)
    points = [point for point in track.pending_points if point.frame >= track.next_unpublished_frame]
    is_expired = (
        not track.tracklet_id and segment.header.time_s - track.last_seen.time_s > settings.remember_s
    )
    if not track.label:
        kind = TRACK_EVENT_KIND_START
    elif segment.HasField("end") or is_expired:
        kind = TRACK_EVENT_KIND_END
    elif not track.loss_cause and points:
        kind = TRACK_EVENT_KIND_UPDATE
    elif track.loss_cause and (points or not was_lost):
        kind = TRACK_EVENT_KIND_LOST
    else:
        return None

    label, score = classify_track(track, settings)
    event = TrackEvent(
        kind=kind,
        track_id=track.id,
        number=track.number,
        label=label,
        score=score,
        watched=is_watched(label, settings),
        points=points,
        position=get_position(track),
        loss_cause=track.loss_cause,
        last_seen=track.last_seen if track.loss_cause else None,
        picture_jpeg=thumbnails.render_jpeg(track.box) if label != track.label else b"",
    )
    if points:
        track.next_unpublished_frame = points[-1].frame + 1
    track.label = label
    del track.pending_points[:]
    return event


def _determine_loss_cause(track: FuserTrack, segment: Segment) -> LossCause.ValueType:
    """Return LOSS_CAUSE_UNSPECIFIED if the track is active at the end of `segment`."""
    header = segment.header
    if not segment.frames:
        is_short_gap = (
            not segment.HasField("end") and segment.gap.end_s - track.last_seen.time_s <= MAX_SHORT_GAP_S
        )
        return track.loss_cause or (LOSS_CAUSE_UNSPECIFIED if is_short_gap else LOSS_CAUSE_NOT_LOOKING)
    if track.tracklet_id:
        return LOSS_CAUSE_UNSPECIFIED
    if track.is_box_unreliable:
        return LOSS_CAUSE_NOT_LOOKING
    if ALERT_REASON_PERSON_LOST in track.alerted_reasons:
        return LOSS_CAUSE_VANISHED  # the camera may move on afterwards, but the person did not leave the view
    # Without the margin, an object that crossed the frame's edge could be reported as VANISHED.
    padded_box = predict_box(track, header.time_s).scale(2)
    is_in_view = padded_box.compute_fraction_inside(Box.from_frame_size(header.width, header.height)) > 0.99
    return LOSS_CAUSE_VANISHED if is_in_view else LOSS_CAUSE_LEFT_VIEW
