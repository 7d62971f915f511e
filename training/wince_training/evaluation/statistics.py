"""AUC, proportions and their 95% intervals.

The bootstrap resamples groups, usually animals, because the samples of one animal are not independent.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel
from scipy.stats import binomtest

from wince_training.common.splits import count_groups_by_class

RESAMPLE_COUNT = 1000
CUT_OFF_TOLERANCE = 0.01  # in balanced accuracy


class Estimate(BaseModel):
    """A statistic and its 95% interval, rounded to three decimals. All are None if the statistic is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def bootstrap_statistic(statistic: Callable[[NDArray[np.intp]], float], groups: ArrayLike) -> Estimate:
    """Estimate any `statistic`, with a percentile interval from resampling `groups`, shape (sample_count,).

    `statistic` takes the indices of the samples in one resample, with repeats, and returns NaN where it is undefined.
    """
    if not (indices := np.arange(np.size(groups))).size:
        return Estimate()
    return summarise_resamples([statistic(indices.repeat(counts)) for counts in draw_resample_counts(groups)])


def estimate_auc(labels: ArrayLike, scores: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """Estimate the ROC AUC of `scores` for the boolean `labels`. Samples with a NaN score are excluded.

    `scores` has shape (sample_count,), or (run_count, sample_count) for the mean over runs. Without `groups`, the
    samples are independent.
    """
    labels = np.asarray(labels, bool)
    if not labels.size:
        return Estimate()
    groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
    counts = draw_resample_counts(groups)
    values = np.mean([compute_auc(labels, run, counts) for run in np.atleast_2d(np.asarray(scores, float))], 0)
    return summarise_resamples(values, min(count_groups_by_class(labels, groups)))


def estimate_proportion(outcomes: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """Estimate the fraction of true `outcomes`: by resampling `groups`, or without them by Wilson's interval."""
    outcomes = np.asarray(outcomes, bool)
    if not outcomes.size:
        return Estimate()
    if groups is None:
        return _build_estimate(outcomes.mean(), *_compute_wilson_interval(outcomes.mean(), len(outcomes)))
    counts = draw_resample_counts(groups)
    return summarise_resamples(counts @ outcomes / counts.sum(1), len(np.unique(groups)))


def draw_resample_counts(groups: ArrayLike) -> NDArray[np.int64]:
    """Return how often each sample occurs in each resample of `groups`, shape (1 + RESAMPLE_COUNT, sample_count).

    Row 0 is the original data. The draw is seeded.
    """
    names, group_indices = np.unique(groups, return_inverse=True)
    counts = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLE_COUNT)
    return np.vstack([np.ones(len(names), np.int64), counts])[:, group_indices]


def summarise_resamples(values: ArrayLike, trial_count: int = 0) -> Estimate:
    """Build an estimate from a statistic's `values` on the rows of `draw_resample_counts`.

    For a proportion, give `trial_count`, the number of independent groups. If all resamples agree, as they do when
    there is no error to draw, the interval is then Wilson's instead of a single point.
    """
    values = np.asarray(values, float)
    if np.isnan(values[0]):
        return Estimate()
    low, high = np.nanquantile(values, [0.025, 0.975]).round(3)
    if low == high and trial_count:
        low, high = _compute_wilson_interval(values[0], trial_count)
    return _build_estimate(values[0], low, high)


def compute_auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> NDArray[np.float64]:
    """Compute the ROC AUC for each row of `weights`, shape (..., sample_count). It is NaN if a class is absent.

    This equals `sklearn.metrics.roc_auc_score` on the samples whose score is not NaN. That function takes one row of
    weights, and an evaluation needs tens of thousands.
    """
    labels, scores = np.asarray(labels, bool), np.asarray(scores, float)
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, float)
    positives, negatives = (np.flatnonzero(mask & ~np.isnan(scores)) for mask in (labels, ~labels))
    negatives = negatives[np.argsort(scores[negatives])]
    cumulative = np.cumulative_sum(weights[..., negatives], axis=-1, include_initial=True)
    below = cumulative[..., np.searchsorted(scores[negatives], scores[positives], "left")]
    at_or_below = cumulative[..., np.searchsorted(scores[negatives], scores[positives], "right")]
    with np.errstate(invalid="ignore"):
        pair_weight = weights[..., positives].sum(-1) * cumulative[..., -1]
        return np.asarray((weights[..., positives] * (below + at_or_below) / 2).sum(-1) / pair_weight)


def compute_balanced_accuracy(labels: NDArray[np.bool_], predictions: NDArray[np.bool_]) -> float:
    """Return the mean of sensitivity and specificity. Nested searches call it too often for scikit-learn's checks."""
    return float(predictions[labels].mean() + (~predictions[~labels]).mean()) / 2


def select_cut_off(labels: NDArray[np.bool_], scores: NDArray[np.floating]) -> float:
    """Return the lowest cut-off whose balanced accuracy is within `CUT_OFF_TOLERANCE` of the best, to two decimals.

    A score above the cut-off is positive, so the lowest one has the fewest false negatives.
    """
    levels = np.unique(scores)
    cut_offs = (levels[1:] + levels[:-1]) / 2 if len(levels) > 1 else levels
    accuracies = np.array([compute_balanced_accuracy(labels, scores > cut_off) for cut_off in cut_offs])
    return round(float(cut_offs[accuracies >= accuracies.max() - CUT_OFF_TOLERANCE][0]), 2)


def _compute_wilson_interval(proportion: float, trial_count: int) -> tuple[float, float]:
    interval = binomtest(round(proportion * trial_count), trial_count).proportion_ci(method="wilson")
    return min(interval.low, proportion), max(interval.high, proportion)


def _build_estimate(value: float, low: float, high: float) -> Estimate:
    value, low, high = (round(float(number), 3) + 0.0 for number in (value, low, high))  # Adding 0.0 removes -0.0.
    return Estimate(value=value, low=low, high=high)
