"""AUC, proportions and bootstrap intervals, against scikit-learn and SciPy."""

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from wince_training.evaluation import statistics
from wince_training.evaluation.statistics import Estimate

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.random(200) < 0.3
SCORES = (RANDOM.random(200) * 0.7 + 0.3 * LABELS).round(1)


def test_weighted_auc_matches_scikit_learn():
    weights = np.random.default_rng(1).random((3, 200))
    expected = [roc_auc_score(LABELS, SCORES, sample_weight=row) for row in weights]
    assert statistics.compute_auc(LABELS, SCORES, weights) == approx(expected)
    assert statistics.compute_auc([*LABELS, True], [*SCORES, np.nan]) == approx(roc_auc_score(LABELS, SCORES))


def test_copies_within_a_group_do_not_narrow_the_interval():
    labels, scores, groups = LABELS.repeat(5), SCORES.repeat(5), np.arange(1000) // 5
    original = statistics.estimate_auc(LABELS, SCORES)
    assert original.low < original.value < original.high
    assert statistics.estimate_auc(labels, scores, groups) == original
    assert statistics.estimate_auc(labels, scores).low > original.low


def test_general_bootstrap_matches_the_vectorised_estimates():
    groups = np.arange(200) // 4
    auc = statistics.bootstrap_statistic(lambda rows: statistics.compute_auc(LABELS[rows], SCORES[rows]), groups)
    assert auc == statistics.estimate_auc(LABELS, SCORES, groups)
    proportion = statistics.bootstrap_statistic(lambda rows: LABELS[rows].mean(), groups)
    assert proportion == statistics.estimate_proportion(LABELS, groups)


def test_proportion_without_errors_gets_a_wilson_interval():
    assert statistics.estimate_proportion([True] * 16 + [False] * 4) == Estimate(value=0.8, low=0.584, high=0.919)
    assert statistics.estimate_proportion([True] * 50, np.arange(50) // 10) == Estimate(value=1, low=0.566, high=1)


@pytest.mark.parametrize(
    "estimate",
    [
        lambda: statistics.estimate_auc([], []),
        lambda: statistics.estimate_auc([True, True], [0.1, 0.2]),
        lambda: statistics.estimate_proportion([]),
        lambda: statistics.bootstrap_statistic(len, []),
    ],
)
def test_undefined_statistic_is_null(estimate):
    assert estimate() == Estimate()
