"""The last few frames, and the camera motion between them."""

from collections.abc import Sequence
from functools import cached_property

from masthead_assist.frame import TrackerFrame
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.stage import EARLIER_FRAME_COUNT, Job

PastFrames = Sequence[tuple[TrackerFrame, Similarity]]
"""Earlier frames, oldest first, each with the transform from the current frame's coordinates to its own."""


class FrameHistory:
    """Frames from before the segment are fetched from the frame store on first use."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._segment_frames: list[TrackerFrame] = []
        self.motions = [Similarity.from_message(motion) for motion in job.state.assist.recent_motion]
        """The camera motion into each earlier frame, oldest first."""

    def append(self, frame: TrackerFrame, camera: Similarity) -> None:
        self._segment_frames.append(frame)
        self.motions = [*self.motions[1 - EARLIER_FRAME_COUNT :], camera]

    def get_past_frames(self, camera: Similarity) -> PastFrames:
        """`camera` is the camera motion into the current frame."""
        frames = self._segment_frames
        if len(frames) < EARLIER_FRAME_COUNT:
            frames = self._frames_before_segment + frames
        past_frames, to_past = [], camera.invert()
        for frame, motion in zip(reversed(frames), reversed(self.motions), strict=False):
            past_frames.append((frame, to_past))
            to_past = to_past.compose(motion.invert())
        return past_frames[::-1]

    @cached_property
    def _frames_before_segment(self) -> list[TrackerFrame]:
        """Empty if any of them has been evicted from the frame store."""
        segment = self._job.segment
        buffers = self._job.store.get([frame.key for frame in segment.earlier])
        frames = [TrackerFrame.from_buffer(buffer, segment.luma_reduction) for buffer in buffers if buffer]
        return frames if len(frames) == len(buffers) else []
