import cmath

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_assist import camera_motion
from masthead_assist.frame import TrackerFrame
from masthead_assist.motion import compute_tortuosity
from masthead_assist.stillness import compute_orb_ratio

points = st.complex_numbers(max_magnitude=200)


def create_texture(seed, shape):
    noise = np.random.default_rng(seed).normal(128, 150, shape).astype(np.float32)
    return cv2.GaussianBlur(noise, (0, 0), 1.5).clip(0, 255).astype(np.uint8)


@given(st.integers(0, 999), points, st.floats(-0.2, 0.2))
def test_registration_recovers_camera_motion_despite_missing_and_false_candidates(seed, shift, angle):
    rng = np.random.default_rng(seed)
    cells = rng.choice(40, 8, replace=False)
    targets = cells % 8 * 200 + cells // 8 * 200j + rng.uniform(0, 120, 8) + 1j * rng.uniform(0, 120, 8)
    expected = (targets - 800 - 500j) * cmath.exp(1j * angle) + 800 + 500j + shift
    candidates = rng.permutation([*expected[:6], 40 + 900j, 1500 + 30j])
    motion = camera_motion.register_points(targets, np.full(8, 12.0), candidates, np.full((8, 8), 0.8), 450)
    assert np.abs(motion(targets) - expected).max() < 6


@given(st.integers(-40, 40), st.integers(-24, 24))
def test_static_background_gives_the_translation(x, y):
    background = create_texture(0, (500, 800))
    previous, current = (
        TrackerFrame(background[70 - v : 430 - v, 80 - u : 720 - u], 1, None) for u, v in [(0, 0), (x, y)]
    )
    estimate = camera_motion.estimate_from_background(
        *map(camera_motion.create_thumbnail, (previous, current)), 640 + 360j, 0
    )
    assert abs(estimate.translation - complex(x, y)) < 4


def test_blank_frame_falls_back_to_the_predicted_translation():
    blank = camera_motion.create_thumbnail(TrackerFrame(np.zeros((360, 640), np.uint8), 1, None))
    assert camera_motion.estimate_from_background(blank, blank, 640 + 360j, 3j).translation == 3j


def test_tortuosity_distinguishes_a_path_from_jitter():
    assert compute_tortuosity([2, 2, 2]) == pytest.approx(1)
    assert compute_tortuosity([2, -2, 2j, -1j]) == pytest.approx(7)


def test_orb_matches_a_rotated_pattern_and_rejects_another():
    pattern = create_texture(1, (32, 32))
    assert (
        compute_orb_ratio(pattern, np.rot90(pattern).copy())
        > 0.2
        > compute_orb_ratio(pattern, create_texture(2, (32, 32)))
    )
    assert compute_orb_ratio(np.zeros((8, 8), np.uint8), np.zeros((8, 8), np.uint8)) == 0
