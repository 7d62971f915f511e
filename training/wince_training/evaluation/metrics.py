"""Classification metrics of held-out outcomes, averaged over seeds, with 95% intervals from resampling animals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from wince.geometry import BoolArray, FloatArray
from wince_training.common.splits import GroupArray, count_groups_by_class
from wince_training.evaluation.statistics import Estimate, draw_resample_counts, estimate_auc, summarise_resamples
from wince_training.pain.provenance import Outcome

Runs = Sequence[Sequence[Outcome]]  # for each seed, one outcome per sample


class Metrics(BaseModel):
    """Accuracy, F1, sensitivity and specificity cover the files with a verdict. The AUC covers those with a score."""

    files: int
    pain_files: int
    animals: int
    accuracy: Estimate
    macro_f1: Estimate
    sensitivity: Estimate
    specificity: Estimate
    auc: Estimate
    inconclusive: Estimate
    pain_cleared: Estimate  # the fraction of all pain files that got `no_pain_signs`


@dataclass(frozen=True)
class OutcomeArrays:
    """Each array has shape (seeds, samples). A missing score is NaN."""

    scores: FloatArray
    predicted_positive: BoolArray
    predicted_negative: BoolArray

    @classmethod
    def from_runs(cls, runs: Runs) -> Self:
        verdicts = np.array([[outcome.verdict for outcome in run] for run in runs])
        scores = np.array([[outcome.score for outcome in run] for run in runs], float)
        return cls(scores, verdicts == "pain_signs", verdicts == "no_pain_signs")


def compute_metrics(runs: Runs, labels: BoolArray, groups: GroupArray) -> Metrics:
    """Compute the metrics of `runs` against `labels`, resampling `groups`. Both have shape (samples,)."""
    outcomes, counts = OutcomeArrays.from_runs(runs), draw_resample_counts(groups).astype(float)
    true_positives, false_negatives, false_positives, true_negatives = (
        counts @ (predicted & actual).mean(0)
        for actual in (labels, ~labels)
        for predicted in (outcomes.predicted_positive, outcomes.predicted_negative)
    )
    errors = false_negatives + false_positives
    decided = true_positives + true_negatives + errors
    with np.errstate(invalid="ignore"):
        values = {
            "accuracy": (true_positives + true_negatives) / decided,
            "macro_f1": sum(correct / (2 * correct + errors) for correct in (true_positives, true_negatives)),
            "sensitivity": true_positives / (true_positives + false_negatives),
            "specificity": true_negatives / (true_negatives + false_positives),
            "inconclusive": 1 - decided / counts.sum(1),
            "pain_cleared": false_negatives / (counts @ labels),
        }
    trial_count = min(count for count in count_groups_by_class(labels, groups) if count)
    return Metrics(
        files=len(labels),
        pain_files=int(labels.sum()),
        animals=len(set(groups)),
        auc=estimate_auc(labels, outcomes.scores, groups),
        **{name: summarise_resamples(resampled, trial_count) for name, resampled in values.items()},
    )
