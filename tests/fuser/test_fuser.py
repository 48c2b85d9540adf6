from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_fuser.settings import FuserSettings
from masthead_fuser.stage import Fuser
from masthead_shared.frames import color_histogram
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.models.crop_classifier import CLASSES
from masthead_shared.stage import apply_segments
from masthead_shared.v1 import alerts_pb2 as alerts
from masthead_shared.v1 import tracks_pb2 as tracks
from masthead_shared.v1.header_pb2 import GAP_CAUSE_LOST, GAP_CAUSE_OUTAGE, Gap
from masthead_shared.v1.segment_pb2 import Segment, TrackletPath

START, UPDATE = tracks.TRACK_EVENT_KIND_START, tracks.TRACK_EVENT_KIND_UPDATE
LOST, END = tracks.TRACK_EVENT_KIND_LOST, tracks.TRACK_EVENT_KIND_END


def create_path(tracklet_id, center=500 + 300j, label="swimmer", color=0, whiteness=0.0, side=30):
    """Return a one-point path: with a detection if `label` is set, otherwise with an anomaly."""
    box = Box(center, complex(side, side)).to_message()
    measurement = (
        {"detection": {"label": label, "score": 0.8}} if label else {"region": {"whiteness": whiteness}}
    )
    point = {"box": box, "evidence": tracks.EVIDENCE_DETECTED}
    return TrackletPath(
        id=tracklet_id,
        points=[point],
        signature=color_histogram.encode_histogram(np.eye(8)[color]),
        **measurement,
    )


class FuserHarness:
    """Feeds the fuser five keyframes per second and collects its output."""

    def __init__(self, probabilities=None, **settings):
        self.fuser, self.store, self.states = Fuser(FuserSettings(**settings)), MemoryFrameStore(), {}
        self.store.put({"key": FrameBuffer.from_rgb(np.zeros((720, 1280, 3), np.uint8))})
        self.sequence, self.updates, self.alerts = 0, [], []
        self.classified_boxes = []
        if probabilities:
            self.fuser._classifier = SimpleNamespace(classify=partial(self._classify, probabilities))

    def _classify(self, probabilities, _keyframe, boxes):
        self.classified_boxes.extend(boxes)
        return np.tile([probabilities.get(name, 0) for name in CLASSES], (len(boxes), 1))

    def advance_time(self, duration_s, *paths, pan=0, surface=None):
        for _ in range(round(duration_s * 5)):
            frame = {"index": self.sequence, "time_s": self.sequence / 5, "key": "key"}
            segment = Segment(
                frames=[frame], tracklets=paths, camera_motion=[Similarity(1, pan).to_message()]
            )
            segment.MergeFrom(Segment(surface=surface))
            for path in segment.tracklets:
                path.points[0].frame, path.points[0].time_s = frame["index"], frame["time_s"]
            self.send_segment(segment)
        return self

    def send_segment(self, segment):
        header = {"run_id": "run", "sequence": self.sequence, "time_s": self.sequence / 5}
        segment.MergeFrom(Segment(header={**header, "width": 1280, "height": 720}))
        self.sequence += 1
        for message in apply_segments(self.fuser, [segment], self.states, self.store):
            (self.alerts if isinstance(message, alerts.Alert) else self.updates).append(message)
        return self

    def get_events(self, *kinds):
        return [event for update in self.updates for event in update.events if event.kind in kinds]

    @property
    def reasons(self):
        return [alert.reason for alert in self.alerts]


def test_alert_lists_only_the_neighbors_inside_its_thumbnail():
    paths = [create_path(1), create_path(2, 540 + 300j, label=None), create_path(3, 900 + 300j, label=None)]
    alert = FuserHarness().advance_time(1, *paths).alerts[0]
    assert [Box.from_message(box).center for box in alert.neighbor_boxes] == [540 + 300j]


def test_swimmer_is_confirmed_with_backfill_and_one_alert():
    run = FuserHarness().advance_time(3, create_path(1))
    (start,) = run.get_events(START)
    assert (start.label, start.watched, start.points[0].frame) == ("swimmer", True, 0)
    assert start.picture_jpeg.startswith(b"\xff\xd8")
    assert run.reasons == [alerts.ALERT_REASON_PERSON_IN_WATER]


