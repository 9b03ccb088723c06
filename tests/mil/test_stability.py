import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from napari_ultra.mil import agreement, pareto_frontier, positive_agreement
from napari_ultra.mil.stability import bag_auc

CALLS = np.array(
    [
        [1, 1, 1, 0, 0, 0, 0, 0],
        [1, 1, 0, 1, 1, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, 0],
    ],
    bool,
)


def test_s_by_hand():
    expected = [[8, 5, 5, 5], [5, 8, 4, 4], [5, 4, 8, 8], [5, 4, 8, 8]]
    assert agreement(CALLS) == pytest.approx(np.array(expected) / 8)


def test_s_plus_by_hand_is_undefined_where_neither_marks_anything():
    nan = np.nan
    expected = [[1, 2 / 5, 0, 0], [2 / 5, 1, 0, 0], [0, 0, nan, nan], [0, 0, nan, nan]]
    np.testing.assert_allclose(positive_agreement(CALLS), expected)


def test_auc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    labels, scores = rng.random(30) < 0.4, rng.integers(0, 5, (3, 30))
    assert bag_auc(labels, scores) == pytest.approx([roc_auc_score(labels, s) for s in scores])


def test_frontier_keeps_equals_and_drops_the_beaten_and_the_undefined():
    auc = np.array([0.9, 0.9, 0.9, 0.7, 0.6, 0.99])
    s_plus = np.array([0.5, 0.5, 0.4, 0.9, 0.9, np.nan])
    assert pareto_frontier(auc, s_plus).tolist() == [True, True, False, True, False, False]
