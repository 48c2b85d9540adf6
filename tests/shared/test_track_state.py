from masthead_shared.tracks.state import TrackState
from masthead_shared.v1.tracks_pb2 import LOSS_CAUSE_VANISHED, TrackEvent, TrackPoint


def make_event(kind, observed=(), predicted=(), label="swimmer", **fields):
    points = [TrackPoint(frame=frame, evidence="EVIDENCE_DETECTED") for frame in observed]
    points += [TrackPoint(frame=frame, evidence="EVIDENCE_PREDICTED") for frame in predicted]
    kind = f"TRACK_EVENT_KIND_{kind.upper()}"
    return TrackEvent(kind=kind, track_id="run-1", number=1, label=label, points=points, **fields)


def test_each_transition_is_reported_once_and_in_order():
    state = TrackState()
    assert state.apply_event(make_event("start", [0], label="unknown")) == ["start"]
    assert state.apply_event(make_event("update", [1], label="unknown")) == []
    assert state.apply_event(make_event("lost", predicted=[2], label="unknown")) == ["lost"]
    assert state.apply_event(make_event("lost", predicted=[3], label="unknown")) == []
    assert state.apply_event(make_event("lost", [4], [5])) == ["found", "label", "lost"]
    assert state.apply_event(make_event("end")) == ["end"]
    assert (state.label, state.is_lost, state.is_ended) == ("swimmer", True, True)


def test_first_event_starts_the_track_whatever_its_kind():
    assert TrackState().apply_event(make_event("lost")) == ["start", "lost"]


def test_predicted_point_is_latest_only_until_the_track_is_lost():
    state = TrackState()
    state.apply_event(make_event("start", [0, 1], [2]))
    assert (state.latest_point.frame, state.last_observed_point.frame) == (2, 1)
    state.apply_event(make_event("lost", [], [3], last_seen={"frame": 1}, loss_cause=LOSS_CAUSE_VANISHED))
    assert (state.latest_point.frame, state.last_observed_point.frame) == (1, 1)
    assert state.loss_cause == LOSS_CAUSE_VANISHED


def test_event_without_position_or_points_keeps_the_last_known_ones():
    state = TrackState()
    state.apply_event(make_event("start", [7], position={"latitude": 50}))
    state.apply_event(make_event("end"))
    assert (state.position.latitude, state.latest_point.frame) == (50, 7)