def test_single_detection_creates_no_track():
    assert not FuserHarness().advance_time(0.2, create_path(1)).advance_time(2).get_events(START)


def test_persistent_anomaly_is_unknown_within_two_seconds_and_keeps_its_id_when_labeled():
    run = FuserHarness().advance_time(2, create_path(1, label=""))
    assert [event.label for event in run.get_events(START)] == ["unknown"]
    last = run.advance_time(2, create_path(1)).get_events(UPDATE)[-1]
    assert (last.number, last.label) == (1, "swimmer")
    assert run.reasons == [alerts.ALERT_REASON_UNKNOWN_OBJECT, alerts.ALERT_REASON_PERSON_IN_WATER]


def test_spreading_whitecap_creates_no_track_unless_it_persists():
    run = FuserHarness()
    for side in 22, 30, 38:
        run.advance_time(1, create_path(1, label="", whiteness=0.9, side=side))
    assert not run.get_events(START)
    assert run.advance_time(3, create_path(1, label="", whiteness=0.9, side=30)).get_events(START)


def test_white_object_of_constant_size_is_confirmed_within_two_seconds():
    assert [
        event.label
        for event in FuserHarness().advance_time(2, create_path(1, label="", whiteness=0.9)).get_events(START)
    ] == ["unknown"]


def test_distant_shore_is_not_an_object():
    shore = create_path(1, label="")
    shore.points[0].box.CopyFrom(Box(500 + 100j, 700 + 20j).to_message())
    assert not FuserHarness().advance_time(8, shore).get_events(START)


def test_wake_is_not_an_object():
    run, boat = FuserHarness(), create_path(1, label="boat", side=90)
    for side in [22, 30, 38] * 4:
        run.advance_time(1, boat, create_path(2, 620 + 300j, label="", whiteness=0.9, side=side))
    assert [event.label for event in run.get_events(START)] == ["boat"]
    assert not run.alerts


def test_watched_class_raises_an_alert():
    assert FuserHarness(watched_labels=["boat"]).advance_time(1, create_path(1, label="boat")).reasons == [
        alerts.ALERT_REASON_WATCHED_CLASS
    ]


def test_person_who_vanishes_in_view_raises_one_alert():
    run = FuserHarness().advance_time(3, create_path(1)).advance_time(20)
    (lost,) = run.get_events(LOST)
    assert (lost.loss_cause, lost.last_seen.frame) == (tracks.LOSS_CAUSE_VANISHED, 14)
    assert run.reasons == [alerts.ALERT_REASON_PERSON_IN_WATER, alerts.ALERT_REASON_PERSON_LOST]


def test_panning_away_raises_no_loss_alert_and_ids_are_restored_on_return():
    run = (
        FuserHarness()
        .advance_time(3, create_path(1), create_path(2, 560 + 300j, color=1))
        .advance_time(1, pan=-200)
        .advance_time(20)
        .advance_time(1, pan=200)
    )
    run.advance_time(2, create_path(3, 540 + 310j, color=1), create_path(4, 530 + 290j))
    assert len(run.get_events(START)) == 2
    assert {event.number: event.points[0].box.x for event in run.updates[-1].events} == {1: 515, 2: 525}
    assert alerts.ALERT_REASON_PERSON_LOST not in run.reasons


def test_another_object_does_not_get_a_lost_id():
    for other in create_path(2, color=3), create_path(2, 1100 + 600j), create_path(2, label="boat"):
        assert (
            len(
                FuserHarness()
                .advance_time(2, create_path(1))
                .advance_time(1)
                .advance_time(2, other)
                .get_events(START)
            )
            == 2
        )


def test_outage_gives_loss_cause_not_looking_and_no_loss_alert():
    run = FuserHarness().advance_time(2, create_path(1))
    run.send_segment(Segment(gap=Gap(cause=GAP_CAUSE_OUTAGE, start_s=1.8, end_s=30)))
    assert run.updates[-1].gap.cause == GAP_CAUSE_OUTAGE
    assert [event.loss_cause for event in run.get_events(LOST)] == [tracks.LOSS_CAUSE_NOT_LOOKING]
    assert run.reasons == [alerts.ALERT_REASON_PERSON_IN_WATER]


