"""The assist stage: runs the tracker over a segment and attaches the tracklets' paths."""

from collections.abc import Sequence

from masthead_assist.frame import TrackerFrame
from masthead_assist.measurements import collect_measurements
from masthead_assist.settings import AssistSettings
from masthead_assist.tracker import Tracker
from masthead_assist.tracklet import Tracklet
from masthead_shared.geometry.boxes import Box
from masthead_shared.stage import FrameRequirement, Job, Output, compute_version
from masthead_shared.v1.segment_pb2 import Segment, TrackletPath
from masthead_shared.v1.tracks_pb2 import EVIDENCE_STILLNESS


class Assist:
    name = "assist"
    frame_requirement = FrameRequirement.ALL_FRAMES

    def __init__(self, settings: AssistSettings) -> None:
        self._settings = settings
        self.version = compute_version(settings)

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        for job in jobs:
            if job.segment.frames:
                self._track_segment(job)
        return [job.segment for job in jobs]

    def _track_segment(self, job: Job) -> None:
        segment = job.segment
        tracker = Tracker(job, self._settings)
        paths = {tracklet.id: TrackletPath(id=tracklet.id) for tracklet in tracker.tracklets}
        for reference, buffer in zip(segment.frames, job.frames, strict=True):
            frame = TrackerFrame.from_buffer(buffer, segment.luma_reduction or 1)
            measurements = (
                collect_measurements(segment, frame, self._settings) if buffer is job.keyframe else []
            )
            camera, associations = tracker.process_frame(frame, reference.time_s, measurements)
            segment.camera_motion.append(camera.to_message())
            for tracklet in tracker.tracklets:
                if tracklet.id not in paths:
                    paths[tracklet.id] = _create_path(tracklet, segment, tracker.frame_bounds)
                path = paths[tracklet.id]
                box = tracklet.box.clip(tracker.frame_bounds).to_message()
                path.points.add(
                    frame=reference.index, time_s=reference.time_s, box=box, evidence=tracklet.evidence
                )
                if measurement := associations.get(tracklet.id):
                    path.MergeFrom(TrackletPath(detection=measurement.detection, region=measurement.region))
                    path.signature = tracklet.histogram
        tracker.save_state()
        segment.overflow_count += tracker.overflow_count
        segment.fixed_mark_count = tracker.fixed_marks.established_count

        active_ids = {tracklet.id for tracklet in tracker.tracklets}
        for path in paths.values():
            path.ended = path.id not in active_ids
        segment.tracklets.extend(paths.values())


def _create_path(tracklet: Tracklet, segment: Segment, frame_bounds: Box) -> TrackletPath:
    """Return the path of a tracklet that started on the keyframe, with its points from backward tracking."""
    references = [*segment.earlier, *segment.frames[:-1]]
    path = TrackletPath(id=tracklet.id)
    for reference, past_box in reversed(list(zip(reversed(references), tracklet.past_boxes, strict=False))):
        box = past_box.clip(frame_bounds).to_message()
        path.points.add(frame=reference.index, time_s=reference.time_s, box=box, evidence=EVIDENCE_STILLNESS)
    return path
