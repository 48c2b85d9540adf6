"""The gateway's state under scripted messages and verdicts, with a fake clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_gateway.schemas import VerdictRequest
from masthead_gateway.settings import GatewaySettings
from masthead_gateway.state import revisions
from masthead_gateway.state.store import GatewayState
from masthead_gateway.verdicts.decisions import create_verdict
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from masthead_shared.v1.alerts_pb2 import (
    ALERT_REASON_PERSON_LOST,
    ALERT_REASON_WATCHED_CLASS,
    ALERT_REASON_ZONE_ENTERED,
)
from masthead_shared.v1.console_pb2 import JournalEntry
from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED, GAP_CAUSE_OUTAGE, Gap
from masthead_shared.v1.streams_pb2 import STREAM_STATE_NOT_LOOKING, StreamStatus

SWIMMER, BOAT, FOAM = (
    ScriptedTarget(1),
    ScriptedTarget(2, "boat", x=200),
    ScriptedTarget(3, "unknown", x=900, color=5),
)
DAY_S = 86_400


class StateHarness:
    def __init__(self):
        self.now_s = 1e9
        self.state = GatewayState(GatewaySettings(), clock=lambda: self.now_s)
        self.flight: ScriptedFlight = self.create_flight()

    def create_flight(self, stream="flight", **options) -> ScriptedFlight:
        return ScriptedFlight(stream, clock=lambda: self.now_s, **options)

    def apply_messages(self, *messages):
        for message in messages:
            self.state.apply(message)
        return messages[-1]

    def apply_verdict(self, alert, decision, person=False):
        verdict = create_verdict(alert, VerdictRequest(decision=decision, person=person), "ana")
        verdict.time.FromSeconds(int(self.now_s))
        self.state.apply(JournalEntry(verdict=verdict))

    def advance_clock(self, duration_s=0.6):
        self.now_s += duration_s
        return self.state.get_changes()[0]

    def get_deprioritized_numbers(self):
        return {alert.track_number for alert in self.advance_clock().alerts if alert.look_alike}


@pytest.fixture
def harness():
    return StateHarness()


def test_update_timeout_reports_not_looking_and_loses_tracks(harness: StateHarness):
    harness.apply_messages(harness.flight.observe_targets(BOAT))
    assert (harness.advance_clock().flights[0].state, harness.advance_clock().tracks[0].state) == (
        "looking",
        "tracked",
    )
    snapshot = harness.advance_clock(3)
    assert (snapshot.flights[0].state, snapshot.tracks[0].loss_cause) == ("not_looking", "not_looking")


@pytest.mark.parametrize("cause", [GAP_CAUSE_OUTAGE, GAP_CAUSE_DAMAGED])
def test_outage_is_reported_immediately_and_counted_once(harness: StateHarness, cause):
    harness.apply_messages(harness.flight.observe_targets())
    for end_s in 2, 5:
        harness.apply_messages(
            harness.flight.report_gap(Gap(cause=cause, start_s=1, end_s=end_s, detail="no signal"))
        )
    (flight,) = harness.advance_clock().flights
    assert (flight.state, flight.detail, flight.not_analysed_s) == ("not_looking", "no signal", 4)


def test_stream_without_frames_reports_status_detail(harness: StateHarness):
    status = StreamStatus(run_id="run", stream="mast", state=STREAM_STATE_NOT_LOOKING, detail="opening")
    status.publish_time.FromSeconds(int(harness.now_s))
    status.valid_until.FromSeconds(int(harness.now_s) + 3)
    harness.apply_messages(status)
    assert [(flight.state, flight.detail) for flight in harness.advance_clock().flights] == [
        ("not_looking", "opening")
    ]


def test_publisher_clock_skew_does_not_extend_validity(harness: StateHarness):
    harness.apply_messages(ScriptedFlight(clock=lambda: harness.now_s + 3600).observe_targets())
    assert harness.advance_clock(4).flights[0].state == "not_looking"


def test_ended_track_is_removed_but_person_is_retained_until_closed(harness: StateHarness):
    flight = harness.flight
    alert = harness.apply_messages(flight.observe_targets(SWIMMER, BOAT), flight.create_alert(SWIMMER))
    harness.apply_messages(flight.lose_targets(SWIMMER, BOAT, is_ended=True), flight.end_run())
    (person,) = harness.advance_clock(100).tracks
    assert person.compute_radius_m(harness.now_s) == pytest.approx(5 + 0.5 * 100, abs=0.2)
    harness.apply_verdict(alert, "confirmed")
    assert [track.id for track in harness.advance_clock(30 * DAY_S).tracks] == [person.id]
    harness.apply_verdict(alert, "closed")
    assert not harness.advance_clock().tracks
    harness.apply_verdict(alert, "new")
    assert harness.advance_clock().tracks
    harness.apply_verdict(alert, "closed")
    snapshot = harness.advance_clock(DAY_S)
    assert not (snapshot.tracks or snapshot.alerts or snapshot.flights or snapshot.areas)


def test_object_marked_as_person_is_retained(harness: StateHarness):
    alert = harness.apply_messages(harness.flight.observe_targets(FOAM), harness.flight.create_alert(FOAM))
    harness.apply_verdict(alert, "confirmed", person=True)
    harness.apply_messages(
        harness.flight.create_alert(FOAM, ALERT_REASON_WATCHED_CLASS), harness.flight.end_run()
    )
    snapshot = harness.advance_clock(DAY_S)
    assert [track.person for track in snapshot.tracks] == [True]
    assert [each.id for each in snapshot.alerts if not each.superseded] == [alert.id]


def test_dismissing_unknown_object_does_not_suppress_its_person_alert(harness: StateHarness):
    harness.apply_verdict(harness.apply_messages(harness.flight.create_alert(FOAM)), "dismissed")
    harness.apply_messages(
        harness.flight.create_alert(ScriptedTarget(FOAM.number)),
        harness.flight.create_alert(FOAM, ALERT_REASON_ZONE_ENTERED),
    )
    listed = {
        (alert.reason, alert.decision) for alert in harness.advance_clock().alerts if not alert.superseded
    }
    assert listed == {("person_in_water", "new"), ("zone_entered", "new")}


def test_person_lost_alert_reopens_closed_person(harness: StateHarness):
    flight = harness.flight
    harness.apply_verdict(
        harness.apply_messages(flight.observe_targets(SWIMMER), flight.create_alert(SWIMMER)), "closed"
    )
    harness.apply_messages(
        flight.lose_targets(SWIMMER), flight.create_alert(SWIMMER, ALERT_REASON_PERSON_LOST)
    )
    assert [(track.state, track.decision) for track in harness.advance_clock().tracks] == [("lost", "new")]


def test_second_loss_with_a_lower_rank_replaces_the_answered_one(harness: StateHarness):
    first = harness.apply_messages(harness.flight.create_alert(SWIMMER, ALERT_REASON_PERSON_LOST))
    harness.apply_verdict(first, "closed")
    harness.apply_messages(harness.flight.observe_targets(SWIMMER))
    second = harness.flight.create_alert(SWIMMER, ALERT_REASON_PERSON_LOST)
    second.id, second.rank = f"{first.id}.1", first.rank - 0.2
    harness.apply_messages(second)
    listed = [(alert.id, alert.decision) for alert in harness.advance_clock().alerts if not alert.superseded]
    assert listed == [(second.id, "new")]


def test_positions_are_null_without_telemetry(harness: StateHarness):
    flight = harness.create_flight(telemetry=False)
    harness.apply_messages(flight.observe_targets(SWIMMER), flight.create_alert(SWIMMER))
    snapshot = harness.advance_clock()
    assert (snapshot.tracks[0].position, snapshot.alerts[0].position, snapshot.areas) == (None, None, [])


def test_dismissal_deprioritizes_similar_objects_of_same_run_until_reverted(harness: StateHarness):
    flight, other_flight = harness.flight, harness.create_flight("other")
    first = harness.apply_messages(flight.create_alert(FOAM))
    harness.apply_verdict(first, "dismissed")
    harness.apply_messages(
        flight.create_alert(ScriptedTarget(4, "unknown", color=5)),
        flight.create_alert(ScriptedTarget(5, "unknown", color=6)),
    )
    harness.apply_messages(other_flight.create_alert(ScriptedTarget(6, "unknown", color=5)))
    harness.apply_messages(
        flight.create_alert(ScriptedTarget(7, "boat", color=5), ALERT_REASON_WATCHED_CLASS)
    )
    assert harness.get_deprioritized_numbers() == {4}
    assert min(harness.advance_clock().alerts, key=lambda alert: alert.priority).track_number == 4
    harness.apply_verdict(first, "new")
    assert harness.get_deprioritized_numbers() == set()


def test_object_equally_similar_to_a_person_keeps_its_priority(harness: StateHarness):
    harness.apply_verdict(harness.apply_messages(harness.flight.create_alert(FOAM)), "dismissed")
    harness.apply_messages(
        harness.flight.create_alert(ScriptedTarget(4, "unknown", color=5)),
        harness.flight.create_alert(ScriptedTarget(5, color=5)),
    )
    assert harness.get_deprioritized_numbers() == set()


target_strategy = st.builds(
    ScriptedTarget, st.integers(1, 6), st.sampled_from(["swimmer", "unknown"]), color=st.integers(0, 1)
)


@given(st.lists(st.tuples(target_strategy, st.booleans()), max_size=12))
def test_dismissals_never_deprioritize_a_person_or_remove_an_alert(steps):
    harness = StateHarness()
    alerts = {}
    for target, is_dismissed in steps:
        alert = harness.apply_messages(
            harness.flight.observe_targets(target), harness.flight.create_alert(target)
        )
        alerts[alert.id] = alert
        if is_dismissed and target.label == "unknown":
            harness.apply_verdict(alert, "dismissed")
    listed = harness.advance_clock().alerts
    assert {alert.id for alert in listed} == set(alerts)
    people = [alert for alert in listed if alert.label == "swimmer"]
    assert all((alert.priority, alert.decision, alert.superseded) == (3.5, "new", False) for alert in people)


@given(st.permutations(range(6)), st.integers(0, 5))
def test_last_known_position_is_independent_of_message_order(order, repeated_index):
    harness = StateHarness()
    flight, moved = harness.flight, ScriptedTarget(1, x=1000)
    messages = [
        flight.create_alert(SWIMMER),
        flight.observe_targets(SWIMMER),
        flight.observe_targets(moved),
        flight.lose_targets(moved),
    ]
    messages += [
        flight.create_alert(moved, ALERT_REASON_PERSON_LOST),
        flight.lose_targets(moved, is_ended=True),
    ]
    for index in [*order, repeated_index]:
        harness.apply_messages(messages[index])
        harness.advance_clock()
    (person,) = harness.advance_clock().tracks
    assert (person.state, len(harness.advance_clock().alerts)) == ("ended", 2)
    assert person.position.longitude == pytest.approx(messages[2].events[0].position.longitude, abs=1e-7)


@given(st.lists(st.tuples(st.integers(1, 8), st.booleans(), st.booleans()), max_size=30))
def test_reader_that_skips_revisions_converges_to_snapshot(steps):
    harness, replica, revision = StateHarness(), {}, None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(revisions, "MAX_REMOVAL_COUNT", 2)
        for number, is_ended, is_read in [*steps, (1, False, True)]:
            target = ScriptedTarget(number, "boat")
            harness.apply_messages(
                harness.flight.lose_targets(target, is_ended=True)
                if is_ended
                else harness.flight.observe_targets(target)
            )
            snapshot = harness.advance_clock()
            if is_read:
                changes, revision = harness.state.get_changes(revision)
                removed_ids = set(replica) if changes.reset else changes.removed.get("tracks", [])
                replica = {key: track for key, track in replica.items() if key not in removed_ids}
                replica |= {track.id: track for track in changes.tracks}
    assert replica == {track.id: track for track in snapshot.tracks}


def test_course_near_360_rounds_to_0(harness: StateHarness):
    update = harness.flight.observe_targets(BOAT)
    update.events[0].position.course_deg = update.header.telemetry.heading_deg = 359.97
    harness.apply_messages(update)
    snapshot = harness.advance_clock()
    assert (snapshot.tracks[0].position.course_deg, snapshot.flights[0].aircraft.heading_deg) == (0, 0)