def test_loss_alert_is_suppressed_after_a_long_outage_until_the_person_is_matched():
    run = (
        FuserHarness()
        .advance_time(2, create_path(1))
        .send_segment(Segment(gap=Gap(cause=GAP_CAUSE_OUTAGE, start_s=1.8, end_s=30)))
    )
    assert run.advance_time(10).reasons == [alerts.ALERT_REASON_PERSON_IN_WATER]
    assert run.advance_time(2, create_path(2)).advance_time(5).reasons[1:] == [
        alerts.ALERT_REASON_PERSON_LOST
    ]


def test_loss_alert_is_raised_despite_short_gaps():
    run = FuserHarness().advance_time(2, create_path(1))
    for _ in range(20):
        run.advance_time(0.2).send_segment(
            Segment(gap=Gap(start_s=run.sequence / 5, end_s=run.sequence / 5 + 0.2))
        )
    assert alerts.ALERT_REASON_PERSON_LOST in run.reasons


def test_signal_loss_raises_no_loss_alert():
    run = FuserHarness().advance_time(2, create_path(1))
    for start_s in np.arange(1.8, 12, 1):
        run.send_segment(Segment(gap=Gap(cause="GAP_CAUSE_DAMAGED", start_s=start_s, end_s=start_s + 1)))
    run.advance_time(10)
    assert [event.loss_cause for event in run.get_events(LOST)] == [tracks.LOSS_CAUSE_NOT_LOOKING]
    assert run.reasons == [alerts.ALERT_REASON_PERSON_IN_WATER]


def test_loss_alert_is_raised_after_a_label_change():
    run = (
        FuserHarness()
        .advance_time(1, create_path(1))
        .advance_time(3, create_path(1, label="float"))
        .advance_time(5)
    )
    assert (run.alerts[-1].reason, run.alerts[-1].label) == (alerts.ALERT_REASON_PERSON_LOST, "float")


def test_duplicate_track_raises_no_loss_alert_until_both_are_lost():
    body, legs = create_path(1), create_path(2, 525 + 300j)
    for survivor in body, legs:
        run = FuserHarness().advance_time(2, body).advance_time(2, body, legs).advance_time(10, survivor)
        assert alerts.ALERT_REASON_PERSON_LOST not in run.reasons
        assert run.advance_time(5).reasons.count(alerts.ALERT_REASON_PERSON_LOST) == 1


def test_loss_alert_is_raised_beside_a_track_that_started_apart():
    run = (
        FuserHarness()
        .advance_time(2, create_path(1))
        .advance_time(2, create_path(1), create_path(2, 700 + 300j))
    )
    run.advance_time(2, create_path(1), create_path(2, 525 + 300j)).advance_time(
        5, create_path(2, 525 + 300j)
    )
    assert (run.alerts[-1].reason, run.alerts[-1].track_number) == (alerts.ALERT_REASON_PERSON_LOST, 1)


def test_missing_segments_are_published_as_a_gap():
    run = FuserHarness().advance_time(1)
    run.sequence += 10
    assert run.advance_time(0.2).updates[-1].gap.cause == GAP_CAUSE_LOST


@given(st.lists(st.tuples(st.sets(st.integers(0, 3)), st.integers(1, 9)), max_size=12))
def test_every_track_starts_once_ends_once_and_never_repeats_or_backdates_a_frame(intervals):
    run, tracklets, last_id = FuserHarness(remember_s=2), {}, 0
    for visible_indices, keyframe_count in intervals:
        tracklets = {index: tracklets.get(index) or (last_id := last_id + 1) for index in visible_indices}
        paths = [
            create_path(id_, 300 + 70 * index + 300j, "swimmer" * (index % 2))
            for index, id_ in tracklets.items()
        ]
        run.advance_time(keyframe_count / 5, *paths)
    run.send_segment(Segment(end={}))

    kinds, frames, settled = defaultdict(list), defaultdict(list), 0
    for update in run.updates:
        for event in update.events:
            kinds[event.track_id].append(event.kind)
            frames[event.track_id] += [point.frame for point in event.points]
            assert all(point.frame >= settled for point in event.points)
        settled = max(settled, update.settled_frame)
    for track_id, track_kinds in kinds.items():
        assert (track_kinds[0], track_kinds[-1], track_kinds.count(START), track_kinds.count(END)) == (
            START,
            END,
            1,
            1,
        )
        assert frames[track_id] == sorted(set(frames[track_id]))
    assert len({alert.id for alert in run.alerts}) == len(run.alerts)


