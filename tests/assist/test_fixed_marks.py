import cmath

import cv2
import pytest

from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity
from tests.assist.conftest import draw_swimmer

PAN = {"static_water": True, "water_speed_px_s": -60, "score": 0.6}
MARK_CENTERS = [100 + 60j, 540 + 80j, 120 + 300j, 520 + 290j]
HOVER_TELEMETRY = {"latitude": 54.3, "longitude": 7.2, "heading_deg": 10, "pitch_deg": 90}


def draw_dirt(image, _index, center, _frame):
    x, y = round(center.real), round(center.imag)
    cv2.circle(image, (x, y), 8, (20, 20, 20), -1)
    image[y - 14 : y + 14, x - 14 : x + 14] = cv2.blur(image[y - 14 : y + 14, x - 14 : x + 14], (5, 5))


def draw_text(image, _index, center, _frame):
    cv2.putText(image, "42", (round(center.real) - 10, round(center.imag) + 5), 0, 0.5, (255, 255, 255), 2)


@pytest.mark.parametrize("fps", [5, 15])
@pytest.mark.parametrize("draw_mark", [draw_dirt, draw_text])
def test_marks_end_on_their_second_keyframe_and_do_not_bias_camera_motion(run_assist, draw_mark, fps):
    def draw(image, index, center, frame):
        (draw_mark if index else draw_swimmer)(image, index, center, frame)

    segments = []
    swimmer, *marks = run_assist(
        lambda time_s: [complex(400 - 60 * time_s, 140), *MARK_CENTERS],
        2,
        fps=fps,
        draw=draw,
        on_segment=segments.append,
        **PAN,
    )
    assert len(swimmer) == 2 * fps + 1
    assert len(marks) == segments[-1].fixed_mark_count == len(MARK_CENTERS)
    assert max(points[-1].time_s for points in marks) < 0.2
    camera = Similarity.from_message(segments[-1].camera_motion[-1])
    assert camera(320 + 180j) == pytest.approx(320 - 60 / fps + 180j, abs=1.5)


@pytest.mark.parametrize(
    ("get_center", "options"),
    [
        pytest.param(lambda _: 320 + 180j, {}, id="gimbal target at the center"),
        pytest.param(lambda time_s: 150 + 90j + cmath.exp(5j * time_s), {}, id="bobbing by one pixel"),
        pytest.param(lambda _: 150 + 90j, {}, id="alone among traveling waves, without telemetry"),
        pytest.param(lambda _: 150 + 90j, {"score": 0.75}, id="detected with a high score"),
        pytest.param(lambda _: 150 + 90j, {"telemetry": HOVER_TELEMETRY}, id="waves under a hover"),
        pytest.param(lambda _: 150 + 90j, {"water_speed_px_s": 0}, id="calm water under a hover"),
    ],
)
def test_swimmer_who_stays_in_one_part_of_the_image_is_tracked(run_assist, get_center, options):
    (points,) = run_assist(lambda time_s: [get_center(time_s)], 2, fps=5, **PAN | options)
    assert [point.frame for point in points] == list(range(11))


@pytest.mark.parametrize("still_s", [0.5, 2])
def test_object_taken_for_a_mark_is_tracked_once_it_drifts(run_assist, still_s):
    def get_centers(time_s):
        return [150 + 90j + 2 * max(time_s - still_s, 0)]

    points = run_assist(get_centers, still_s + 2, fps=5, **PAN)[-1]
    assert points[0].time_s <= still_s + 1
    assert points[-1].time_s == pytest.approx(still_s + 2, abs=0.11)


def test_swimmer_keeps_id_while_passing_behind_a_mark(run_assist):
    def draw(image, index, center, frame):
        (draw_text if index else draw_swimmer)(image, index, center, frame)

    swimmer, *_ = run_assist(
        lambda time_s: [complex(270 - 60 * time_s, 92), 150 + 90j], 3, fps=5, draw=draw, **PAN
    )
    assert Box.from_message(swimmer[-1].box).center == pytest.approx(90 + 92j, abs=3)
