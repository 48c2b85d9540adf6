"""Re-identification by the whole pipeline, on rendered video."""

from collections import defaultdict

import pytest

import masthead
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from tests.support.geolocated_runs import create_look_away_scenario

FPS, PAN_AWAY_S, PAN_BACK_S = 5, 6, 26


def compute_center(box):
    x, y, width, height = box
    return complex(x + width / 2, y + height / 2)


def collect_track_numbers(seed, directory):
    """Return each swimmer's track number before and after the camera pans away, by target id."""
    scenario = create_look_away_scenario(
        seed, width=640, height=360, fps=FPS, swimmers=4, away_from_s=PAN_AWAY_S, duration_s=31
    )
    flight = Flight(scenario)
    before, after = defaultdict(int), defaultdict(int)
    for track in masthead.track(write_flight(flight, directory)):
        if track.event in ("start", "update"):
            center = compute_center(track.box)
            for truth in flight.truth(track.latest.frame):
                if abs(center - compute_center(truth.box)) < 20:
                    (before if track.latest.time_s < PAN_BACK_S else after)[truth.target_id] = track.number
    return dict(before), {swimmer: after[swimmer] for swimmer in before}


@pytest.mark.slow
def test_swimmers_keep_their_ids_through_twenty_seconds_out_of_view(tmp_path):
    before, after = collect_track_numbers(0, tmp_path)
    assert len(before) >= 3
    assert after == before