def test_box_of_a_lone_submerged_swimmer_does_not_drift_with_the_waves():
    run = FuserHarness().advance_time(8, create_path(1, 1100 + 300j), pan=10).advance_time(5, pan=10)
    assert run.reasons == [alerts.ALERT_REASON_PERSON_IN_WATER, alerts.ALERT_REASON_PERSON_LOST]


def test_weak_detection_is_confirmed_quickly_only_with_anomaly_support():
    weak_path = create_path(1)
    weak_path.detection.score = 0.35
    assert not FuserHarness().advance_time(4, weak_path).get_events(START)
    assert FuserHarness().advance_time(6, weak_path).get_events(START)
    weak_path.region.score = 9
    assert FuserHarness().advance_time(1.2, weak_path).get_events(START)


def test_low_confidence_float_raises_the_unknown_object_alert():
    low_score_path = create_path(1, label="float")
    low_score_path.detection.score, low_score_path.region.score = 0.35, 20
    assert FuserHarness().advance_time(2, low_score_path).reasons == [alerts.ALERT_REASON_UNKNOWN_OBJECT]


def test_each_loss_of_a_person_who_was_found_again_raises_an_alert():
    run = FuserHarness()
    for tracklet_id in 1, 2, 3:
        run.advance_time(2, create_path(tracklet_id)).advance_time(8)
    assert run.reasons == [alerts.ALERT_REASON_PERSON_IN_WATER, *[alerts.ALERT_REASON_PERSON_LOST] * 3]
    assert len({alert.id for alert in run.alerts}) == 4
    assert {alert.track_number for alert in run.alerts} == {1}


def test_loss_of_one_of_two_people_who_started_in_contact_raises_an_alert():
    first, second = create_path(1), create_path(2, 530 + 300j)
    for survivor, lost_number in (first, 2), (second, 1):
        run = FuserHarness().advance_time(2, first).advance_time(4, first, second).advance_time(5, survivor)
        assert (run.alerts[-1].reason, run.alerts[-1].track_number) == (
            alerts.ALERT_REASON_PERSON_LOST,
            lost_number,
        )


def test_swimmer_whose_template_drifts_with_the_waves_after_sinking_ends_as_vanished():
    run = FuserHarness().advance_time(8, create_path(1, 900 + 300j), pan=30)
    for step in range(1, 6):
        drifting = create_path(1, 900 + 30 * step + 300j)
        drifting.ClearField("detection")
        run.advance_time(0.2, drifting, pan=30)
    run.advance_time(15, pan=30).send_segment(Segment(end={}))
    assert run.reasons == [alerts.ALERT_REASON_PERSON_IN_WATER, alerts.ALERT_REASON_PERSON_LOST]
    assert run.get_events(END)[0].loss_cause == tracks.LOSS_CAUSE_VANISHED


@pytest.mark.parametrize("label", ["boat", "swimmer"])
def test_rigid_white_object_beside_another_track_gets_its_own(label):
    run = FuserHarness().advance_time(
        2, create_path(1, label=label), create_path(2, 550 + 300j, "", whiteness=1)
    )
    assert [event.label for event in run.get_events(START)] == [label, "unknown"]


def test_lost_swimmer_stays_in_view_beside_others_when_the_camera_motion_follows_the_waves():
    sinking, other = create_path(1, 200 + 300j), create_path(2, color=1)
    run = FuserHarness().advance_time(3, sinking, other).advance_time(5, other, pan=-20)
    assert (run.alerts[-1].reason, run.alerts[-1].track_number) == (alerts.ALERT_REASON_PERSON_LOST, 1)
    assert run.alerts[-1].picture_window.x == pytest.approx(200 - 32, abs=1)


