import cmath
import math

import cv2
import numpy as np

from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.tracks_pb2 import EVIDENCE_MOTION, EVIDENCE_PREDICTED, EVIDENCE_STILLNESS

GROUP_CENTERS = [150 + 100j, 260 + 120j, 200 + 220j, 330 + 250j, 120 + 260j]


def compute_errors_px(points, get_centers, index=0):
    return np.array(
        [abs(Box.from_message(point.box).center - get_centers(point.time_s)[index]) for point in points]
    )


def get_weaving_centers(time_s):
    return [complex(100 + 40 * time_s, 180 + 14 * math.sin(2 * math.pi * 1.7 * time_s))]


def test_weaving_target_is_measured_in_every_frame(run_assist):
    (points,) = run_assist(get_weaving_centers, 3)
    assert [point.frame for point in points] == list(range(91))
    assert EVIDENCE_PREDICTED not in {point.evidence for point in points}
    ys = np.array([get_weaving_centers(frame / 30)[0].imag for frame in range(91)])
    interpolated = np.interp(range(91), range(0, 91, 6), ys[::6])
    assert compute_errors_px(points, get_weaving_centers).max() < 1.5 < 5 < np.abs(interpolated - ys).max()


def test_points_between_keyframes_are_predicted_without_assistance(run_assist):
    (points,) = run_assist(lambda time_s: [complex(100 + 20 * time_s, 180)], 1, enabled=False)
    assert {point.evidence for point in points if point.frame % 6} == {EVIDENCE_PREDICTED}


def test_stillness_tracks_swimmer_through_three_seconds_of_misses(run_assist):
    (points,) = run_assist(get_weaving_centers, 5, is_detected=lambda time_s, _: not 1.5 < time_s < 4.5)
    assert {point.evidence for point in points[50:130]} == {EVIDENCE_STILLNESS}
    assert compute_errors_px(points, get_weaving_centers).max() < 3


def test_motion_tracks_fast_target_with_changing_appearance(run_assist):
    def draw_random_pattern(image, _index, center, frame):
        pattern = np.random.default_rng(frame).choice([170, 255], (5, 5, 1)).astype(np.uint8)
        x, y = round(center.real) - 10, round(center.imag) - 10
        image[y : y + 20, x : x + 20] = cv2.resize(pattern, (20, 20))[..., None]

    def get_centers(time_s):
        return [complex(60 + 70 * time_s, 180)]

    (points,) = run_assist(
        get_centers,
        2.4,
        draw=draw_random_pattern,
        static_water=True,
        is_detected=lambda time_s, _: time_s < 1.5,
        ncc_threshold=1,
        ncc_supported_threshold=1,
    )
    assert {point.evidence for point in points[45:]} == {EVIDENCE_MOTION}
    assert compute_errors_px(points[45:], get_centers).max() < 8


def test_submerged_target_is_not_tracked_on_empty_water(run_assist):
    (points,) = run_assist(lambda time_s: [300 + 180j if time_s < 2 else None], 5)
    assert {point.evidence for point in points if point.time_s >= 2} == {EVIDENCE_PREDICTED}
    assert points[-1].time_s < 3.1


def test_paper_any_cue_rule_keeps_tracking_empty_water(run_assist):
    def draw_faint_target(image, _index, center, _frame):
        cv2.circle(image, (round(center.real), round(center.imag)), 3, (220, 180, 150), -1)

    def get_sinking_centers(time_s):
        return [300 + 180j if time_s < 2 else None]

    (points,) = run_assist(
        get_sinking_centers, 4, fps=5, draw=draw_faint_target, any_cue_suffices=True, histogram_threshold=0.9
    )
    assert points[-1].time_s == 4
    (points,) = run_assist(get_sinking_centers, 4, fps=5, draw=draw_faint_target)
    assert points[-1].time_s < 3.1


def test_swimmers_keep_ids_through_fast_pan_with_rotation(run_assist):
    def get_centers(time_s):
        pan_progress = min(max(time_s - 2, 0), 1)
        return [
            (center - 220 - 180j) * cmath.exp(0.3j * pan_progress) + 220 + 180j + 220 * pan_progress
            for center in GROUP_CENTERS
        ]

    paths = run_assist(
        get_centers, 5, fps=2, is_detected=lambda time_s, index: not (2 < time_s < 4 and index == 1)
    )
    assert len(paths) == len(GROUP_CENTERS)
    for index, points in enumerate(paths):
        assert len(points) == 11
        assert compute_errors_px(points, get_centers, index).max() < 5


def test_crossing_targets_do_not_swap_ids(run_assist):
    def get_centers(time_s):
        return [complex(200 + 50 * time_s, 175), complex(400 - 50 * time_s, 185)]

    first, second = run_assist(get_centers, 4)
    assert compute_errors_px(first, get_centers, 0)[-1] < 2
    assert compute_errors_px(second, get_centers, 1)[-1] < 2
