"""Three classifiers from unit scores to pain, each evaluated by nested leave-one-animal-out cross-validation.

Throughout, `scores` has shape (row_count, unit_count), and `labels` and `animals` have shape (row_count,).
"""

from collections.abc import Callable
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from sklearn import config_context
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.svm import SVC

from wince.geometry import BoolArray, FloatArray
from wince_training.common.splits import GroupArray, count_groups_by_class, split_by_group
from wince_training.evaluation.statistics import compute_balanced_accuracy, select_cut_off
from wince_training.scales.errors import UnsupportedAnalysisError

MIN_ANIMALS = 4  # per class
MAX_UNITS = 12  # The subset search is exhaustive.
RIDGE = 1e-6  # for a unit that is constant within each class
SVM_GRID = list(product((0.1, 1, 10), (0.05, 0.3)))  # C and gamma
Predictor = Callable[[FloatArray], BoolArray]
Fitter = Callable[[FloatArray, BoolArray, GroupArray], Predictor]


class ClassifierResult(BaseModel):
    accuracy: float  # balanced
    sensitivity: float
    specificity: float
    rows: int
    animals: int
    beats_chance: bool  # at the 1% level, with animals as the independent samples


class SumResult(ClassifierResult):
    cut_off: float  # fitted on all rows


class LdaResult(SumResult):
    weights: dict[str, float]  # fitted on all rows; 0 for a unit outside the selected subset


def evaluate_sum(scores: FloatArray, labels: BoolArray, animals: GroupArray) -> SumResult:
    """Evaluate a cut-off on the unweighted sum of the units."""

    def fit_sum(scores: FloatArray, labels: BoolArray, _: GroupArray) -> Predictor:
        cut_off = select_cut_off(labels, scores.sum(1).round(6))
        return lambda rows: rows.sum(1) > cut_off

    result = _cross_validate(fit_sum, scores, labels, animals)
    return SumResult(**dict(result), cut_off=select_cut_off(labels, scores.sum(1).round(6)))


def evaluate_lda(scores: FloatArray, labels: BoolArray, animals: GroupArray, units: list[str]) -> LdaResult:
    """Evaluate linear discriminant analysis on the best subset of `units`."""
    if len(units) > MAX_UNITS:
        raise UnsupportedAnalysisError(f"the subset search takes at most {MAX_UNITS} units, not {len(units)}")

    def fit_lda(scores: FloatArray, labels: BoolArray, animals: GroupArray) -> Predictor:
        weights, cut_off = fit_best_subset(scores, labels, animals)
        return lambda rows: rows @ weights >= cut_off

    result = _cross_validate(fit_lda, scores, labels, animals)
    weights, cut_off = fit_best_subset(scores, labels, animals)
    return LdaResult(**dict(result), weights=dict(zip(units, weights.tolist(), strict=True)), cut_off=cut_off)


