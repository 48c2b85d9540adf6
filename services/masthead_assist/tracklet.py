"""One target's short-term state, and its serialization."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from masthead_assist.frame import from_patch, to_patch
from masthead_assist.template import Template
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity, from_point, to_point
from masthead_shared.v1.state_pb2 import TrackletState
from masthead_shared.v1.tracks_pb2 import EVIDENCE_PREDICTED, Evidence

MIN_SIDE_PX = 16.0
"""Gates scale with the target's side down to this, because camera shake does not depend on target size."""


@dataclass
class Tracklet:
    """`TrackletState` in state.proto documents the fields that are saved."""

    id: int
    center: complex
    size: complex
    template: Template
    histogram: bytes
    label: str = ""
    velocity_px_s: complex = 0
    hit_count: int = 1
    time_since_update_s: float = 0.0
    coast_time_s: float = 0.0
    displacements_px: list[complex] = field(default_factory=list)

    # These describe the current frame only, and are not saved.
    evidence: Evidence.ValueType = EVIDENCE_PREDICTED
    predicted_displacement_px: complex = 0
    """Since the previous frame, with the camera motion removed."""
    uncertainty_px: float = 0.0
    """Position uncertainty due to the camera motion estimate and a fast target's turns."""
    was_matched: bool = True
    """Whether it had a match in the previous frame."""
    missed_keyframe: bool = False
    """Whether it had no match on the previous segment's keyframe."""
    past_boxes: Sequence[Box] = ()
    """For a new tracklet, the result of backward tracking, newest first."""

    @property
    def box(self) -> Box:
        return Box(self.center, self.size)

    @property
    def side(self) -> float:
        return max(self.box.side, MIN_SIDE_PX)

    @property
    def is_established(self) -> bool:
        return self.hit_count >= 3

    def warp(self, transform: Similarity) -> None:
        self.center = transform(self.center)
        self.size *= abs(transform.linear)
        self.velocity_px_s *= transform.linear

    @classmethod
    def from_message(cls, message: TrackletState) -> Tracklet:
        template_offset_px = from_point(message.template_offset_px)
        return cls(
            message.id,
            *Box.from_message(message.box),
            Template(from_patch(message.template), message.template_step_px, template_offset_px),
            message.signature,
            message.label,
            from_point(message.velocity_px_s),
            message.hit_count,
            message.time_since_update_s,
            message.coast_time_s,
            list(map(from_point, message.displacements_px)),
            missed_keyframe=message.coast_time_s > 0,
        )

    def to_message(self) -> TrackletState:
        return TrackletState(
            id=self.id,
            box=self.box.to_message(),
            velocity_px_s=to_point(self.velocity_px_s),
            label=self.label,
            hit_count=self.hit_count,
            time_since_update_s=self.time_since_update_s,
            coast_time_s=self.coast_time_s,
            template=to_patch(self.template.pixels),
            template_step_px=self.template.step_px,
            template_offset_px=to_point(self.template.offset_px),
            signature=self.histogram,
            displacements_px=list(map(to_point, self.displacements_px)),
        )
