import numpy as np
import pytest
from sklearn.ensemble import IsolationForest

from masthead_scorer.forest import compute_isolation_scores


@pytest.mark.parametrize(("point_count", "feature_count"), [(20, 2), (100, 16), (250, 5)])
def test_scores_agree_with_scikit_learn(point_count, feature_count):
    rng = np.random.default_rng(point_count)
    points = rng.standard_t(3, (point_count, feature_count))
    expected = -IsolationForest(n_estimators=400, random_state=0).fit(points).score_samples(points)
    scores = compute_isolation_scores(points, 1000, rng)
    assert scores == pytest.approx(expected, abs=0.03)
    assert np.corrcoef(scores, expected)[0, 1] > 0.98


@pytest.mark.parametrize("point_count", [0, 1, 2, 50])
def test_identical_points_get_neutral_score(point_count):
    assert compute_isolation_scores(np.ones((point_count, 4)), 8, np.random.default_rng(0)) == pytest.approx(
        [0.5] * point_count
    )
