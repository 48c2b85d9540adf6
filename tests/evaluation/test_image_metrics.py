from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_evaluation.images import EvaluatedImage
from masthead_evaluation.metrics.detection import score_detections
from masthead_evaluation.metrics.first_occurrence import (
    compute_random_baseline,
    find_first_hit,
    score_anomalies,
)
from masthead_evaluation.metrics.isolation import count_isolated_queries
from masthead_evaluation.settings import EvaluationSettings
from masthead_shared import farpoint
from masthead_shared.datasets.class_names import resolve_class_name
from masthead_shared.datasets.labels import LabeledObject
from masthead_shared.errors import MastheadError
from masthead_shared.farpoint import Farpoint
from masthead_shared.geometry import boxes
from masthead_shared.v1.geometry_pb2 import Point
from masthead_shared.v1.search_pb2 import Detection, Region


def make_object(label, x, side=20):
    return LabeledObject(label, (x, 40, side, side))


def make_detection(label, x, score, side=20):
    return Detection(box=boxes.to_message((x, 40, side, side)), label=label, score=score)


def make_anomaly(x, score):
    return Region(box=boxes.to_message((x, 48, 2, 2)), peak=Point(x=x, y=48), score=score)


def test_worked_example_gives_expected_precision_recall_accuracy_and_ap():
    objects = [
        make_object("swimmer", 0),
        make_object("swimmer", 100),
        make_object("jetski", 200),
        make_object("buoy", 300),
    ]
    detections = [
        make_detection("swimmer", 0, 0.9),
        make_detection("swimmer", 300, 0.8),
        make_detection("swimmer", 100, 0.2),
    ]
    scores = score_detections([EvaluatedImage("a", objects, [*detections, make_detection("boat", 200, 0.7)])])
    swimmer = scores.classes["swimmer"]
    assert (swimmer.precision, swimmer.recall, swimmer.true_negatives, swimmer.accuracy) == (0.5, 0.5, 1, 0.5)
    assert swimmer.ap50 == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert (scores.classes["boat"].ap, scores.classes["float"].ap) == (1, 0)
    assert scores.overall.ap50 == pytest.approx((swimmer.ap50 + 1) / 3)


def test_each_object_is_in_exactly_one_size_range():
    objects = [make_object("boat", 200 * index, side) for index, side in enumerate([15, 16, 32, 96])]
    sizes = score_detections(
        [EvaluatedImage("a", objects, [make_detection("boat", 200, 0.9, 16)])]
    ).overall.sizes
    assert [(size.objects, size.ap50) for size in sizes.values()] == [(1, 0), (1, 1), (1, 0), (1, 0)]


def test_more_than_100_detections_are_scored():
    object_xs = range(0, 150 * 30, 30)
    image = EvaluatedImage(
        "a",
        [make_object("swimmer", x) for x in object_xs],
        [make_detection("swimmer", x, 0.9) for x in object_xs],
    )
    assert score_detections([image]).overall.ap == 1


def test_detection_in_ignore_region_is_not_false_positive():
    image = EvaluatedImage(
        "a",
        [make_object("ignored", 0, 200)],
        [make_detection("boat", 50, 0.9), make_detection("boat", 500, 0.9)],
    )
    overall = score_detections([image]).overall
    assert (overall.objects, overall.false_positives, overall.ap50) == (0, 1, None)


@given(
    st.lists(st.integers(0, 60), min_size=1, max_size=6),
    st.lists(st.integers(0, 60), max_size=8),
)
def test_recall_matches_library_precision_curve(object_xs, detection_xs):
    objects = [make_object("boat", x + index / 13) for index, x in enumerate(object_xs)]
    detections = [make_detection("boat", x + 0.01, 1 - index / 20) for index, x in enumerate(detection_xs)]
    boat = score_detections([EvaluatedImage("a", objects, detections)]).classes["boat"]
    max_recall = np.flatnonzero(boat.precision_at_recalls).max(initial=0) / 100
    assert boat.recall == pytest.approx(max_recall, abs=0.0101)


def test_nan_score_is_rejected():
    with pytest.raises(MastheadError, match=r"a\.jpg"):
        score_detections([EvaluatedImage("a.jpg", [], [make_detection("boat", 0, float("nan"))])])


def test_class_overrides_take_precedence_over_aliases():
    assert [resolve_class_name(name, {}) for name in ("Jet-Ski", "person", "windsurf")] == [
        "boat",
        "swimmer",
        "windsurf",
    ]
    overrides = {"kayak": "kayak", "1": "person", "Board": ""}
    assert [resolve_class_name(name, overrides) for name in ("Kayak", "1", "board")] == [
        "kayak",
        "swimmer",
        "",
    ]


def test_only_water_hits_add_queries():
    objects = [
        make_object("boat", 0),
        make_object("swimmer", 100),
        make_object("swimmer", 200),
        make_object("swimmer", 300),
    ]
    # x = 128 is 8 px outside its box, and x = 329 is 9 px outside.
    anomalies = [make_anomaly(5, 9), make_anomaly(128, 8), make_anomaly(329, 7), make_anomaly(205, 6)]
    scores = score_anomalies([EvaluatedImage("a", objects, anomalies=anomalies)])
    assert [item.queries for item in scores.objects] == [1, 1, 2, None]
    assert (scores.found_first_share, scores.found) == (0.5, 3)


def test_ignored_object_is_neither_scored_nor_water():
    image = EvaluatedImage(
        "a",
        [make_object("boat", 0), make_object("swimmer", 100)],
        anomalies=[make_anomaly(5, 9), make_anomaly(105, 8)],
    )
    scores = score_anomalies([image], EvaluationSettings(classes={"boat": ""}))
    assert [(item.label, item.queries) for item in scores.objects] == [("swimmer", 1)]


def test_efficiency_uses_image_tile_grid():
    image = EvaluatedImage(
        "a", [make_object("boat", 40, 8)], anomalies=[make_anomaly(44, 9)], size=(1230, 932)
    )
    item = score_anomalies([image]).objects[0]
    assert (item.positive_tiles, item.efficiency) == (4, pytest.approx((104_880 / 6 + 1) / 5))


def test_random_baseline_matches_paper_and_mean_over_permutations():
    assert [compute_random_baseline(104_364, tiles) for tiles in (24, 9, 30)] == pytest.approx(
        [4175, 10437, 3367], abs=1
    )
    first_hit_ranks = [order.index(True) + 1 for order in permutations([True] * 2 + [False] * 4)]
    assert compute_random_baseline(4, 2) == pytest.approx(np.mean(first_hit_ranks))


def test_tied_scores_give_worst_rank():
    assert find_first_hit(np.ones(3), np.ones(10)).query_count == 11


@given(st.integers(0, 10_000), st.integers(1, 120), st.sampled_from([1, 7, 2048]))
def test_shared_traversal_matches_farpoint_on_each_isolated_object(seed, water_count, candidate_count):
    random = np.random.default_rng(seed)
    water = random.normal(size=(water_count + 2, 4)).astype(np.float32)
    objects = [spread * random.normal(size=(3, 4)).astype(np.float32) for spread in (0.3, 1, 1.5, 4)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(farpoint, "_CANDIDATE_COUNT", candidate_count)
        results, _ = count_isolated_queries(water, objects, max_queries=60)
    for tiles, result in zip(objects, results, strict=True):
        search, query_count = Farpoint(np.vstack([water, tiles])), 1
        while (index := search.next_query()) < len(water):
            search.label(index, "water")
            query_count += 1
        assert (result and result.query_count) == (query_count if query_count <= 60 else None)
