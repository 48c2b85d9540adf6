import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapely import Polygon

from masthead_shared.geolocation import earth
from masthead_shared.geolocation.camera import Camera
from masthead_shared.geolocation.footprint import compute_footprint
from masthead_shared.geolocation.locate import locate_boxes
from masthead_shared.geolocation.uncertainty import DEFAULT_ERRORS
from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.position_pb2 import POSITION_BASIS_AIRCRAFT, POSITION_BASIS_RAY

CENTER = 1000 + 500j
# Meters per degree of latitude and of longitude, from the tables for WGS84.
DEGREE_M = {0: (110_574, 111_320), 45: (111_132, 78_847), 60: (111_412, 55_800)}


def create_header(**telemetry):
    """A 90 degree lens on 2000 px has a focal length of 1000 px: 10 px/m from a height of 100 m."""
    pose = {"height_m": 100, "heading_deg": 0, "pitch_deg": 90, "horizontal_fov_deg": 90}
    return Header(width=2000, height=1000, telemetry={"latitude": 45, "longitude": 10, **pose, **telemetry})


def locate_pixel(pixel=CENTER, side=20, is_person=True, **telemetry):
    return locate_boxes(
        create_header(**telemetry), [Box(pixel, complex(side, side / 2)).to_message()], [is_person]
    )[0]


def compute_offset_m(position, latitude=45, longitude=10):
    north_m, east_m = DEGREE_M[abs(latitude)]
    east_deg = math.remainder(position.longitude - longitude, 360)
    return complex(east_deg * east_m, (position.latitude - latitude) * north_m)


@pytest.mark.parametrize(
    ("pixel", "telemetry", "expected_m"),
    [
        (CENTER, {}, 0),
        (1300 + 100j, {}, 30 + 40j),
        (1300 + 100j, {"heading_deg": 90}, 40 - 30j),
        (1300 + 100j, {"heading_deg": 180}, -30 - 40j),
        (1300 + 100j, {"heading_deg": 270}, -40 + 30j),
        (1300 + 100j, {"horizontal_fov_deg": 53.1301}, 15 + 20j),  # 2x zoom
        (CENTER, {"pitch_deg": 45}, 100j),
        (CENTER, {"pitch_deg": 30, "heading_deg": 135}, 122.47 - 122.47j),  # 100 / tan 30
        (1000 + 0j, {"pitch_deg": 45}, 300j),  # 100 / tan(45 - atan 0.5)
        (1500 + 500j, {"pitch_deg": 30}, 100 + 173.21j),  # half the slant range of 200 to the right
        (1500 + 500j, {"pitch_deg": 45, "roll_deg": 90}, 33.33j),  # the image's x axis points down
    ],
)
def test_positions_match_hand_computed_offsets(pixel, telemetry, expected_m):
    position = locate_pixel(pixel, **telemetry)
    assert position.basis == POSITION_BASIS_RAY
    assert compute_offset_m(position) == pytest.approx(expected_m, abs=0.03)


@pytest.mark.parametrize(("latitude", "longitude"), [(-45, -70), (0, 0.0001), (-60, 179.9999), (60, -180)])
@pytest.mark.parametrize(("pixel", "expected_m"), [(1300 + 100j, 30 + 40j), (700 + 900j, -30 - 40j)])
def test_positions_are_correct_in_every_hemisphere_and_at_the_antimeridian(
    latitude, longitude, pixel, expected_m
):
    position = locate_pixel(pixel, latitude=latitude, longitude=longitude)
    assert -180 <= position.longitude <= 180
    assert compute_offset_m(position, latitude, longitude) == pytest.approx(expected_m, abs=0.01)


def test_distant_rays_account_for_earth_curvature():
    # By the sine rule: R (asin((R + h) / R cos 10°) - 80°) = 11,400 m, where a flat sea gives 11,343 m.
    assert compute_offset_m(locate_pixel(height_m=2000, pitch_deg=10)).imag == pytest.approx(11_400, abs=3)


def test_size_follows_from_range():
    assert locate_pixel().size_m == pytest.approx(2)
    assert locate_pixel(pitch_deg=30).size_m == pytest.approx(4)


@pytest.mark.parametrize("telemetry", [{"pitch_deg": 4}, {"pitch_deg": -10}, {"latitude": None}])
def test_no_position_near_the_horizon_or_without_a_fix(telemetry):
    assert locate_pixel(**telemetry) is None


@given(st.floats(0, 360), st.floats(35, 90), st.floats(-20, 20), st.floats(0, 2000), st.floats(0, 1000))
def test_projecting_a_position_returns_to_its_pixel(heading, pitch, roll, x, y):
    camera = Camera.from_header(create_header(heading_deg=heading, pitch_deg=pitch, roll_deg=roll))
    offsets_m = camera.project_to_water(np.array([complex(x, y)]))
    if np.isfinite(offsets_m[0]):
        assert camera.project_to_pixels(offsets_m)[0][0] == pytest.approx(complex(x, y), abs=1e-3)


def test_water_behind_the_camera_projects_outside_the_frame():
    pixels, _ = Camera.from_header(create_header(pitch_deg=10)).project_to_pixels(
        np.array([-500j, -100j, 5 - 30j])
    )
    assert (pixels.imag > 1000).all()


