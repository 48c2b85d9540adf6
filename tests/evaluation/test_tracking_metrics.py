import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trackers.eval import evaluate_mot_sequence

from masthead_evaluation.metrics.tracking import score_tracks
from masthead_evaluation.motchallenge import read_ground_truth, read_tracks
from masthead_evaluation.settings import EvaluationSettings
from masthead_evaluation.tracks import TrackCollector, TrackRow, build_track_table
from masthead_shared.errors import MastheadError
from masthead_shared.geometry import boxes
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_IN_WATER, ALERT_REASON_PERSON_LOST, Alert
from masthead_shared.v1.header_pb2 import End, Header
from masthead_shared.v1.tracks_pb2 import (
    EVIDENCE_DETECTED,
    EVIDENCE_MOTION,
    EVIDENCE_STILLNESS,
    TRACK_EVENT_KIND_START,
    TrackEvent,
    TrackPoint,
    TrackUpdate,
)


def make_mot_text(*track_specs, extra_columns="1,1,1"):
    """Each track is an id, its 1-based frame numbers, and the x of a 20 px box."""
    lines = [
        f"{frame},{number},{x},50,20,20,{extra_columns}\n"
        for number, frames, x in track_specs
        for frame in frames
    ]
    return "".join(lines).encode()


def score_mot_text(truth, result, **settings):
    return score_tracks(read_ground_truth(truth), read_tracks(result), EvaluationSettings(**settings))


def make_point(frame, x):
    box = boxes.to_message((x, 50, 20, 20))
    return TrackPoint(frame=frame, time_s=frame / 10, box=box, evidence=EVIDENCE_DETECTED)


def make_header(time_s, run_id="run"):
    return Header(run_id=run_id, time_s=time_s, frame_rate=10)


def make_start_event(number, frames, x):
    points = [make_point(frame, x) for frame in frames]
    return TrackEvent(kind=TRACK_EVENT_KIND_START, number=number, label="swimmer", points=points)


@pytest.mark.parametrize(
    ("name", "published"),
    [("TUD-Campus", (0.526462, 0.557659, 0.391397)), ("TUD-Stadtmitte", (0.564014, 0.644619, 0.397849))],
)
def test_scores_match_published_values(data, name, published):
    directory = data / "measure-only/mot-metrics" / name
    scores = score_mot_text(
        (directory / "gt.txt").read_bytes(), (directory / "test.txt").read_bytes()
    ).identity
    assert (scores.mota, scores.idf1, scores.hota) == pytest.approx(published, abs=1e-6)


def generate_tracks(x_values):
    track_spec = st.tuples(st.sets(st.integers(1, 8), min_size=1), st.sampled_from(x_values))
    track_specs = st.lists(track_spec, min_size=1, max_size=6)
    return track_specs.map(
        lambda values: [
            (number, sorted(frames), x + number / 7) for number, (frames, x) in enumerate(values, 1)
        ]
    )


@given(generate_tracks([0, 12, 100]), generate_tracks([1, 4, 103, 500, 600]))
def test_merging_non_overlapping_tracks_changes_no_metric(tmp_path_factory, truth, result):
    directory = tmp_path_factory.mktemp("mot")
    (directory / "gt.txt").write_bytes(make_mot_text(*truth))
    (directory / "mot.txt").write_bytes(make_mot_text(*result))
    reference = evaluate_mot_sequence(
        directory / "gt.txt", directory / "mot.txt", ["CLEAR", "HOTA", "Identity"]
    )
    actual = score_mot_text(make_mot_text(*truth), make_mot_text(*result)).identity
    expected = reference.HOTA.HOTA, reference.Identity.IDF1, reference.CLEAR.MOTA, reference.CLEAR.IDSW
    assert (actual.hota, actual.idf1, actual.mota, actual.id_switches) == pytest.approx(expected)


