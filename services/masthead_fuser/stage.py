"""The fuser stage: turns a segment's tracklet paths into alerts and one track update."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from masthead_fuser import duplicates
from masthead_fuser.alerts import create_alerts
from masthead_fuser.appearance import is_certain_person, update_appearances
from masthead_fuser.events import MAX_SHORT_GAP_S, create_event
from masthead_fuser.geolocator import geolocate_tracks
from masthead_fuser.predictor import anchor_unobserved_people, predict_box, warp_track
from masthead_fuser.reidentifier import reidentify_tracks, transfer_identity
from masthead_fuser.settings import FuserSettings
from masthead_fuser.surface import update_surface
from masthead_fuser.thumbnails import ThumbnailRenderer
from masthead_fuser.track_score import compute_track_score
from masthead_fuser.updater import update_track
from masthead_shared.frames.surface import Surface
from masthead_shared.frames.thumbnails import add_neighbor_boxes
from masthead_shared.geolocation.footprint import compute_footprint
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.models.crop_classifier import CropClassifier
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.stage import EARLIER_FRAME_COUNT, FrameRequirement, Job, Output, compute_version
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_IN_WATER
from masthead_shared.v1.header_pb2 import GAP_CAUSE_LOST, Gap
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import FuserState, FuserTrack
from masthead_shared.v1.tracks_pb2 import LOSS_CAUSE_VANISHED, TRACK_EVENT_KIND_END, TrackUpdate

if TYPE_CHECKING:
    from masthead_shared.geolocation.zones import Zone

MIN_WEAK_DETECTION_COUNT = 4


class Fuser:
    name = "fuser"
    frame_requirement = FrameRequirement.NONE

    def __init__(self, settings: FuserSettings, runtime: RuntimeSettings | None = None) -> None:
        """Without `runtime`, no classifier runs."""
        self._settings = settings
        self._classifier = CropClassifier(runtime) if runtime and settings.classify_tracks else None
        self._zones: Sequence[Zone] = ()
        if settings.zones_file:
            from masthead_shared.geolocation.zones import read_zones  # lazy, because it imports shapely

            self._zones = read_zones(settings.zones_file)
        zones_text = "".join(f"{zone}{zone.area.wkb_hex}" for zone in self._zones)
        self.version = compute_version(
            settings, zones_text + (self._classifier.digest if self._classifier else "")
        )

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        return [output for job in jobs for output in self._process_job(job)]

    def _process_job(self, job: Job) -> Iterator[Output]:
        segment, header, state = job.segment, job.segment.header, job.state.fuser
        gap = _compute_gap(job)
        # A signal loss is a series of short gaps, during which the header's time does not advance.
        if gap and gap.end_s - min(gap.start_s, job.state.time_s) > MAX_SHORT_GAP_S:
            for track in state.tracks:
                track.is_box_unreliable = True
        surface, thumbnails = update_surface(state, segment), ThumbnailRenderer(job)
        if segment.frames:
            _apply_tracklets(segment, state, job.state.time_s)
            detected_ids = {path.id for path in segment.tracklets if path.HasField("detection")}
            duplicates.unlink_separate_tracks(
                state.tracks, detected_ids, min(header.time_s - job.state.time_s, 1.0)
            )
            geolocate_tracks(state.tracks, segment, self._settings)
            self._confirm_tracks(job, surface, thumbnails)
            state.analyzed_frame_count += len(segment.frames)
            state.next_frame = segment.frames[-1].index + 1

        was_searched = segment.frames and not segment.detections_supplied
        update = TrackUpdate(
            id=f"{header.run_id}.{header.sequence}",
            header=header,
            gap=gap,
            frames_analysed=state.analyzed_frame_count,
            overflow_count=segment.overflow_count,
            fixed_mark_count=segment.fixed_mark_count,
        )
        if was_searched and header.HasField("telemetry"):
            dry_boxes = surface.list_dry_boxes() if surface else []
            if footprint := compute_footprint(header, self._settings.searched_m_per_px, dry_boxes):
                update.searched.CopyFrom(footprint)
        yield from self._publish_tracks(job, update, thumbnails)
        update.zone_unchecked_count = sum(
            not (event.loss_cause or event.HasField("position"))
            and any(zone.is_watching(event.label) for zone in self._zones)
            for event in update.events
        )
        if segment.HasField("end"):
            update.end.CopyFrom(segment.end)
            del state.tracks[:]
        # A target that is first detected in the next segment may be tracked backward into these frames.
        open_frame_count = 0 if segment.HasField("end") else min(EARLIER_FRAME_COUNT, state.next_frame)
        pending_frames = (track.pending_points[0].frame for track in state.tracks if track.pending_points)
        update.settled_frame = min([state.next_frame - open_frame_count, *pending_frames])
        yield update

    def _confirm_tracks(self, job: Job, surface: Surface | None, thumbnails: ThumbnailRenderer) -> None:
        header, state = job.segment.header, job.state.fuser
        tracks, frame_bounds = list(state.tracks), Box.from_frame_size(header.width, header.height)
        tentative_tracks = [track for track in tracks if not track.number]
        backfill_start_s = header.time_s - self._settings.backfill_s
        for track in tentative_tracks:
            del track.pending_points[: sum(point.time_s < backfill_start_s for point in track.pending_points)]

        def has_confirming_score(track: FuserTrack) -> bool:
            return compute_track_score(track, tracks, frame_bounds, self._settings) >= 0

        def is_inland(track: FuserTrack) -> bool:
            """The mask can take a dark lake for land, so it does not overrule a person that is certain."""
            return not is_certain_person(track) and bool(
                surface and surface.is_inland(Box.from_message(track.box))
            )

        new_tracks = list(filter(has_confirming_score, tentative_tracks))
        if self._classifier and not job.segment.detections_supplied:
            # Below a score of 0, the classifier changes the outcome only for a weakly detected person.
            candidates = [track for track in new_tracks if track.votes or not is_inland(track)]
            candidates += [
                track for track in tentative_tracks if _is_weak_person(track) and track not in new_tracks
            ]
            classified_tracks = [
                *sorted(candidates, key=is_inland),
                *(track for track in tracks if track.number),
            ]
            update_appearances(job, classified_tracks, self._classifier, lambda: thumbnails.keyframe)
            new_tracks = list(filter(has_confirming_score, candidates))
        new_tracks = [track for track in new_tracks if not is_inland(track)]
        lost_tracks = reidentify_tracks(new_tracks, tracks, header.time_s, self._settings)
        for index, track in enumerate(new_tracks):
            if lost_track := lost_tracks.get(track.tracklet_id):
                transfer_identity(track, lost_track)
            else:
                state.confirmed_track_count += 1
                track.id, track.number = (
                    f"{header.run_id}.{header.sequence}.{index}",
                    state.confirmed_track_count,
                )
        _delete_tracks(state, _is_orphaned)

    def _publish_tracks(
        self, job: Job, update: TrackUpdate, thumbnails: ThumbnailRenderer
    ) -> Iterator[Output]:
        """Add the confirmed tracks' events to `update`, yield their alerts, and delete those that ended."""
        segment, state = job.segment, job.state.fuser
        for track in state.tracks:
            if not track.number:
                continue
            if event := create_event(track, segment, thumbnails, self._settings):
                update.events.append(event)
            if segment.frames and track.loss_cause == LOSS_CAUSE_VANISHED and not track.is_merged:
                track.vanished_duration_s += min(segment.header.time_s - job.state.time_s, 1.0)
            for alert in create_alerts(track, segment.header, thumbnails, self._settings, self._zones):
                others = (other for other in state.tracks if other.tracklet_id not in (0, track.tracklet_id))
                add_neighbor_boxes(alert, (predict_box(other, segment.header.time_s) for other in others))
                update.alert_count += 1
                yield alert
        if ended_numbers := {event.number for event in update.events if event.kind == TRACK_EVENT_KIND_END}:
            _delete_tracks(state, lambda track: track.number in ended_numbers)


