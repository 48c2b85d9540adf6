"""Renders thumbnails from a job's keyframe."""

from functools import cached_property

from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.thumbnails import render_thumbnail
from masthead_shared.stage import Job
from masthead_shared.v1 import geometry_pb2


class ThumbnailRenderer:
    """Most segments need no thumbnail, so the keyframe is fetched on first use."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def render_jpeg(self, box: geometry_pb2.Box) -> bytes:
        """Return empty bytes if the keyframe has been evicted, so that an alert is never delayed by it."""
        return b"" if self.keyframe is None else render_thumbnail(self.keyframe.rgb, box)

    @cached_property
    def keyframe(self) -> FrameBuffer | None:
        frames = self._job.segment.frames
        return self._job.store.get([frames[-1].key])[0] if frames else None