def test_fragmented_track_is_one_switch_and_one_found_object():
    scores = score_mot_text(
        make_mot_text((1, range(1, 11), 0)), make_mot_text((7, range(1, 4), 0), (8, range(5, 11), 0))
    )
    assert scores.identity.id_switches == 1
    assert (scores.objects[0].tracks, scores.objects[0].tracked_share) == ([8, 7], 0.9)
    assert (scores.objects_found, scores.false_tracks) == (1, [])


def test_false_track_with_one_hit_does_not_count_as_found():
    scores = score_mot_text(
        make_mot_text((1, range(1, 11), 0)), make_mot_text((5, [1], 0), (5, range(2, 11), 300))
    )
    assert (scores.objects_found, scores.false_tracks) == (0, [5])


def test_track_counts_for_only_one_of_two_adjacent_objects():
    scores = score_mot_text(make_mot_text((1, [1, 2], 0), (2, [1, 2], 8)), make_mot_text((1, [1, 2], 1)))
    assert [item.tracks for item in scores.objects] == [[1], []]


def test_empty_ground_truth_gives_false_track_rate_and_no_hota():
    tracks = read_tracks(make_mot_text((1, [1], 0), (2, [9], 50)))
    tracks.analyzed_s = 30
    scores = score_tracks(read_ground_truth(b""), tracks)
    assert (scores.identity, scores.false_tracks_a_minute) == (None, 4)


def test_track_on_ignored_box_is_not_scored():
    truth = make_mot_text((1, [1, 2], 0)) + make_mot_text((2, [1, 2], 100), extra_columns="0,1,1")
    for result in make_mot_text((1, [1, 2], 0)), make_mot_text((1, [1, 2], 0), (2, [1, 2], 100)):
        scores = score_mot_text(truth, result)
        assert (scores.identity.hota, len(scores.objects), scores.tracks) == (1, 1, 1)


def test_ignored_class_is_not_scored():
    truth = read_ground_truth(
        make_mot_text((1, [1], 0)) + make_mot_text((2, [1], 100), extra_columns="1,2,1"), ["swimmer", "boat"]
    )
    scores = score_tracks(
        truth, read_tracks(make_mot_text((1, [1], 0))), EvaluationSettings(classes={"boat": ""})
    )
    assert (scores.identity.hota, [item.label for item in scores.objects]) == (1, ["swimmer"])


def test_evidence_counts_each_true_track_once_per_kind():
    cues = {1: [EVIDENCE_MOTION, EVIDENCE_MOTION], 2: [EVIDENCE_STILLNESS, EVIDENCE_MOTION]}
    cues[3] = [EVIDENCE_STILLNESS]  # hits no object
    rows = [
        TrackRow(frame, number, 100 * number, 50, 20, 20, cue)
        for number, values in cues.items()
        for frame, cue in enumerate(values)
    ]
    truth = read_ground_truth(make_mot_text((1, [1, 2], 100), (2, [1, 2], 200)))
    evidence = score_tracks(truth, build_track_table(rows)).evidence
    assert (evidence["motion"].helped_share, evidence["stillness"].helped_share) == (1, 0.5)
    assert evidence["stillness"].on_object_share == 0.5


def test_latency_spans_first_label_to_publication_and_duplicates_are_dropped():
    events = [make_start_event(1, range(12, 20), 0), make_start_event(2, range(12, 20), 400)]
    alert_fields = {"reason": ALERT_REASON_PERSON_IN_WATER, "header": make_header(2.5)}
    messages = [
        Alert(id="a", track_number=1, point=make_point(19, 0), **alert_fields),
        Alert(id="b", track_number=2, point=make_point(19, 400), **alert_fields),
        Alert(
            id="c",
            track_number=2,
            point=make_point(19, 400),
            reason=ALERT_REASON_PERSON_LOST,
            header=make_header(9),
        ),
        TrackUpdate(id="1", header=make_header(1.9), events=events),
        TrackUpdate(id="2", header=make_header(29.9), frames_analysed=300, end=End()),
    ]
    collector = TrackCollector()
    for message in messages + messages[:-1]:
        collector.add(message)
    tracks = collector.build_table()
    scores = score_tracks(read_ground_truth(make_mot_text((1, range(11, 21), 0))), tracks)
    assert (scores.objects[0].first_track_s, scores.median_first_alert_s) == pytest.approx((0.9, 1.5))
    assert (scores.false_alerts, scores.false_tracks_a_minute, tracks.partial_reason) == (1, 2, "")


