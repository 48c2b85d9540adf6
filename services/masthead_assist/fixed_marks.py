"""Recognizes dirt, sensor defects and on-screen text, which stay fixed in the image while the scene moves.

Every new tracklet is a candidate until it first moves by a fraction of a pixel or changes its appearance.
Anything that floats does so almost at once, even under a hovering camera or a gimbal that follows it.
"""

from collections.abc import Sequence
from enum import Enum, auto

from masthead_assist.frame import TrackerFrame, from_patch, to_patch
from masthead_assist.measurements import Measurement
from masthead_assist.scene_motion import detect_scene_motion
from masthead_assist.template import Template
from masthead_assist.tracklet import Tracklet
from masthead_shared.geometry import boxes
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import from_point, to_point
from masthead_shared.v1.state_pb2 import AssistState, FixedMarkState, KeyframeState

MAX_MARK_COUNT = 100
MAX_SHARP_OFFSET, MIN_SHARP_NCC = 0.15, 0.75
"""The water behind a sharp mark lowers its NCC, but does not shift the peak. In template pixels."""
MAX_BLURRED_OFFSET_SIDES, MIN_BLURRED_NCC = 0.035, 0.95
"""The water behind a blurred mark shifts the peak, but hardly lowers its NCC."""
ESTABLISHED_TOLERANCE_FACTOR = 2
ESTABLISHED_SCENE_MOTION_S = 1.5
"""After this, a mark survives a change, such as a new digit or an object that passes behind it."""
MAX_UNMATCHED_S = 2.0
MAX_ORPHAN_AGE_S = 1.0
"""A candidate outlives its tracklet for this long, because a fast pan moves a tracklet out of the frame."""
MIN_IOU = 0.25
GIMBAL_TARGET_RADIUS_FRACTION = 0.06
"""A gimbal keeps its target at the frame's center. Nothing within this fraction of the width is a mark."""
MAX_HOVER_SPEED_SIDES_S = 1.0
MIN_OBJECT_SCORE = 0.7
"""A candidate that is detected with this score is an object, however still it is."""


class _Comparison(Enum):
    FIXED = auto()
    MOVED = auto()
    CHANGED = auto()


