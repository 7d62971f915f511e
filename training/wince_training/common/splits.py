"""Cross-validation folds and sample weights by group. A group is an animal, or animals that share a file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wince.errors import WinceError
from wince.geometry import BoolArray, FloatArray

GroupArray = NDArray[np.intp]  # each sample's group number
MAX_STRATUM_UPWEIGHT = 5
MIN_TRAINING_ANIMALS = 3  # per class


def split_by_group(labels: BoolArray, groups: GroupArray, fold_count: int, seed: int) -> list[BoolArray]:
    """Return each fold's mask of held-out samples. A `fold_count` of 0 leaves one group out at a time.

    Groups are sorted by their fraction of positive labels and assigned round-robin, so the folds have equal numbers of
    groups of each class. scikit-learn's `StratifiedGroupKFold` balances samples instead, and ignores the seed when
    the groups differ in size.
    """
    group_indices = np.unique(groups, return_inverse=True)[1]
    positive_fractions = np.bincount(group_indices, labels) / np.bincount(group_indices)
    order = np.lexsort([np.random.default_rng(seed).permutation(len(positive_fractions)), positive_fractions])
    group_folds = np.argsort(order) % (fold_count or len(order))
    return [group_folds[group_indices] == fold for fold in np.unique(group_folds)]


def compute_balanced_weights(labels: BoolArray, groups: GroupArray, strata: NDArray[Any] | None = None) -> FloatArray:
    """Return sample weights under which both classes, and all groups within a class, have the same total weight.

    With `strata`, the classes are also balanced within each stratum, by a factor of at most `MAX_STRATUM_UPWEIGHT`, so
    that the stratum does not predict the label.
    """

    def balance_classes(weights: FloatArray) -> FloatArray:
        class_totals = np.where(labels, weights[labels].sum(), weights[~labels].sum())
        return np.asarray(weights / class_totals * weights.sum() / 2)

    cell_indices = np.unique(2 * groups + labels, return_inverse=True)[1]
    weights = balance_classes(1 / np.bincount(cell_indices)[cell_indices])
    if strata is None:
        return weights
    stratum_indices = np.unique(strata, return_inverse=True)[1]
    stratum_totals = np.bincount(stratum_indices, weights)[stratum_indices]
    cell_totals = np.bincount(cell_indices := 2 * stratum_indices + labels, weights)[cell_indices]
    return balance_classes(weights * np.minimum(stratum_totals / 2 / cell_totals, MAX_STRATUM_UPWEIGHT))


def count_groups_by_class(labels: NDArray[np.bool_], groups: NDArray[Any]) -> tuple[int, int]:
    """Return the number of groups with a positive sample, and the number with a negative one."""
    return len(np.unique(groups[labels])), len(np.unique(groups[~labels]))


def require_animals(labels: BoolArray, groups: GroupArray, min_count: int) -> None:
    """Raise `WinceError` unless each class has at least `min_count` groups."""
    positive_count, negative_count = count_groups_by_class(labels, groups)
    if min(positive_count, negative_count) < min_count:
        raise WinceError(
            "bad_dataset",
            f"The data set needs usable files of at least {min_count} animals in pain and {min_count} not, and has "
            f"{positive_count} and {negative_count}. `wince dataset check` lists the unusable files.",
        )