def test_unfinished_run_is_partial_and_mixed_runs_are_rejected():
    collector = TrackCollector()
    collector.add(TrackUpdate(id="1", header=make_header(0)))
    assert collector.build_table().partial_reason
    with pytest.raises(MastheadError, match="more than one run"):
        collector.add(TrackUpdate(id="2", header=make_header(0, "other")))


def test_large_frame_numbers_and_many_false_tracks_are_scored():
    false_tracks = [(number, [10**12 + number % 50], 900) for number in range(2, 20_000)]
    scores = score_mot_text(make_mot_text((1, [1], 0)), make_mot_text((1, [1], 0), *false_tracks))
    assert (scores.objects_found, len(scores.false_tracks)) == (1, len(false_tracks))


@pytest.mark.parametrize("limit", ["max_identities", "max_box_pairs"])
def test_input_over_limit_is_rejected_with_setting_name(limit):
    mot_text = make_mot_text((1, [1], 0), (2, [1], 100))
    with pytest.raises(MastheadError, match=limit):
        score_mot_text(mot_text, mot_text, **{limit: 3})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"frame,id,x,y,w,h\n1,1,0,0,5,5", "line 1"),
        (b"1,1,0,0,5,5\n0,1,0,0,5,5", "line 2.*from 1"),
        (b"1;1;0,5;0,5;5,5;5,5;1;1", "plain numbers"),
        (b'1,1,"1,147.8",0,5,5', "plain numbers"),
        (b"1,1,0,0,5", "line 1"),
        (b"1,1,0,0,nan,5", "out of range"),
        (b"1,1,0,0,-5,5", "negative"),
        (b"1,-1,0,0,5,5\n1,-1,9,9,5,5", "twice"),
        ("1,1,0,0,5,5".encode("utf-16"), "UTF-8"),
    ],
)
def test_malformed_rows_are_rejected(content, message):
    with pytest.raises(MastheadError, match=f"mot.txt.*{message}"):
        read_tracks(content, "mot.txt")


def test_spreadsheet_export_is_parsed():
    tracks = read_tracks(b'\xef\xbb\xbf"1","7", 1.5 ,2,3,4,,\r\n\r\n,,,,,\r\n2.0;7;1e1;2;3;4\r\n')
    assert (tracks.frames.tolist(), tracks.ids.tolist()) == ([0, 1], [7, 7])
    np.testing.assert_array_equal(tracks.boxes, [[1.5, 2, 3, 4], [10, 2, 3, 4]])


@pytest.mark.parametrize(
    ("class_names", "alert_label", "expected_count"),
    [
        (["unknown"], "swimmer", 1),
        (["buoy"], "swimmer", 1),
        (["person"], "swimmer", 0),
        (["diver"], "diver", 0),
        ([], "swimmer", 0),
    ],
)
def test_person_alert_on_an_object_of_another_class_is_false(class_names, alert_label, expected_count):
    collector = TrackCollector()
    collector.add(TrackUpdate(id="1", header=make_header(1), events=[make_start_event(1, range(10), 0)]))
    fields = {"reason": ALERT_REASON_PERSON_IN_WATER, "label": alert_label, "header": make_header(1)}
    collector.add(Alert(id="a", track_number=1, point=make_point(9, 0), **fields))
    truth = read_ground_truth(make_mot_text((1, range(1, 11), 0)), class_names)
    scores = score_tracks(truth, collector.build_table())
    assert (scores.false_tracks, scores.false_alerts) == ([], expected_count)
