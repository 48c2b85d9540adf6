import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.reading import Reading
from masthead_ingest.telemetry.timeline import TelemetryTimeline
from masthead_shared.v1.header_pb2 import Header, Telemetry


def create_stamped_header(time_s, *readings, size=(1920, 1080), **settings):
    header = Header(time_s=time_s, width=size[0], height=size[1])
    TelemetryTimeline(IngestSettings(**settings), readings).stamp_header(header)
    return header


@given(st.floats(0, 360), st.floats(-170, 170), st.floats(0, 1))
def test_angles_are_interpolated_along_the_shorter_arc(start, rotation, fraction):
    ends = [math.remainder(angle, 360) for angle in (start, start + rotation)]
    readings = [Reading(time_s, 10, angle, heading_deg=angle) for time_s, angle in enumerate(ends)]
    telemetry = create_stamped_header(fraction, *readings).telemetry
    for angle in telemetry.heading_deg, telemetry.longitude:
        assert math.remainder(angle - start - fraction * rotation, 360) == pytest.approx(0, abs=1e-6)


def test_long_gap_is_not_interpolated_and_extrapolation_increases_the_error():
    readings = Reading(0, 54, 7), Reading(1, 54, 7), Reading(11, 55, 8)
    assert not create_stamped_header(6, *readings).HasField("telemetry")
    extrapolated, interpolated = (
        create_stamped_header(1.8, *readings).telemetry,
        create_stamped_header(0.5, *readings).telemetry,
    )
    assert extrapolated.latitude == 54
    assert extrapolated.errors.position_m > 2 * interpolated.errors.position_m


def test_lost_fix_is_not_interpolated_toward_zero():
    assert (
        create_stamped_header(1, Reading(0, 54, 7), Reading(1, 0, 0), Reading(2, 54, 7)).telemetry.latitude
        == 54
    )


def test_heading_error_increases_while_the_camera_rotates():
    assert (
        create_stamped_header(
            0.5, Reading(0, heading_deg=0), Reading(1, heading_deg=90)
        ).telemetry.errors.heading_deg
        > 9
    )


def test_local_clock_is_published_only_with_its_offset():
    reading = Reading(0, 54, 7, local_s=36_000)
    assert not create_stamped_header(0, reading).HasField("capture_time")
    assert (
        create_stamped_header(0.5, reading, utc_offset_h=5.5).capture_time.ToJsonString()
        == "1970-01-01T04:30:00.500Z"
    )


def test_user_supplies_pitch_lens_and_takeoff_height_but_never_a_heading():
    reading = Reading(0, 54, 7, above_takeoff_m=-5, zoom=2)
    telemetry = create_stamped_header(0, reading, pitch_deg=60, lens_mm=8.75, takeoff_height_m=45).telemetry
    assert (telemetry.height_m, telemetry.pitch_deg, telemetry.horizontal_fov_deg) == pytest.approx(
        (40, 60, 90)
    )
    assert not telemetry.HasField("heading_deg")


def test_portrait_frame_has_a_narrower_field_of_view():
    fov_deg = create_stamped_header(
        0, Reading(0, focal_length_mm=17.5), size=(500, 1000)
    ).telemetry.horizontal_fov_deg
    assert fov_deg == pytest.approx(53.13, abs=0.01)


@given(st.permutations(range(8)))
def test_readings_may_arrive_in_any_order_and_old_ones_are_evicted(order):
    timeline = TelemetryTimeline(IngestSettings())
    for second in order:
        timeline.add(Reading.from_message(second, Telemetry(height_m=10 * second, pitch_deg=math.nan)))
    timeline.evict_before(6.5)
    assert timeline.interpolate(6.5) == Reading(6.5, height_m=65)
    assert timeline.interpolate(0) == Reading(0)