@pytest.mark.parametrize(
    ("detected_label", "probabilities", "expected_label"),
    [
        ("swimmer", {"person": 0.6, "background": 0.4}, "swimmer"),
        ("swimmer", {"person": 0.1, "other": 0.9}, "unknown"),
        ("swimmer", {"person": 0.02, "vessel": 0.98}, "boat"),
        ("swimmer", {"person": 0.32, "vessel": 0.68}, "unknown"),
        ("swimmer", {"person": 0.2, "float": 0.8}, "swimmer"),
        ("swimmer", {"person": 0.08, "float": 0.92}, "unknown"),
        ("boat", {"person": 0.4, "vessel": 0.6}, "boat"),
        ("float", {"person": 0.05, "float": 0.95}, "float"),
        ("float", {"person": 0.7, "float": 0.3}, "swimmer"),
        ("", {"person": 0.95, "other": 0.05}, "swimmer"),
        ("", {"vessel": 0.6, "other": 0.4}, "unknown"),
    ],
)
def test_label_needs_both_models_or_a_decisive_classifier(detected_label, probabilities, expected_label):
    run = FuserHarness(probabilities).advance_time(4, create_path(1, label=detected_label))
    assert run.get_events(UPDATE)[-1].label == expected_label
    assert (alerts.ALERT_REASON_PERSON_IN_WATER in run.reasons) == (expected_label == "swimmer")
    assert bool(run.alerts) == (expected_label in ("swimmer", "unknown"))


def test_classifier_delays_but_never_hides_an_object_that_it_takes_for_background():
    run = FuserHarness({"background": 1}).advance_time(10, create_path(1, label=""))
    assert run.alerts == []
    assert run.advance_time(10, create_path(1, label="")).reasons == [alerts.ALERT_REASON_UNKNOWN_OBJECT]


def test_crowd_is_confirmed_at_once_although_the_classifier_has_a_budget():
    paths = [
        create_path(1 + index, 100 + 50 * (index % 20) + 100j * (1 + index // 20)) for index in range(100)
    ]
    run = FuserHarness({"person": 1}).advance_time(1, *paths)
    assert run.reasons == [alerts.ALERT_REASON_PERSON_IN_WATER] * 100
    assert 24 <= len(run.classified_boxes) <= 28


@pytest.mark.parametrize(("x", "alert_count"), [(1000, 1), (640, 1), (600, 1), (300, 0)])
def test_object_inland_raises_no_alert_but_one_at_the_shoreline_does(x, alert_count):
    water = np.zeros((36, 64), np.uint8)
    water[:, 32:] = 255
    surface = {"width": 64, "height": 36, "water": water.tobytes()}
    assert (
        len(FuserHarness().advance_time(3, create_path(1, x + 300j), surface=surface).alerts) == alert_count
    )


def test_swimmer_keeps_id_when_the_detections_move_to_an_adjacent_tracklet():
    coasting = create_path(1)
    coasting.ClearField("detection")
    run = (
        FuserHarness()
        .advance_time(2, create_path(1))
        .advance_time(1.4, coasting, moved := create_path(2, 515 + 300j))
    )
    assert run.advance_time(6, moved).reasons == [alerts.ALERT_REASON_PERSON_IN_WATER]


@pytest.mark.parametrize(("person_probability", "alert_count"), [(0.95, 1), (0.5, 0)])
def test_mask_does_not_hide_a_certain_person_on_water_that_it_takes_for_land(person_probability, alert_count):
    run = FuserHarness({"person": person_probability, "other": 1 - person_probability})
    surface = {"width": 64, "height": 36, "water": bytes(64 * 36)}
    assert len(run.advance_time(3, create_path(1), surface=surface).alerts) == alert_count


@pytest.mark.parametrize(("person_probability", "alert_count"), [(0.95, 1), (0.6, 0)])
def test_weak_detection_is_confirmed_quickly_if_the_classifier_is_certain(person_probability, alert_count):
    weak_path = create_path(1)
    weak_path.detection.score = 0.33
    run = FuserHarness({"person": person_probability, "other": 1 - person_probability})
    assert len(run.advance_time(1.2, weak_path).alerts) == alert_count


def test_white_object_of_constant_size_is_reported_although_the_classifier_sees_foam():
    run = FuserHarness({"background": 1}).advance_time(3.4, create_path(1, label="", whiteness=1))
    assert run.reasons == [alerts.ALERT_REASON_UNKNOWN_OBJECT]
