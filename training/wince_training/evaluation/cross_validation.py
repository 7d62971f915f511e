"""Cross-validation by animal."""

import copy
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from wince.geometry import BoolArray
from wince.tasks.facial_pain.verdict import classify_score
from wince_training.common.splits import MIN_TRAINING_ANIMALS, require_animals, split_by_group
from wince_training.evaluation.metrics import Metrics, Runs, compute_metrics
from wince_training.pain.classifiers.protocol import Fitter
from wince_training.pain.duplicates import assign_groups
from wince_training.pain.features import ProgressWrapper, Sample
from wince_training.pain.provenance import Outcome


@dataclass(frozen=True)
class EvaluationOptions:
    fold_count: int  # 0 leaves one animal out at a time
    seed_count: int
    cache_directory: Path
    show_progress: ProgressWrapper


class CrossValidator:
    """Runs any number of fitters on the same folds of `samples`."""

    def __init__(self, samples: list[Sample], options: EvaluationOptions) -> None:
        self.files, self._options = [sample.features for sample in samples], options
        self.labels, self.groups = np.array([sample.example.is_pain for sample in samples]), assign_groups(samples)
        self.usable_mask = np.array([features.is_usable for features in self.files])
        require_animals(self.labels[self.usable_mask], self.groups[self.usable_mask], MIN_TRAINING_ANIMALS + 1)

    def shuffle_labels(self) -> Self:
        """Return a copy with permuted labels. An animal's files of one label stay together, so a leak would show."""
        shuffled = copy.copy(self)
        cells, cell_indices = np.unique((2 * self.groups + self.labels)[self.usable_mask], return_inverse=True)
        shuffled.labels = self.labels.copy()
        shuffled.labels[self.usable_mask] = np.random.default_rng(0).permutation(cells % 2 == 1)[cell_indices]
        return shuffled

    def cross_validate(self, description: str, fitter: Fitter) -> Runs:
        """Return each seed's out-of-fold outcomes. Unusable files are inconclusive, with no score."""
        seeds, fold_count = range(self._options.seed_count), self._options.fold_count
        folds = [(seed, mask) for seed in seeds for mask in split_by_group(self.labels, self.groups, fold_count, seed)]
        runs = [[Outcome(None, "inconclusive")] * len(self.files) for _ in seeds]
        for seed, held_out in self._options.show_progress(folds, len(folds), description):
            training = ~held_out & self.usable_mask
            require_animals(labels := self.labels[training], groups := self.groups[training], 1)
            classifier = fitter(list(compress(self.files, training)), labels, groups, seed)
            for index in np.flatnonzero(held_out & self.usable_mask):
                score = classifier.predict_score(features := self.files[index])
                verdict = features.gate_verdict(classify_score(score, classifier.config, features.kind))
                runs[seed][index] = Outcome(round(score, 4), verdict)
        return runs

    def compute_metrics(self, runs: Runs, mask: BoolArray | None = None) -> Metrics:
        """Compute the metrics of `runs` on the samples in `mask`, or on all."""
        mask = np.ones_like(self.labels) if mask is None else mask
        return compute_metrics([list(compress(run, mask)) for run in runs], self.labels[mask], self.groups[mask])
