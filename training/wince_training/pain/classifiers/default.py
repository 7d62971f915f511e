"""The default recipe: a stack of three base models, on the regions' appearance, their signs and their motion.

The stacking weights and the inconclusive band are fitted on out-of-fold logits, with folds by animal.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import get_args

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from wince.geometry import BoolArray, FloatArray
from wince.networks.classifiers import DefaultClassifierNetwork, MotionNetwork
from wince.schemas.manifest import ClassifierConfig
from wince.schemas.result import MediaKind
from wince_training.common.splits import (
    MIN_TRAINING_ANIMALS,
    GroupArray,
    compute_balanced_weights,
    count_groups_by_class,
    split_by_group,
)
from wince_training.pain.classifiers.motion import fit_motion_network, predict_motion_logits, select_sequences
from wince_training.pain.features import Features
from wince_training.pain.head_pose import classify_view

INNER_FOLD_COUNT = 3
APPEARANCE_INVERSE_L2 = 2.0
STACKING_L2 = 0.5
MAX_FALSE_NEGATIVE_RATE, MAX_FALSE_POSITIVE_RATE = 0.08, 0.15  # of the out-of-fold scores, within each view
MIN_VIEW_ANIMALS = 5  # of a class. With fewer, a view's quantile would be set by a single outlier.
MAX_NEGATIVE_THRESHOLD, MIN_POSITIVE_THRESHOLD = 0.4, 0.5


@dataclass(frozen=True)
class _BaseModels:
    """Each is centred between the classes, so that a region that was not scored adds a logit of 0."""

    feature_mean: FloatArray  # (regions, features)
    appearance_weights: FloatArray  # (regions, features)
    motion_network: MotionNetwork | None
    motion_mean: FloatArray  # (regions,)

    def predict_logits(self, features: Features) -> FloatArray:
        """Return the appearance, sign and motion logits, shape (3,)."""
        centred = np.nan_to_num(features.appearance - self.feature_mean)
        motion = predict_motion_logits(self.motion_network, features) - self.motion_mean if self.motion_network else 0.0
        appearance = (centred * self.appearance_weights).sum()
        return np.array([appearance, centred[:, -1].sum(), (motion * features.valid_mask).sum()])


@dataclass(frozen=True)
class StackedClassifier:
    config: ClassifierConfig
    _models: _BaseModels
    _stacking_weights: FloatArray  # (3,)
    _bias: float  # divided equally among the regions
    _embedding_size: int

    def predict_score(self, features: Features) -> float:
        logit = self._models.predict_logits(features) @ self._stacking_weights
        return float(expit(logit + self._bias * features.valid_mask.mean()))

    @torch.no_grad()
    def build_networks(self) -> dict[str, torch.nn.Module]:
        """Fold the centring and the stacking weights into one network."""
        models, (appearance_weight, sign_weight, motion_weight) = self._models, self._stacking_weights
        weights = models.appearance_weights * appearance_weight
        weights[:, -1] += sign_weight
        bias = self._bias / len(weights) - (weights * models.feature_mean).sum(1) - motion_weight * models.motion_mean
        network = DefaultClassifierNetwork(len(weights), self._embedding_size, weights.shape[1] - 1)
        network.appearance_weights.copy_(torch.from_numpy(weights))
        network.bias.copy_(torch.from_numpy(bias))
        network.motion = copy.deepcopy(models.motion_network or network.motion)
        for parameter in network.motion.out.parameters():
            parameter.mul_(motion_weight)
        return {"head": network}


def fit_classifier(
    files: Sequence[Features], labels: BoolArray, groups: GroupArray, seed: int, with_motion: bool = True
) -> StackedClassifier:
    """Fit on usable `files`. Classes are balanced within each view, because pain is often filmed from another side."""
    kinds = _list_trainable_kinds(files, labels, groups)
    appearances = np.array([features.appearance for features in files])
    views = np.array([classify_view(features.head_pose) for features in files])
    sequences = [select_sequences(features) for features in files] if with_motion and "clip" in kinds else []

    def fit_base_models(mask: BoolArray) -> _BaseModels:
        weights = compute_balanced_weights(labels[mask], groups[mask], views[mask])
        feature_mean, appearance_weights = _fit_appearance_model(appearances[mask], labels[mask], weights)
        if not sequences:
            return _BaseModels(feature_mean, appearance_weights, None, np.zeros(len(feature_mean)))
        network = fit_motion_network(list(compress(sequences, mask)), labels[mask], weights, seed)
        motion_logits = [predict_motion_logits(network, features) for features in compress(files, mask)]
        return _BaseModels(feature_mean, appearance_weights, network, np.average(motion_logits, 0, weights))

    logits = np.zeros((len(files), 3))
    for held_out in split_by_group(labels, groups, INNER_FOLD_COUNT, seed):
        if len(set(labels[~held_out])) == 2:
            models = fit_base_models(~held_out)
            logits[held_out] = [models.predict_logits(features) for features in compress(files, held_out)]
    valid_fractions = np.array([features.valid_mask.mean() for features in files])
    weights = compute_balanced_weights(labels, groups, views)
    stacking_weights, bias = _fit_stacking_weights(logits, valid_fractions, labels, weights)
    scores = expit(logits @ stacking_weights + bias * valid_fractions)
    negative_threshold, positive_threshold = select_thresholds(scores, labels, groups, views)
    config = ClassifierConfig(
        recipe="default",
        kinds=kinds,
        negative_threshold=negative_threshold,
        positive_threshold=positive_threshold,
        attention=1 / stacking_weights[2] if stacking_weights[2] else 1.0,
    )
    embedding_size = files[0].frame_features.shape[-1] - 1
    return StackedClassifier(config, fit_base_models(np.ones_like(labels)), stacking_weights, bias, embedding_size)


def select_thresholds(
    scores: FloatArray, labels: BoolArray, groups: GroupArray, views: NDArray[np.str_]
) -> tuple[float, float]:
    """Return the negative and positive thresholds of the narrowest inconclusive band that meets both error limits.

    The limits hold overall and within each view, so that the errors cannot concentrate in one. All arguments have
    shape (files,).
    """

    def compute_quantiles(class_mask: BoolArray, quantile: float) -> list[float]:
        view_masks = [class_mask & (views == view) for view in np.unique(views)]
        masks = [class_mask, *(mask for mask in view_masks if len(set(groups[mask])) >= MIN_VIEW_ANIMALS)]
        return [float(np.quantile(scores[mask], quantile)) for mask in masks]

    negative_threshold = min(*compute_quantiles(labels, MAX_FALSE_NEGATIVE_RATE), MAX_NEGATIVE_THRESHOLD)
    positive_threshold = max(compute_quantiles(~labels, 1 - MAX_FALSE_POSITIVE_RATE)) + 0.001
    return round(negative_threshold, 3), round(max(positive_threshold, MIN_POSITIVE_THRESHOLD), 3)


def _list_trainable_kinds(files: Sequence[Features], labels: BoolArray, groups: GroupArray) -> list[MediaKind]:
    """Return the media kinds with enough animals of each class, so that one clip among photos does not count."""
    masks = {kind: np.array([features.kind == kind for features in files]) for kind in get_args(MediaKind)}
    counts = {kind: min(count_groups_by_class(labels[mask], groups[mask])) for kind, mask in masks.items()}
    return [kind for kind, count in counts.items() if count >= min(MIN_TRAINING_ANIMALS, max(counts.values()))]


def _fit_appearance_model(
    appearances: FloatArray, labels: BoolArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Fit a logistic regression on `appearances`, shape (files, regions, features), with NaN imputed by the mean.

    Returns the feature mean and the coefficients, each of shape (regions, features).
    """
    region_weights = weights[:, None, None] * ~np.isnan(appearances[..., -1:])
    mean = (np.nan_to_num(appearances) * region_weights).sum(0) / np.maximum(region_weights.sum(0), 1e-9)
    centred = np.nan_to_num(appearances - mean).reshape(len(appearances), -1).astype(np.float32)
    scale = (centred.std(0) + 0.2 * centred.std(0).mean() + 1e-6) * np.sqrt(centred.shape[1])
    model = LogisticRegression(C=APPEARANCE_INVERSE_L2, fit_intercept=False).fit(centred / scale, labels, weights)
    return mean, (model.coef_[0] / scale).reshape(mean.shape)


def _fit_stacking_weights(
    logits: FloatArray, valid_fractions: FloatArray, labels: BoolArray, weights: FloatArray
) -> tuple[FloatArray, float]:
    """Fit an L2-regularised logistic regression on `logits`, shape (files, 3), with non-negative coefficients.

    Returns the coefficients and the bias, which is the coefficient of `valid_fractions`. scikit-learn's has no bounds.
    """
    std = logits.std(0) + 1e-9
    signed_inputs = np.column_stack([logits / std, valid_fractions]) * np.where(labels, 1, -1)[:, None]

    def compute_loss(parameters: FloatArray) -> float:
        return float(weights @ np.logaddexp(0, -signed_inputs @ parameters) + STACKING_L2 * parameters @ parameters)

    *coefficients, bias = minimize(compute_loss, np.zeros(4), bounds=[(0, None)] * 3 + [(None, None)]).x
    return np.where(logits.any(0), np.array(coefficients) / std, 0), float(bias)