class FixedMarks:
    """Reads and modifies the marks in `state`."""

    def __init__(self, state: AssistState, frame_bounds: Box) -> None:
        self._state, self._frame_bounds = state, frame_bounds
        self._released_boxes: list[Box] = []

    @property
    def boxes(self) -> list[Box]:
        """The boxes of the confirmed marks."""
        return [Box.from_message(mark.box) for mark in self._state.fixed_marks if mark.is_confirmed]

    @property
    def established_count(self) -> int:
        return sum(_is_established(mark) and not mark.unmatched_s for mark in self._state.fixed_marks)

    def update_marks(
        self,
        frame: TrackerFrame,
        keyframe: KeyframeState,
        measurements: Sequence[Measurement],
        tracklets: Sequence[Tracklet],
    ) -> None:
        """Test each mark and candidate against a new keyframe."""
        state, tracklet_ids = self._state, {tracklet.id for tracklet in tracklets}
        elapsed_s = max(keyframe.time_s - state.last_keyframe.time_s, 1e-3)
        detected_boxes = [
            each.box for each in measurements if each.detection and each.detection.score >= MIN_OBJECT_SCORE
        ]
        self._released_boxes = []
        for index, mark in reversed(list(enumerate(state.fixed_marks))):
            box = Box.from_message(mark.box)
            mark.age_s += elapsed_s
            comparison = _compare_mark(mark, frame)
            mark.unmatched_s = 0 if comparison is _Comparison.FIXED else mark.unmatched_s + elapsed_s
            if _is_established(mark):
                is_object = comparison is _Comparison.MOVED
            else:
                is_object = comparison is not _Comparison.FIXED or _overlaps_any(box, detected_boxes)
            is_orphaned = not mark.is_confirmed and mark.tracklet_id not in tracklet_ids
            if is_object and mark.is_confirmed:
                self._released_boxes.append(box)
            if (
                is_object
                or mark.unmatched_s > MAX_UNMATCHED_S
                or (is_orphaned and mark.age_s > MAX_ORPHAN_AGE_S)
            ):
                del state.fixed_marks[index]
        if any(not _is_established(mark) for mark in state.fixed_marks):
            # Traveling waves resemble a pan, but only a pan also moves the objects known to be afloat.
            speeds = self._list_object_speeds(measurements, elapsed_s)
            if min(speeds, default=MAX_HOVER_SPEED_SIDES_S) >= MAX_HOVER_SPEED_SIDES_S:
                is_pan_certain = bool(speeds) or keyframe.telemetry.HasField("heading_deg")
                exempt_boxes = [] if is_pan_certain else [each.box for each in measurements if each.detection]
                self._confirm_marks(keyframe, elapsed_s, exempt_boxes)
        state.last_keyframe.CopyFrom(keyframe)

    def filter_measurements(self, measurements: Sequence[Measurement]) -> list[Measurement]:
        """Drop the measurements of marks. A mark with an object behind it has changed, and drops nothing."""
        marks = [mark for mark in self._state.fixed_marks if mark.is_confirmed and not mark.unmatched_s]
        mark_boxes = [Box.from_message(mark.box) for mark in marks]
        return [each for each in measurements if not _overlaps_any(each.box, mark_boxes)]

    def filter_tracklets(self, tracklets: Sequence[Tracklet]) -> list[Tracklet]:
        mark_ids = {mark.tracklet_id for mark in self._state.fixed_marks if mark.is_confirmed}
        return [tracklet for tracklet in tracklets if tracklet.id not in mark_ids]

    def add_candidate(self, tracklet: Tracklet) -> None:
        """Add a new tracklet, unless it may be the gimbal's target or is on a mark that was released."""
        bounds, template = self._frame_bounds, tracklet.template
        if (
            len(self._state.fixed_marks) < MAX_MARK_COUNT
            and abs(tracklet.center - bounds.center) > GIMBAL_TARGET_RADIUS_FRACTION * bounds.size.real
            and not _overlaps_any(tracklet.box, self._released_boxes)
        ):
            self._state.fixed_marks.add(
                tracklet_id=tracklet.id,
                box=tracklet.box.to_message(),
                template=to_patch(template.pixels),
                template_step_px=template.step_px,
                template_offset_px=to_point(template.offset_px),
            )

    def _list_object_speeds(self, measurements: Sequence[Measurement], elapsed_s: float) -> list[float]:
        """Return a lower bound on each classified object's image speed, in sides per second."""
        state, bounds = self._state, self._frame_bounds
        mark_ids = {mark.tracklet_id for mark in state.fixed_marks}
        previous_boxes = [
            Box.from_message(each.box) for each in state.tracklets if each.label and each.id not in mark_ids
        ]
        return [
            min(abs(each.box.center - box.center) for each in measurements) / elapsed_s / max(box.side, 1)
            for box in previous_boxes
            if measurements
            and abs(box.center - bounds.center) > GIMBAL_TARGET_RADIUS_FRACTION * bounds.size.real
        ]

    def _confirm_marks(self, keyframe: KeyframeState, elapsed_s: float, exempt_boxes: Sequence[Box]) -> None:
        """A new candidate is confirmed before the fuser can report it. An older one needs more evidence."""
        marks = self._state.fixed_marks
        mark_boxes = [Box.from_message(mark.box) for mark in marks]
        has_moved = detect_scene_motion(
            self._state.last_keyframe, keyframe, mark_boxes, self._frame_bounds.size
        )
        for mark, box, has_scene_moved in zip(marks, mark_boxes, has_moved, strict=True):
            mark.scene_motion_s += elapsed_s * (has_scene_moved and not _overlaps_any(box, exempt_boxes))
            mark.is_confirmed |= mark.scene_motion_s >= min(0.4 * mark.age_s, ESTABLISHED_SCENE_MOTION_S)


def _is_established(mark: FixedMarkState) -> bool:
    return mark.scene_motion_s >= ESTABLISHED_SCENE_MOTION_S


def _compare_mark(mark: FixedMarkState, frame: TrackerFrame) -> _Comparison:
    template = Template(from_patch(mark.template), mark.template_step_px, from_point(mark.template_offset_px))
    box = Box.from_message(mark.box)
    peak = template.find_peak(frame, box.center, radius_px=0)
    factor = ESTABLISHED_TOLERANCE_FACTOR if _is_established(mark) else 1
    offset_px, ncc = abs(peak.center - box.center) / factor, 1 - (1 - peak.score) / factor
    if offset_px <= MAX_SHARP_OFFSET * template.step_px and ncc >= MIN_SHARP_NCC:
        return _Comparison.FIXED
    if ncc < MIN_BLURRED_NCC:
        return _Comparison.CHANGED
    return _Comparison.FIXED if offset_px <= MAX_BLURRED_OFFSET_SIDES * box.side else _Comparison.MOVED


def _overlaps_any(box: Box, others: Sequence[Box]) -> bool:
    return bool(others) and bool(
        (boxes.compute_iou(boxes.stack_boxes([box]), boxes.stack_boxes(others)) > MIN_IOU).any()
    )