def _apply_tracklets(segment: Segment, state: FuserState, previous_keyframe_s: float) -> None:
    """Apply the camera motion and the tracklet paths. A tracklet that has no path has ended."""
    to_keyframe, camera = {}, Similarity()
    for frame, motion in zip(reversed(segment.frames), reversed(segment.camera_motion), strict=True):
        to_keyframe[frame.index] = camera
        camera = Similarity.from_message(motion).compose(camera)
    paths = {path.id: path for path in segment.tracklets}
    active_tracks = [track for track in state.tracks if track.number and track.tracklet_id]
    unobserved_people, residuals_px = [], []
    for track in state.tracks:
        warp_track(track, camera)
        warped_center, previous_time_s = Box.from_message(track.box).center, track.last_seen.time_s
        if path := paths.pop(track.tracklet_id, None):
            update_track(track, path, to_keyframe, segment.detections_supplied)
        if ALERT_REASON_PERSON_IN_WATER in track.alerted_reasons:
            if track.last_seen.time_s == previous_time_s:
                unobserved_people.append(track)
            elif previous_time_s == previous_keyframe_s:
                residuals_px.append(Box.from_message(track.box).center - warped_center)
        if not path or path.ended:
            track.tracklet_id = 0
    anchor_unobserved_people(unobserved_people, residuals_px)
    for track in active_tracks:
        track.is_merged = not track.tracklet_id and duplicates.has_active_duplicate(track, active_tracks)
    for path in paths.values():
        if path.signature and not path.ended:
            track = state.tracks.add(tracklet_id=path.id, start_time_s=path.points[-1].time_s)
            update_track(track, path, to_keyframe, segment.detections_supplied)
            track.parent_track_number = duplicates.find_parent_number(track, active_tracks)
    _delete_tracks(state, _is_orphaned)


def _compute_gap(job: Job) -> Gap | None:
    """Return the segment's gap, extended to cover missing segments."""
    segment, start_s, end_s = job.segment, job.state.time_s, job.segment.header.time_s
    if segment.header.sequence != job.state.next_sequence:
        end_s = segment.frames[0].time_s if segment.frames else end_s
        return Gap(cause=GAP_CAUSE_LOST, start_s=start_s, end_s=end_s, detail="segments never arrived")
    return segment.gap if segment.HasField("gap") else None


def _is_weak_person(track: FuserTrack) -> bool:
    return any(
        vote.label == "swimmer" and vote.detection_count >= MIN_WEAK_DETECTION_COUNT for vote in track.votes
    )


def _is_orphaned(track: FuserTrack) -> bool:
    return not track.number and not track.tracklet_id


def _delete_tracks(state: FuserState, predicate: Callable[[FuserTrack], bool]) -> None:
    for index in reversed([index for index, track in enumerate(state.tracks) if predicate(track)]):
        del state.tracks[index]
