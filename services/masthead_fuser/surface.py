"""Keeps the latest water mask aligned with the current keyframe."""

from masthead_shared.frames.surface import Surface
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import FuserState


def update_surface(state: FuserState, segment: Segment) -> Surface | None:
    """Return the surface under the segment's keyframe, or None if the detector has published no mask."""
    camera = Similarity()
    if segment.HasField("surface"):
        state.surface.CopyFrom(segment.surface)
    elif state.HasField("surface"):
        camera = Similarity.from_message(state.surface_motion)
        for motion in segment.camera_motion:
            camera = camera.compose(Similarity.from_message(motion))
    else:
        return None
    state.surface_motion.CopyFrom(camera.to_message())
    return Surface(state.surface, Box.from_frame_size(segment.header.width, segment.header.height), camera)
