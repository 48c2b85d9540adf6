import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import VARIANTS, Scenario, Target
from masthead_shared.geometry import boxes

SMALL_FRAME = {"width": 640, "height": 360}
CALM_SEA = {**SMALL_FRAME, "sea_state": 0, "glint": 0}
seeds = st.integers(0, 2**32)


def create_flight(*targets, **overrides):
    return Flight(Scenario(**{**CALM_SEA, "camera": "hover", "targets": targets, **overrides}))


def subtract_background(flight, index):
    empty = Flight(flight.scenario.model_copy(update={"targets": ()}))
    return cv2.absdiff(flight.picture(index), empty.picture(index)).max(axis=2)


def to_ecef(latitude, longitude):
    a, b = 6378137.0, 6356752.314245
    phi, lam = math.radians(latitude), math.radians(longitude)
    n = a * a / math.hypot(a * math.cos(phi), b * math.sin(phi))
    up = np.array([math.cos(phi) * math.cos(lam), math.cos(phi) * math.sin(lam), math.sin(phi)])
    east = np.array([-math.sin(lam), math.cos(lam), 0])
    return n * up * (1, 1, (b / a) ** 2), east, np.cross(up, east)


@settings(max_examples=8)
@given(seeds, st.integers(32, 500), st.integers(32, 400), st.integers(1, 100_000))
def test_frame_depends_only_on_scenario_and_index(seed, half_width, half_height, index):
    scenario = Scenario(seed=seed, width=2 * half_width, height=2 * half_height, sea_state=1, glint=1)
    used_flight = Flight(scenario)
    used_flight.picture(index + 77)
    frame = used_flight.picture(index)
    assert frame.shape == (scenario.height, scenario.width, 3)
    assert np.array_equal(frame, Flight(scenario).picture(index))


def test_seeds_give_different_water():
    colors = {create_flight(seed=seed).picture(0).mean(axis=(0, 1)).round().tobytes() for seed in range(4)}
    assert len(colors) == 4


@pytest.mark.parametrize(("kind", "variant"), [(kind, name) for kind in VARIANTS for name in VARIANTS[kind]])
def test_ground_truth_box_fits_rendered_target(kind, variant):
    target = Target(kind=kind, variant=variant, east_m=1, north_m=-0.5, course_deg=55)
    flight = create_flight(target, heading_deg=200, width=320, height=320)
    (truth,) = flight.truth(9)
    difference = subtract_background(flight, 9)
    x, y, width, height = (round(side) for side in truth.box)
    assert truth.label == kind
    body = np.where(
        difference > 25, difference, 0
    )  # The ripples around a target are fainter, and outside its box.
    assert body[y : y + height, x : x + width].sum() > 0.85 * body.sum()
    assert boxes.compute_coverage(np.array([truth.box]), np.array([cv2.boundingRect(difference)])) > 0.99
    assert boxes.compute_iou(np.array([truth.box]), np.array([cv2.boundingRect(body)])) > 0.55


def test_target_is_drawn_within_a_fraction_of_a_pixel_of_its_truth():
    flight = create_flight(
        Target(kind="float", variant="ring", east_m=3.33, north_m=2.07, scale=3), camera="pan"
    )
    for index in (0, 115, 400):
        (truth,) = flight.truth(index)
        ring = cv2.moments(np.uint8(flight.picture(index)[..., 0] > 130))
        center = (ring["m10"] / ring["m00"] + 0.5, ring["m01"] / ring["m00"] + 0.5)
        assert center == pytest.approx(truth.center_px, abs=0.4)


@settings(max_examples=20)
@given(
    st.floats(-70, 70),
    st.sampled_from([7.2, -122.4, 180, -179.99999]),
    st.floats(0, 359.9),
    st.floats(30, 120),
    st.integers(0, 600),
)
def test_ray_through_a_target_meets_its_true_position(latitude, longitude, heading_deg, height_m, index):
    buoy = Target(kind="float", east_m=3, north_m=-2, speed_m_s=0.1)
    flight = create_flight(
        buoy, camera="pan", latitude=latitude, longitude=longitude, heading_deg=heading_deg, height_m=height_m
    )
    camera, (truth,), (position,) = flight.telemetry(index), flight.truth(index), flight.positions(index)
    m_per_px = camera.height_m * math.tan(math.radians(camera.horizontal_fov_deg / 2)) / 320
    right_m, forward_m = (truth.center_px[0] - 320) * m_per_px, (180 - truth.center_px[1]) * m_per_px
    sin, cos = math.sin(math.radians(camera.heading_deg)), math.cos(math.radians(camera.heading_deg))
    nadir, east, north = to_ecef(camera.latitude, camera.longitude)
    hit = nadir + east * (right_m * cos + forward_m * sin) + north * (forward_m * cos - right_m * sin)
    assert np.linalg.norm(hit - to_ecef(position.latitude, position.longitude)[0]) < 0.002
    assert -180 <= position.longitude <= 180
    assert (camera.height_m, camera.pitch_deg) == pytest.approx((height_m, 90))


