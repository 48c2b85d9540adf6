"""The per-frame tracking loop of one stream: predict, search, associate, update, initiate, delete."""

from collections.abc import Sequence

from masthead_assist import camera_motion
from masthead_assist.associator import associate_measurements
from masthead_assist.backward_tracking import track_backward
from masthead_assist.camera_correction import estimate_camera_jump, extract_common_motion
from masthead_assist.deleter import should_delete
from masthead_assist.duplicates import find_duplicate_tracklets
from masthead_assist.fast_targets import associate_fast_targets
from masthead_assist.fixed_marks import FixedMarks
from masthead_assist.frame import TrackerFrame, from_patch, to_patch
from masthead_assist.history import FrameHistory
from masthead_assist.initiator import create_tracklet, list_candidates, select_initiating_measurements
from masthead_assist.local_search import LocalSearch, Match
from masthead_assist.measurements import Measurement
from masthead_assist.predictor import predict_tracklet
from masthead_assist.settings import AssistSettings
from masthead_assist.tracklet import Tracklet
from masthead_assist.updater import fuse_match, update_tracklet
from masthead_shared.arrays import Pixels
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity, from_point, to_point
from masthead_shared.stage import Job
from masthead_shared.v1.state_pb2 import KeyframeState

PERSPECTIVE_ERROR_FRACTION = 0.15
"""Error of a similarity transform when the camera is tilted, as a fraction of the displacement."""


