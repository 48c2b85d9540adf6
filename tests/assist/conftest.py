import cv2
import numpy as np
import pytest

from masthead_assist.settings import AssistSettings
from masthead_assist.stage import Assist
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry import boxes
from masthead_shared.stage import apply_segments
from masthead_shared.v1.segment_pb2 import Segment

WIDTH, HEIGHT, SIDE = 640, 360, 20
JACKET_COLORS = [(230, 60, 40), (240, 210, 50), (30, 30, 40), (230, 120, 30), (200, 60, 160)]


def render_water(seed):
    noise = np.random.default_rng(seed).normal(0, 40, (HEIGHT, WIDTH)).astype(np.float32)
    return (cv2.GaussianBlur(noise, (0, 0), 2)[..., None] + (50, 110, 120)).astype(np.uint8)


def draw_swimmer(image, index, center, _frame):
    x, y = round(center.real * 16), round(center.imag * 16)
    cv2.ellipse(image, (x, y), (9 * 16, 7 * 16), 0, 0, 360, JACKET_COLORS[index % 5], -1, cv2.LINE_AA, 4)
    cv2.circle(image, (x + 64, y - 48), 4 * 16, (220, 180, 150), -1, cv2.LINE_AA, 4)


@pytest.fixture
def run_assist():
    """Return a function that runs assist on synthetic targets and returns each tracklet's points.

    `get_centers(time_s)` lists the targets' centers, with None for an absent target. Unless `static_water`
    is set, the background is uncorrelated between frames and gives no camera motion estimate.
    """

    def run_stage(
        get_centers,
        duration_s,
        *,
        fps=30,
        is_detected=lambda time_s, index: True,
        draw=draw_swimmer,
        static_water=False,
        water_speed_px_s=0,
        score=0.9,
        telemetry=None,
        on_segment=lambda segment: None,
        **settings,
    ):
        stage, store, states, paths = Assist(AssistSettings(**settings)), MemoryFrameStore(), {}, {}
        segment, sequence, earlier = Segment(), 0, []
        for frame in range(round(duration_s * fps) + 1):
            time_s, rgb = frame / fps, render_water(0 if static_water else frame)
            rgb = np.roll(rgb, round(water_speed_px_s * time_s), axis=1)
            visible = [
                (index, center) for index, center in enumerate(get_centers(time_s)) if center is not None
            ]
            for index, center in visible:
                draw(rgb, index, center, frame)
            buffer, is_keyframe = FrameBuffer.from_rgb(rgb), frame % max(fps // 5, 1) == 0
            store.put({str(frame): buffer if is_keyframe else FrameBuffer(buffer.luma, has_color=False)})
            segment.frames.add(index=frame, time_s=time_s, key=str(frame))
            if not is_keyframe:
                continue
            header = {"sequence": sequence, "time_s": time_s, "width": WIDTH, "height": HEIGHT}
            segment.MergeFrom(Segment(header=header, earlier=earlier, luma_reduction=1))
            for index, center in visible:
                if is_detected(time_s, index):
                    box = boxes.to_message([center.real - SIDE / 2, center.imag - SIDE / 2, SIDE, SIDE])
                    segment.detections.add(box=box, label="swimmer", score=score)
            segment.MergeFrom(Segment(header={"telemetry": telemetry}))
            on_segment(apply_segments(stage, [segment], states, store)[0])
            for path in segment.tracklets:
                paths.setdefault(path.id, []).extend(path.points)
            earlier = [*earlier, *segment.frames][-5:]
            segment, sequence = Segment(), sequence + 1
        return list(paths.values())

    return run_stage