def evaluate_svm(scores: FloatArray, labels: BoolArray, animals: GroupArray) -> ClassifierResult:
    """Evaluate an RBF SVM tuned over `SVM_GRID`. For speed, it is fitted on the distinct rows, weighted by count."""
    patterns, pattern_indices = np.unique(scores, axis=0, return_inverse=True)

    def classify_patterns(indices: NDArray[np.intp], labels: BoolArray, c: float, gamma: float) -> BoolArray:
        cells, counts = np.unique(2 * indices + labels, return_counts=True)
        weights = counts * len(labels) / 2 / np.bincount(labels)[cells % 2]
        return np.asarray(SVC(C=c, gamma=gamma).fit(patterns[cells // 2], cells % 2, weights).predict(patterns) == 1)

    def fit_svm(column: FloatArray, labels: BoolArray, animals: GroupArray) -> Predictor:
        indices, folds = column.astype(np.intp), split_by_group(labels, animals, 3, seed=0)

        def score_parameters(parameters: tuple[float, float]) -> float:
            predictions = np.zeros_like(labels)
            for held_out in (fold for fold in folds if len(set(labels[~fold])) == 2):
                pattern_predictions = classify_patterns(indices[~held_out], labels[~held_out], *parameters)
                predictions[held_out] = pattern_predictions[indices[held_out]]
            return compute_balanced_accuracy(labels, predictions)

        pattern_predictions = classify_patterns(indices, labels, *max(SVM_GRID, key=score_parameters))
        return lambda rows: pattern_predictions[rows.astype(np.intp)]

    with config_context(assume_finite=True, skip_parameter_validation=True):
        return _cross_validate(fit_svm, pattern_indices.astype(float), labels, animals)


def fit_best_subset(scores: FloatArray, labels: BoolArray, animals: GroupArray) -> tuple[FloatArray, float]:
    """Return the weights and cut-off of the equal-prior discriminant with the best leave-one-animal-out accuracy.

    Subsets without a negative weight rank first, and the smallest subset wins a tie. An animal is left out by
    subtracting its sufficient statistics: scikit-learn's LDA would be fitted half a million times in the nested loop.
    """
    animals, unit_count = np.unique(animals, return_inverse=True)[1], scores.shape[1]
    padded = np.column_stack([scores, np.ones(len(scores))])
    animal_sums = np.zeros((animals.max() + 2, 2, unit_count + 1, unit_count + 1))  # The last entry excludes no animal.
    np.add.at(animal_sums, (animals, labels.astype(int)), padded[:, :, None] * padded[:, None])
    sums = animal_sums.sum(0) - animal_sums
    counts = sums[..., -1, -1:]
    means = sums[..., -1, :-1] / counts
    scatter = (sums[..., :-1, :-1] - counts[..., None] * means[..., None] * means[..., None, :]).sum(1)
    covariance = scatter / counts.sum(1)[..., None] + RIDGE * np.eye(unit_count)

    def fit_subset(subset: list[int]) -> tuple[tuple[bool, float], FloatArray, float]:
        weights, mean_difference = np.zeros((len(sums), unit_count)), (means[:, 1] - means[:, 0])[:, subset, None]
        weights[:, subset] = np.linalg.solve(covariance[:, subset][:, :, subset], mean_difference)[..., 0]
        cut_offs = (weights * means.mean(1)).sum(1)
        predictions = np.einsum("ij,ij->i", scores, weights[animals]) >= cut_offs[animals]
        rank = bool(weights[-1].min() >= 0), compute_balanced_accuracy(labels, predictions)
        return rank, weights[-1], float(cut_offs[-1])

    subsets = (list(subset) for size in range(1, unit_count + 1) for subset in combinations(range(unit_count), size))
    return max(map(fit_subset, subsets), key=lambda fit: fit[0])[1:]


def _cross_validate(fitter: Fitter, scores: FloatArray, labels: BoolArray, animals: GroupArray) -> ClassifierResult:
    if min(animal_counts := count_groups_by_class(labels, animals)) < MIN_ANIMALS:
        raise UnsupportedAnalysisError(f"it needs complete rows of {MIN_ANIMALS} animals in pain and {MIN_ANIMALS} not")
    predictions = np.zeros_like(labels)
    for training, held_out in LeaveOneGroupOut().split(scores, groups=animals):
        predictions[held_out] = fitter(scores[training], labels[training], animals[training])(scores[held_out])
    null_std = sum(1 / 16 / count for count in animal_counts) ** 0.5  # of the balanced accuracy of random guesses
    accuracy = compute_balanced_accuracy(labels, predictions)
    return ClassifierResult(
        accuracy=accuracy,
        sensitivity=float(predictions[labels].mean()),
        specificity=float(1 - predictions[~labels].mean()),
        rows=len(labels),
        animals=len(set(animals)),
        beats_chance=accuracy > 0.5 + 2.58 * null_std,
    )