def compute_true_offset_m(pixel, height_m, heading_deg, pitch_deg, roll_deg=0.0, focal_px=1000.0):
    """An independent reference implementation, in aircraft axes (forward, right, down) over a flat sea."""
    ray = [focal_px, (pixel - CENTER).real, (pixel - CENTER).imag]
    north, east, down = Rotation.from_euler("ZYX", [heading_deg, -pitch_deg, roll_deg], degrees=True).apply(
        ray
    )
    return complex(east, north) * height_m / down


@pytest.mark.parametrize(("height_m", "pitch_deg"), [(15, 90), (120, 90), (60, 45), (40, 20), (100, 12)])
def test_error_radius_contains_95_percent_of_true_positions(height_m, pitch_deg, record_property):
    rng, errors, inside = np.random.default_rng(0), DEFAULT_ERRORS, []
    for _ in range(500):
        pixel, heading_deg = complex(*rng.uniform([0, 500], [2000, 1000])), rng.uniform(0, 360)
        truth_m = compute_true_offset_m(pixel, height_m, heading_deg, pitch_deg)
        east, north, height, heading, pitch, roll, lens = rng.normal(size=7)
        position = locate_pixel(
            pixel,
            latitude=45 + north * errors.position_m / DEGREE_M[45][0],
            longitude=10 + east * errors.position_m / DEGREE_M[45][1],
            height_m=height_m + height * errors.height_m,
            heading_deg=heading_deg + heading * errors.heading_deg,
            pitch_deg=pitch_deg + pitch * errors.tilt_deg,
            roll_deg=roll * errors.tilt_deg,
            horizontal_fov_deg=math.degrees(2 * math.atan(1 + lens * errors.lens_share)),
        )
        inside.append(abs(compute_offset_m(position) - truth_m) <= position.error_radius_m)
    record_property("inside", np.mean(inside))
    assert 0.90 <= np.mean(inside) <= 0.99


@given(
    st.sets(st.sampled_from(["heading_deg", "pitch_deg", "horizontal_fov_deg", "height_m"]), min_size=1),
    st.floats(5, 400),
    st.floats(45, 90),
    st.floats(900, 8000),
    st.floats(0, 2000),
    st.floats(0, 1000),
)
def test_without_a_full_pose_the_aircrafts_radius_contains_the_target(missing, height, pitch, focal_px, x, y):
    truth_m = compute_true_offset_m(complex(x, y), height, 70, pitch, focal_px=focal_px)
    side_px = 1.8 * focal_px / math.hypot(abs(truth_m), height)
    fov_deg = math.degrees(2 * math.atan(1000 / focal_px))
    telemetry = {"height_m": height, "heading_deg": 70, "pitch_deg": pitch, "horizontal_fov_deg": fov_deg}
    position = locate_pixel(complex(x, y), side_px, **telemetry | dict.fromkeys(missing))
    assert (position.basis, position.latitude, position.longitude) == (POSITION_BASIS_AIRCRAFT, 45, 10)
    assert position.error_radius_m > abs(truth_m)


def test_pitch_and_lens_shrink_the_aircrafts_radius():
    unknown = {"heading_deg": None, "pitch_deg": None}
    assert locate_pixel(1300 + 100j, **unknown, horizontal_fov_deg=None).error_radius_m > 30_000
    assert locate_pixel(1300 + 100j, **unknown).error_radius_m < 250
    assert 50 < locate_pixel(1300 + 100j, heading_deg=None).error_radius_m < 60


def compute_searched_polygon(**telemetry):
    footprint = compute_footprint(create_header(**telemetry), 0.15)
    return footprint and Polygon([(z.real, z.imag) for z in map(compute_offset_m, footprint.corners)])


def test_footprint_is_the_whole_frame_at_low_height_and_absent_at_excessive_height():
    assert compute_searched_polygon().bounds == pytest.approx((-100, -50, 100, 50), abs=0.02)
    assert compute_searched_polygon().exterior.is_ccw
    assert compute_searched_polygon(height_m=160) is None
    assert compute_searched_polygon(heading_deg=None) is None


def test_oblique_footprint_ends_at_the_resolution_limit():
    far_m = compute_searched_polygon(height_m=30, pitch_deg=15).bounds[3]
    camera = Camera.from_header(create_header(height_m=30, pitch_deg=15))
    pixel = camera.project_to_pixels(np.array([far_m * 1j]))[0][0]
    origin, right, below = camera.project_to_water(np.array([pixel, pixel + 1, pixel + 1j]))
    assert math.sqrt(abs(right - origin) * abs(below - origin)) == pytest.approx(0.15, rel=0.02)


@given(st.floats(-85, 85), st.floats(-180, 180), st.complex_numbers(max_magnitude=5000))
def test_compute_offsets_inverts_apply_offsets(latitude, longitude, offset):
    coordinates = earth.apply_offsets(latitude, longitude, np.array([offset]))
    assert earth.compute_offsets(latitude, longitude, *coordinates)[0] == pytest.approx(offset, abs=0.01)
