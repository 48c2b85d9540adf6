import cmath

import numpy as np
import pytest

from masthead.outputs.clock import Clock
from masthead.outputs.merging import merge_observations
from masthead.outputs.settings import OutputSettings
from tests.support.observations import make_observation, make_track_observation


def merge_sources(*observations, **settings):
    """Return the sources of each object."""
    return sorted(item.sources for item in merge_observations(observations, OutputSettings(**settings)))


@pytest.mark.parametrize("longitude", [7.2, 180])
def test_overlapping_error_circles_are_one_object(longitude):
    observations = (
        make_observation("a", -3, longitude=longitude),
        make_observation("b", 4, longitude=longitude),
    )
    assert merge_sources(*observations) == [["a", "b"]]


@pytest.mark.parametrize(
    "second",
    [
        make_observation("b", 11),
        make_observation("b", 0, time_s=901),
        make_observation("b", 0, label="float"),
        make_observation("b", 0, basis="aircraft"),
        make_observation("b", None),
        make_observation("b", 31, radius_m=200),
        make_observation("a", 0),
    ],
    ids=["distant", "late", "other class", "aircraft position", "no position", "inaccurate", "same source"],
)
def test_uncertain_match_is_listed_twice(second):
    assert len(merge_sources(make_observation("a", 0), second)) == 2


def test_unknown_object_merges_with_a_person_but_not_with_a_boat():
    unknown = make_observation("a", 0, label="unknown")
    assert merge_sources(unknown, make_observation("b", 1)) == [["a", "b"]]
    assert merge_sources(unknown, make_observation("b", 1, label="boat")) == [["a"], ["b"]]


def test_weak_detection_does_not_displace_a_confident_one():
    observations = [
        make_observation("a", 0),
        make_observation("a", 3, is_confident=False),
        make_observation("b", 3, time_s=2),
    ]
    objects = merge_observations(observations, OutputSettings())
    assert [(item.name, item.sources) for item in objects] == [
        ("1 swimmer", ["a", "b"]),
        ("2 swimmer?", ["a"]),
    ]


def test_latest_observation_is_chosen_by_clock_and_not_by_input_order():
    observations = [make_observation("late", 1, time_s=60), make_observation("early", 0)]
    (item,) = merge_observations(observations, OutputSettings())
    assert item.latest.source == "late"


def test_group_that_drifted_together_is_matched_beyond_the_error_radii():
    points_m = [0, 9 + 4j, -7 + 13j, 21 - 6j]
    earlier = [make_observation("a", point_m) for point_m in points_m]
    later = [make_observation("b", point_m + 40, time_s=90) for point_m in points_m]
    objects = merge_observations([*earlier, *later], OutputSettings())
    assert [list(item.observations) for item in objects] == [
        list(pair) for pair in zip(earlier, later, strict=True)
    ]
    assert len(merge_sources(earlier[0], later[0])) == 2


@pytest.mark.parametrize("person_count", [3, 6])
def test_row_of_people_that_two_images_show_in_part_loses_nobody(person_count):
    first = [make_observation("a", 6 * index) for index in range(person_count)]
    second = [make_observation("b", 6 * index + 0.5, time_s=2) for index in range(1, person_count + 1)]
    assert len(merge_sources(*first, *second)) == person_count + 1


def test_fast_boat_is_compared_at_simultaneous_times():
    first = make_track_observation("a", lambda time_s: 8 * time_s, 0, 40, label="boat")
    second = make_track_observation("b", lambda time_s: 8 * time_s + 2j, 20, 90, label="boat")
    follower = make_track_observation("b", lambda time_s: 8 * (time_s - 10), 20, 90, label="boat")
    assert merge_sources(first, second) == [["a", "b"]]
    assert merge_sources(first, follower) == [["a"], ["b"]]


def test_local_clock_is_not_compared_with_utc():
    utc = make_observation("a", 0, clock=Clock(utc_s=0))
    assert merge_sources(utc, make_observation("b", 1, clock=Clock(local_s=7200))) == [["a", "b"]]


@pytest.mark.parametrize("seed", range(10))
def test_survey_with_position_errors_and_missed_detections_counts_each_person_once(seed):
    rng = np.random.default_rng(seed)
    grid_m = np.array([complex(east, north) for east in range(0, 90, 15) for north in range(0, 60, 15)])
    people_m = rng.choice(grid_m, 10, replace=False) + rng.uniform(-5, 5, (10, 2)) @ [1, 1j]
    observations, seen = [], set()
    for index in range(30):
        time_s, center_m = 2 * index, complex(9 * (index % 10), 22 * (index // 10))
        bias_m, distortion = (
            rng.normal(0, 1.5, 2) @ [1, 1j],
            cmath.rect(rng.normal(1, 0.03), rng.normal(0, 0.04)),
        )
        for person, start_m in enumerate(people_m):
            offset_m = start_m + 0.15 * time_s - center_m
            if abs(offset_m) < 35 and rng.random() < 0.85:
                point_m, radius_m = (
                    center_m + bias_m + offset_m * distortion,
                    np.hypot(4, 0.12 * abs(offset_m)),
                )
                observations.append(
                    make_observation(f"{index}.jpg", point_m, time_s=time_s, radius_m=radius_m)
                )
                seen.add(person)
    assert len(merge_sources(*observations)) == len(seen)
