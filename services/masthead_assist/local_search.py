"""Searches one frame near each tracklet's prediction, by stillness and by motion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from masthead_assist import motion, stillness
from masthead_assist.frame import TrackerFrame
from masthead_assist.history import FrameHistory
from masthead_assist.settings import AssistSettings
from masthead_assist.tracklet import Tracklet
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.v1.tracks_pb2 import EVIDENCE_MOTION, EVIDENCE_STILLNESS, Evidence

MAX_RADIUS_SIDES = 4.0


class Match(NamedTuple):
    """A tracklet's measured position in the current frame."""

    center: complex
    evidence: Evidence.ValueType


@dataclass
class LocalSearch:
    settings: AssistSettings
    frame: TrackerFrame
    history: FrameHistory

    def is_assisted(self, tracklet: Tracklet) -> bool:
        labels = self.settings.assisted_labels
        return self.settings.enabled and (not labels or tracklet.label in labels)

    def match_tracklets(self, tracklets: Sequence[Tracklet], camera: Similarity) -> dict[int, Match]:
        """Return the matches by tracklet id. `camera` is the camera motion into the current frame."""
        return {
            tracklet.id: match for tracklet in tracklets if (match := self._match_tracklet(tracklet, camera))
        }

    def _match_tracklet(self, tracklet: Tracklet, camera: Similarity) -> Match | None:
        # A luma-only search must not recover a target that the last keyframe's color search rejected.
        if not self.is_assisted(tracklet) or (tracklet.missed_keyframe and not self.frame.keyframe):
            return None
        # A new tracklet's velocity is not yet estimated, so its prediction is less accurate.
        growth_sides_s = self.settings.gate_growth_sides_s * (1 if len(tracklet.displacements_px) > 2 else 3)
        side = tracklet.side
        radius_px = (0.3 + growth_sides_s * tracklet.coast_time_s) * side + tracklet.uncertainty_px
        radius_px = min(radius_px, MAX_RADIUS_SIDES * side)
        if self.settings.motion_first:
            return self._match_motion(tracklet, camera, radius_px) or self._match_stillness(
                tracklet, radius_px
            )
        return self._match_stillness(tracklet, radius_px) or self._match_motion(tracklet, camera, radius_px)

    def _match_stillness(self, tracklet: Tracklet, radius_px: float) -> Match | None:
        center = stillness.locate_target(tracklet, self.frame, radius_px, self.settings)
        return None if center is None else Match(center, EVIDENCE_STILLNESS)

    def _match_motion(self, tracklet: Tracklet, camera: Similarity, radius_px: float) -> Match | None:
        is_moving = abs(tracklet.velocity_px_s) >= self.settings.min_speed_sides_s * tracklet.side
        if not (tracklet.is_established and is_moving):
            return None
        past_frames = self.history.get_past_frames(camera)
        center = motion.locate_target(tracklet, self.frame, past_frames, radius_px, self.settings)
        return None if center is None else Match(center, EVIDENCE_MOTION)
