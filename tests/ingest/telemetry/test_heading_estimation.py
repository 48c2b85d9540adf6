import math

import numpy as np
import pytest

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import open_source
from tests.ingest.telemetry.synthetic_flight import DURATION_S, FPS, SyntheticFlight, stamp_header, write_csv
from tests.support.clips import write_video


def create_flight(**overrides):
    defaults = {"height_m": 50, "heading_deg": 150, "pitch_deg": 90, "velocity_m_s": 6 - 4j}
    return SyntheticFlight(
        1, has_video=True, has_sensor_errors=False, surface_velocity_m_s=0, **defaults | overrides
    )


@pytest.mark.parametrize("pitch_deg", [90, 45])
@pytest.mark.parametrize("turn_deg_s", [0, -10])
def test_heading_is_estimated_in_sideways_flight(tmp_path, pitch_deg, turn_deg_s):
    flight = create_flight(pitch_deg=pitch_deg, turn_deg_s=turn_deg_s, heading_deg=220)
    info = flight.open_source(write_csv(tmp_path, flight, heading_deg=None))
    assert "estimated from the GPS track" in info.warnings[0]
    for time_s in 0, 3, DURATION_S:
        assert stamp_header(info, time_s).telemetry.heading_deg == pytest.approx(
            220 + turn_deg_s * time_s, abs=3
        )


@pytest.mark.parametrize(
    "overrides",
    [
        {"velocity_m_s": 0.5},
        {"render_frame": lambda time_s: np.full((180, 320), 90, np.uint8)},
        {"render_frame": lambda time_s: create_flight().render_frame(0)},
        {
            "render_frame": lambda time_s: np.random.default_rng(round(5 * time_s)).integers(
                0, 255, (180, 320), np.uint8
            )
        },
    ],
    ids=["hover", "featureless", "frozen", "glint"],
)
def test_no_heading_is_invented(tmp_path, overrides):
    flight = create_flight(**overrides)
    info = flight.open_source(write_csv(tmp_path, flight, heading_deg=None))
    assert not stamp_header(info, 3).telemetry.HasField("heading_deg")


def test_reversed_heading_is_corrected_by_the_image(tmp_path):
    flight = create_flight()
    info = flight.open_source(write_csv(tmp_path, flight, heading_deg=330))
    assert stamp_header(info, 3).telemetry.heading_deg == pytest.approx(150, abs=3)
    assert "from the heading that the image's motion implies" in info.warnings[0]


def test_wrong_height_is_reported(tmp_path):
    flight = create_flight()
    info = flight.open_source(write_csv(tmp_path, flight, above_takeoff_m=20))
    assert stamp_header(info, 3).telemetry.errors.height_m > 30 / 1.96
    assert "Check --takeoff-height" in info.warnings[0]


def test_correct_telemetry_is_never_contradicted(tmp_path):
    for seed in range(30):
        flight = SyntheticFlight(seed, has_video=True)
        assert flight.open_source(write_csv(tmp_path, flight)).warnings == ()


def test_estimate_from_a_video_does_not_depend_on_the_start_time(tmp_path):
    flight = create_flight()
    frames = [np.dstack([flight.render_frame(index / FPS)] * 3) for index in range(DURATION_S * FPS)]
    video = write_video(tmp_path / "flight.mp4", frames, fps=FPS)
    write_csv(tmp_path, flight, heading_deg=None)
    sequential, resumed = (open_source(video, IngestSettings()).info for _ in range(2))
    headers = [stamp_header(sequential, second) for second in range(6)]
    assert stamp_header(resumed, 5) == headers[5]
    assert stamp_header(resumed, 1) == headers[1]
    assert all(abs(math.remainder(header.telemetry.heading_deg - 150, 360)) < 3 for header in headers)
