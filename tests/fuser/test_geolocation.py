import pytest

from masthead_fuser.reidentifier import reidentify_tracks
from masthead_fuser.settings import FuserSettings
from masthead_loadtest.simulator.scenario import Target
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_LOST
from masthead_shared.v1.state_pb2 import FuserTrack
from masthead_shared.v1.tracks_pb2 import LOSS_CAUSE_LEFT_VIEW, TRACK_EVENT_KIND_LOST
from tests.support.geolocated_runs import SHARED_HISTOGRAM, GeolocatedRun, create_look_away_scenario


def list_events(run):
    return [event for update in run.updates for event in update.events]


def test_five_identical_swimmers_keep_their_ids_through_twenty_seconds_out_of_view():
    runs = [GeolocatedRun(create_look_away_scenario(seed)) for seed in range(10)]
    assert all(len(run.numbers_by_target) == 5 for run in runs)
    assert sum(all(len(ids) == 1 for ids in run.numbers_by_target.values()) for run in runs) >= 9


def test_without_telemetry_there_are_no_positions():
    run = GeolocatedRun(create_look_away_scenario(0, duration_s=3), telemetry=False)
    assert list_events(run)
    assert not any(message.HasField("position") for message in list_events(run) + run.alerts)
    assert not any(update.HasField("searched") for update in run.updates)


def test_swimmer_out_of_view_keeps_last_position_and_raises_loss_alert_only_on_return():
    swimmer = Target(kind="swimmer", east_m=-5, north_m=4, sinks_s=15)
    run = GeolocatedRun(create_look_away_scenario(1, targets=(swimmer,), duration_s=38))
    (lost,) = (event for event in list_events(run) if event.kind == TRACK_EVENT_KIND_LOST)
    (alert,) = (alert for alert in run.alerts if alert.reason == ALERT_REASON_PERSON_LOST)
    assert lost.loss_cause == LOSS_CAUSE_LEFT_VIEW
    assert alert.header.time_s > 32
    assert alert.position == lost.position
    assert run.compute_error_m(lost.position, swimmer) < lost.position.error_radius_m < 10


def test_other_swimmer_far_from_a_lost_one_gets_a_new_id():
    first, second = (
        Target(kind="swimmer", east_m=-15, sinks_s=15),
        Target(kind="swimmer", east_m=15, appears_s=20),
    )
    assert GeolocatedRun(create_look_away_scenario(2, targets=(first, second))).numbers_by_target == {
        0: [1],
        1: [2],
    }


@pytest.mark.parametrize(("kind", "speed_m_s", "course_deg"), [("swimmer", 1, 200), ("boat", 5, 80)])
def test_speed_and_course_are_over_the_ground_while_the_camera_pans(kind, speed_m_s, course_deg):
    target = Target(kind=kind, east_m=-20, speed_m_s=speed_m_s, course_deg=course_deg)
    events = list_events(
        GeolocatedRun(create_look_away_scenario(3, targets=(target,), camera="pan", duration_s=8))
    )
    assert not events[0].position.HasField("speed_m_s")
    assert events[-1].position.speed_m_s == pytest.approx(speed_m_s, rel=0.25)
    assert events[-1].position.course_deg == pytest.approx(course_deg, abs=15)
    assert events[-1].position.size_m == pytest.approx(1.2, rel=0.1)


def test_stationary_object_has_no_course():
    last = list_events(
        GeolocatedRun(
            create_look_away_scenario(4, targets=(Target(kind="float"),), camera="pan", duration_s=10)
        )
    )[-1]
    assert last.position.speed_m_s < 0.2
    assert not last.position.HasField("course_deg")


def test_saving_the_state_after_every_segment_changes_nothing():
    assert (
        GeolocatedRun(create_look_away_scenario(5), restore=True).updates
        == GeolocatedRun(create_look_away_scenario(5)).updates
    )


@pytest.mark.parametrize(
    ("lost_label", "new_label", "expected"), [("swimmer", "boat", True), ("boat", "swimmer", False)]
)
def test_mislabeled_track_can_take_a_person_id_but_a_person_takes_no_boat_id(lost_label, new_label, expected):
    votes = [
        {"label": lost_label, "score_sum": 0.5, "detection_count": 1},
        {"label": new_label, "score_sum": 2, "detection_count": 3},
    ]
    fields = {"box": {"width": 30, "height": 30}, "histogram": SHARED_HISTOGRAM}
    world = {"position": {"basis": "POSITION_BASIS_RAY", "error_radius_m": 5}, "is_box_projected": True}
    lost = FuserTrack(number=1, label=lost_label, world=world, **fields)
    new = FuserTrack(tracklet_id=2, start_time_s=20, votes=votes, world=world, **fields)
    assert bool(reidentify_tracks([new], [lost, new], 21, FuserSettings())) == expected


@pytest.mark.parametrize("seed", range(4))
def test_swimmers_who_drift_in_a_current_keep_their_ids_through_twenty_seconds_out_of_view(seed):
    targets = tuple(
        Target(
            kind="swimmer",
            east_m=10 * index - 20,
            north_m=3 * (-1) ** index,
            speed_m_s=0.35,
            course_deg=80 * seed,
        )
        for index in range(5)
    )
    run = GeolocatedRun(create_look_away_scenario(seed, targets=targets))
    assert [len(numbers) for numbers in run.numbers_by_target.values()] == [1] * 5