@pytest.mark.parametrize(("size", "min_size_px"), [(SMALL_FRAME, 14), ({}, 18)])
@pytest.mark.parametrize("seed", range(3))
def test_default_targets_stay_in_view_at_a_useful_size(seed, size, min_size_px):
    flight = Flight(Scenario(seed=seed, duration_s=60, fps=2, **size))
    truths = [truth for index in range(len(flight)) for truth in flight.truth(index)]
    assert len(truths) > 0.97 * len(flight) * len(flight.targets)
    unclipped_swimmers = [
        truth for truth in truths if truth.label == "swimmer" and truth.visible_fraction > 0.99
    ]
    assert min(max(truth.box[2:]) for truth in unclipped_swimmers) >= min_size_px


def test_target_keeps_its_course_and_speed():
    flight = create_flight(Target(kind="boat", course_deg=90, speed_m_s=2))
    start, end = (flight.positions(index)[0] for index in (0, 90))
    origin, east, north = to_ecef(start.latitude, start.longitude)
    displacement = to_ecef(end.latitude, end.longitude)[0] - origin
    assert (displacement @ east, displacement @ north) == pytest.approx((6, 0), abs=0.001)


def test_interpolating_between_keyframes_misses_a_weaving_target():
    flight = Flight(Scenario(**CALM_SEA, camera="hover", swimmers=2, weaving=1))
    paths = np.array([[truth.center_px for truth in flight.truth(index)[:2]] for index in range(61)])
    keyframes = paths[::6]
    error_px = np.linalg.norm((keyframes[:-1] + keyframes[1:]) / 2 - paths[3::6], axis=2).max(axis=0)
    assert error_px[0] > 3
    assert error_px[1] < 0.5


def test_target_is_visible_only_between_appears_s_and_sinks_s():
    flight = create_flight(Target(kind="swimmer", variant="life-jacket", appears_s=1, sinks_s=2))
    assert [index for index in range(90) if flight.truth(index)] == list(range(30, 60))
    assert [subtract_background(flight, index).any() for index in (24, 30, 59, 66)] == [0, 1, 1, 0]


def test_look_away_camera_leaves_for_configured_duration_and_returns():
    flight = Flight(Scenario(**SMALL_FRAME, camera="look-away", heading_deg=130, fps=1, duration_s=32))
    visible_counts = [len(flight.truth(index)) for index in range(32)]
    assert (visible_counts[5], set(visible_counts[8:29]), visible_counts[31]) == (9, {0}, 9)
    assert len(flight.positions(15)) == 9


def test_panning_is_mostly_slow_and_sometimes_fast():
    flight = create_flight(Target(kind="float"), camera="pan")
    path = np.array([flight.truth(index)[0].center_px for index in range(450)])
    steps_px = np.linalg.norm(np.diff(path, axis=0), axis=1)
    assert np.median(steps_px) < 1
    assert 3 < steps_px.max() < 12


def test_waves_bias_optical_flow_under_hovering_camera():
    flight = create_flight(sea_state=0.2)
    before, after = (cv2.cvtColor(flight.picture(index), cv2.COLOR_RGB2GRAY) for index in (0, 3))
    flow = cv2.DISOpticalFlow.create().calc(before, after, None)
    assert np.linalg.norm(np.median(flow, axis=(0, 1))) > 1.5


@pytest.mark.parametrize(("weather", "later_index"), [({"glint": 1}, 10), ({"sea_state": 1}, 90)])
def test_glint_and_whitecaps_are_transient(weather, later_index):
    flight = create_flight(**weather)
    first_mask, later_mask = (flight.picture(index)[..., 0] > 170 for index in (0, later_index))
    assert first_mask.sum() > 100
    assert (first_mask & later_mask).sum() < 0.3 * first_mask.sum()
    assert create_flight().picture(0)[..., 0].max() < 170


def test_moving_boat_leaves_a_wake_astern():
    flight = create_flight(Target(kind="boat", variant="motorboat", course_deg=90, speed_m_s=4))
    x, _, width, _ = (round(side) for side in flight.truth(0)[0].box)
    foam = subtract_background(flight, 0) > 60
    assert foam[:, : x - 10].sum() > 500
    assert not foam[:, x + width + 10 :].any()
