import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from masthead_scorer.paper import compute_farpoint_scores
from masthead_shared import farpoint
from masthead_shared.errors import MastheadError
from masthead_shared.farpoint import Farpoint

POINTS = arrays(np.float32, st.tuples(st.integers(1, 25), st.just(3)), elements=st.integers(-5, 5))


def test_each_class_is_found_with_one_query():
    true_labels = np.array(["water"] * 500 + ["boat"] * 3 + ["swimmer"])
    centers = {"water": (0, 0), "boat": (30, 0), "swimmer": (0, 20)}
    search = Farpoint(np.random.default_rng(0).normal([centers[name] for name in true_labels]))
    for _ in centers:
        query = search.next_query()
        search.label(query, true_labels[query])
    clusters = search.clusters()
    assert {name: indices.tolist() for name, indices in clusters.items()} == {
        name: np.flatnonzero(true_labels == name).tolist() for name in centers
    }
    assert search.classify(np.array([[28, 1], [1, 19], [0, 0]])) == ["boat", "swimmer", "water"]


def test_only_a_conflicting_label_splits_a_cluster():
    search = Farpoint(np.array([[0], [1], [10], [11]]))
    search.label(0, "water")
    search.label(3, "water")
    assert search.clusters()["water"].tolist() == [0, 1, 2, 3]
    search.label(3, "boat")
    assert {name: indices.tolist() for name, indices in search.clusters().items()} == {
        "water": [0, 1],
        "boat": [2, 3],
    }


@given(POINTS)
def test_each_point_is_queried_once_in_descending_score_order(points):
    search, order = Farpoint(points), []
    while (query := search.next_query()) is not None:
        order.append(query)
        search.label(query, str(query % 2))
    assert sorted(order) == list(range(len(points)))
    scores = compute_farpoint_scores(points, 100)
    assert (np.diff(scores[order]) <= 0).all()
    assert scores.argmax() == order[0]


@given(POINTS, st.sampled_from([1, 7, 2048]), st.integers(1, 30))
def test_iterate_queries_matches_single_queries(points, candidate_count, max_queries):
    reference, expected = Farpoint(points), []
    while len(expected) < max_queries and (index := reference.next_query()) is not None:
        expected.append((index, reference.distances[index]))
        reference.label(index, "")
    search = Farpoint(points)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(farpoint, "_CANDIDATE_COUNT", candidate_count)
        assert list(search.iterate_queries(max_queries)) == expected
    assert search.distances.tolist() == reference.distances.tolist()


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: Farpoint(np.empty((0, 2))),
        lambda: Farpoint(np.array([[np.nan]])),
        lambda: Farpoint(np.eye(2)).label(2, "boat"),
        lambda: Farpoint(np.eye(2)).classify(np.eye(2)),
    ],
)
def test_invalid_input_raises_masthead_error(invalid_call):
    with pytest.raises(MastheadError):
        invalid_call()
