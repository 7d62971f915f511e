"""Measures a candidate bundle and the current one on the files that are held out from both."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wince.bundles.bundle import Bundle
from wince.errors import WinceError
from wince.tasks.facial_pain.classifiers.pooling import NEUTRAL_SCORE
from wince_training.common.splits import compute_balanced_weights
from wince_training.evaluation.metrics import OutcomeArrays
from wince_training.evaluation.scoring import CachedScorer
from wince_training.evaluation.statistics import compute_auc
from wince_training.pain.dataset import Dataset, Example, count_animals
from wince_training.pain.features import ProgressWrapper
from wince_training.pain.provenance import Outcome, TrainingProvenance

MIN_ANIMALS = 4  # per class


@dataclass(frozen=True)
class PromotionMetrics:
    """Each animal has the same weight within its class, whatever its number of files."""

    auc: float  # A file with no score counts as 0.5.
    balanced_accuracy: float  # An inconclusive file counts as half correct.
    false_negative_rate: float  # An inconclusive file is not a false negative.


@dataclass(frozen=True)
class BundleComparison:
    animal_count: int
    candidate: PromotionMetrics
    current: PromotionMetrics


def compare_bundles(
    candidate: Bundle, current: Bundle, dataset: Dataset, cache_directory: Path, show_progress: ProgressWrapper
) -> BundleComparison:
    """Raises `WinceError` if fewer than `MIN_ANIMALS` of either class are held out from both bundles."""
    dataset.check_species(candidate.manifest.species)
    scorers = [_HeldOutScorer(bundle, dataset, cache_directory) for bundle in (candidate, current)]
    distinct = {example.digest: example for example in dataset.examples}.values()
    examples = [example for example in distinct if all(scorer.can_score(example) for scorer in scorers)]
    positive_count, negative_count = count_animals(examples, True), count_animals(examples, False)
    if min(positive_count, negative_count) < MIN_ANIMALS:
        raise WinceError(
            "bad_dataset",
            f"Only {positive_count} animals in pain and {negative_count} not are held out from both bundles, and "
            f"{MIN_ANIMALS} of each are needed. Run `wince evaluate` on the bundle first, or give other animals.",
        )
    queue = show_progress(examples, len(examples), "Comparing")
    pairs = [[scorer.get_outcome(example) for scorer in scorers] for example in queue]
    metrics = (_compute_promotion_metrics(examples, outcomes) for outcomes in zip(*pairs, strict=True))
    return BundleComparison(count_animals(examples), *metrics)


class _HeldOutScorer:
    """Uses the recorded out-of-fold outcome for a training animal, and assesses any other."""

    def __init__(self, bundle: Bundle, dataset: Dataset, cache_directory: Path) -> None:
        self._scorer, provenance = CachedScorer(bundle, cache_directory), TrainingProvenance.from_bundle(bundle)
        self._seen_animals, self._recorded = provenance.find_seen_animals(dataset.examples), provenance.held_out

    def can_score(self, example: Example) -> bool:
        return example.animal not in self._seen_animals or example.digest in self._recorded

    def get_outcome(self, example: Example) -> Outcome:
        return self._recorded.get(example.digest) or self._scorer.score_example(example)


def _compute_promotion_metrics(examples: list[Example], outcomes: Sequence[Outcome]) -> PromotionMetrics:
    labels, arrays = np.array([example.is_pain for example in examples]), OutcomeArrays.from_runs([outcomes])
    animals = np.unique([example.animal for example in examples], return_inverse=True)[1]
    weights = compute_balanced_weights(labels, animals)
    positive, negative = arrays.predicted_positive[0], arrays.predicted_negative[0]
    correctness = 0.5 + (positive.astype(float) - negative) * np.where(labels, 0.5, -0.5)
    values = (
        compute_auc(labels, np.nan_to_num(arrays.scores[0], nan=NEUTRAL_SCORE), weights),
        np.average(correctness, weights=weights),
        np.average(negative[labels], weights=weights[labels]),
    )
    return PromotionMetrics(*(round(float(value), 3) for value in values))