class Tracker:
    """Loads a job's state, processes the segment's frames in order, and writes the state back."""

    def __init__(self, job: Job, settings: AssistSettings) -> None:
        self._settings = settings
        self._state = state = job.state.assist
        self._history = FrameHistory(job)
        self._thumbnail = from_patch(state.thumbnail) if state.HasField("thumbnail") else None
        self._max_gap_s = max(settings.max_gap_s, 3 / (job.segment.header.frame_rate or 1))
        self._pan_px_s = from_point(state.pan_px_s)
        self.frame_bounds = Box.from_frame_size(job.segment.header.width, job.segment.header.height)
        self.tracklets = [Tracklet.from_message(message) for message in state.tracklets]
        self.fixed_marks = FixedMarks(state, self.frame_bounds)
        self.overflow_count = 0
        """The number of measurements that the limits have left without a tracklet."""
        self._should_ignore_marks = settings.ignore_fixed_marks and not job.segment.detections_supplied
        self._telemetry = job.segment.header.telemetry

    def process_frame(
        self, frame: TrackerFrame, time_s: float, measurements: Sequence[Measurement]
    ) -> tuple[Similarity, dict[int, Measurement]]:
        """Return the camera motion into `frame`, and the associated measurements by tracklet id."""
        settings, state, bounds = self._settings, self._state, self.frame_bounds
        elapsed_s = max(time_s - state.frame_time_s, 1e-3)
        if elapsed_s > self._max_gap_s:  # the predictions are invalid; the fuser may re-identify the targets
            self.tracklets = []
        previous_thumbnail, self._thumbnail = self._thumbnail, camera_motion.create_thumbnail(frame)
        if frame.keyframe and self._should_ignore_marks:
            keyframe = KeyframeState(
                time_s=time_s, thumbnail=to_patch(self._thumbnail), telemetry=self._telemetry
            )
            self.fixed_marks.update_marks(frame, keyframe, measurements, self.tracklets)
            measurements = self.fixed_marks.filter_measurements(measurements)
            self.tracklets = self.fixed_marks.filter_tracklets(self.tracklets)
        search = LocalSearch(settings, frame, self._history)
        camera, matches = self._predict_and_search(search, previous_thumbnail, measurements, elapsed_s)
        associations = self._associate_measurements(matches, measurements) if measurements else {}
        camera = self._correct_camera(camera, extract_common_motion(self.tracklets, matches, elapsed_s))
        for tracklet in self.tracklets:
            if match := matches.get(tracklet.id):
                update_tracklet(tracklet, match, associations.get(tracklet.id), frame, elapsed_s)

        selected, overflow_count = select_initiating_measurements(
            list_candidates(measurements, associations), self.tracklets, settings
        )
        self.overflow_count += overflow_count
        for measurement in selected:
            state.last_tracklet_id += 1
            tracklet = create_tracklet(state.last_tracklet_id, measurement)
            self.tracklets.append(tracklet)
            associations[tracklet.id] = measurement
            if self._should_ignore_marks:
                self.fixed_marks.add_candidate(tracklet)
            if tracklet.label and search.is_assisted(tracklet):
                past_frames = self._history.get_past_frames(camera)
                tracklet.past_boxes = list(track_backward(tracklet, past_frames, bounds, settings))
        self.tracklets = [
            tracklet for tracklet in self.tracklets if not should_delete(tracklet, bounds, settings)
        ]

        self._pan_px_s = (camera(bounds.center) - bounds.center) / elapsed_s
        state.frame_time_s = time_s
        self._history.append(frame, camera)
        return camera, associations

    def save_state(self) -> None:
        state = self._state
        del state.tracklets[:], state.recent_motion[:]
        state.tracklets.extend(tracklet.to_message() for tracklet in self.tracklets)
        state.recent_motion.extend(motion.to_message() for motion in self._history.motions)
        state.pan_px_s.CopyFrom(to_point(self._pan_px_s))
        if not state.fixed_marks:
            state.ClearField("last_keyframe")
        if self._thumbnail is not None:
            state.thumbnail.CopyFrom(to_patch(self._thumbnail))

    def _predict_and_search(
        self,
        search: LocalSearch,
        previous_thumbnail: Pixels | None,
        measurements: Sequence[Measurement],
        elapsed_s: float,
    ) -> tuple[Similarity, dict[int, Match]]:
        """Return the camera motion and the matches. The search is repeated after a camera jump."""
        camera, uncertainty_px = self._estimate_camera_motion(previous_thumbnail, elapsed_s)
        for tracklet in self.tracklets:
            predict_tracklet(tracklet, camera, uncertainty_px, elapsed_s)
        matches = search.match_tracklets(self.tracklets, camera)

        max_pan_px_s = self._settings.max_pan_widths_s * self.frame_bounds.size.real
        if search.frame.keyframe and (
            jump := estimate_camera_jump(self.tracklets, matches, measurements, search, max_pan_px_s)
        ):
            camera = self._correct_camera(camera, jump)
            corner_shift_px = abs(camera.linear - 1) * abs(self.frame_bounds.size) / 2
            for tracklet in self.tracklets:
                shift_px = abs(camera(tracklet.center) - tracklet.center)
                tracklet.uncertainty_px = PERSPECTIVE_ERROR_FRACTION * (shift_px + corner_shift_px)
            matches = search.match_tracklets(self.tracklets, camera)
        return camera, matches

    def _estimate_camera_motion(self, previous: Pixels | None, elapsed_s: float) -> tuple[Similarity, float]:
        if previous is None or self._thumbnail is None:
            return Similarity(), 0.0
        translation, uncertainty_px = camera_motion.estimate_from_background(
            previous,
            self._thumbnail,
            self.frame_bounds.size,
            self._pan_px_s * min(elapsed_s, 1.0),
            self.fixed_marks.boxes,
        )
        return Similarity(1, translation), uncertainty_px

    def _correct_camera(self, camera: Similarity, correction: Similarity) -> Similarity:
        for tracklet in self.tracklets:
            tracklet.warp(correction)
        return camera.compose(correction)

    def _associate_measurements(
        self, matches: dict[int, Match], measurements: Sequence[Measurement]
    ) -> dict[int, Measurement]:
        """Return the associations. `matches` is corrected by them in place, and duplicates are removed."""
        associations = associate_measurements(self.tracklets, matches, measurements, self._settings)
        located_ids = matches.keys() | associations.keys()
        associations |= associate_fast_targets(
            [each for each in self.tracklets if each.hit_count == 1 and each.id not in located_ids],
            list_candidates(measurements, associations),
            self._settings.max_speed_widths_s * self.frame_bounds.size.real,
        )
        for tracklet in self.tracklets:
            if measurement := associations.get(tracklet.id):
                matches[tracklet.id] = fuse_match(tracklet, matches.get(tracklet.id), measurement)
        for tracklet in find_duplicate_tracklets(self.tracklets, matches, associations):
            del matches[tracklet.id]
            associations.pop(tracklet.id, None)
        return associations
