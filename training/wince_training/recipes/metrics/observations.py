"""Out-of-fold metrics on the observations that people scored. Intervals resample animals."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

from wince.geometry import FloatArray
from wince.schemas.manifest import Manifest
from wince_training.evaluation.statistics import bootstrap_statistic, estimate_auc
from wince_training.recipes.metrics.table import Metric, build_metric, measure_proportion
from wince_training.signs.calibration import ScoredObservation, decide_outcome


@dataclass(frozen=True)
class HeldOutObservation(ScoredObservation):
    """Scored by networks that did not see the animal. `manifest` has the thresholds to apply."""

    manifest: Manifest


def measure_ranking(items: Sequence[ScoredObservation], manifest: Manifest) -> Iterator[tuple[str, Metric]]:
    """Measure the signs themselves, which no threshold affects."""
    skeleton, frame_counts = manifest.skeleton, [len(item.frames) for item in items]
    labels = np.array([item.observation.is_pain for item in items])
    animals = np.array([item.observation.animal for item in items])
    required_mask = skeleton.required_mask
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A region may be scored in no frame.
        mean_signs = np.array([np.nanmean(item.signs, 0) for item in items])
    totals = mean_signs[:, required_mask].sum(1)
    yield (
        "observations: AUC of the mean signs",
        build_metric(estimate_auc(labels, totals, animals), int((~np.isnan(totals)).sum())),
    )
    totals = np.concatenate([item.signs[:, required_mask].sum(1) for item in items])
    auc = estimate_auc(labels.repeat(frame_counts), totals, animals.repeat(frame_counts))
    yield "frames: AUC of the signs", build_metric(auc, int((~np.isnan(totals)).sum()))
    for region, predicted in zip(skeleton.region_names, mean_signs.T, strict=True):
        expected = np.array([item.observation.signs.get(region, np.nan) for item in items])
        yield f"{region}: Spearman with people's scores", _measure_correlation(predicted, expected, animals)


def measure_verdicts(
    items: Sequence[HeldOutObservation], names_with_head: Collection[str]
) -> Iterator[tuple[str, Metric]]:
    labels = np.array([item.observation.is_pain for item in items])
    animals = np.array([item.observation.animal for item in items])
    clip_verdicts = np.array([decide_outcome(item.frames, item.manifest).verdict for item in items])
    is_correct = clip_verdicts == np.where(labels, "pain_signs", "no_pain_signs")

    def compute_balanced_accuracy(indices: NDArray[np.intp]) -> float:
        classes = [is_correct[indices][labels[indices] == label] for label in (True, False)]
        return float(np.mean([outcomes.mean() if outcomes.size else np.nan for outcomes in classes]))

    accuracy = build_metric(bootstrap_statistic(compute_balanced_accuracy, animals), len(items))
    yield "observations as clips: balanced accuracy, inconclusive as wrong", accuracy

    outcomes = [decide_outcome([frame], item.manifest) for item in items for frame in item.frames]
    frame_items = np.arange(len(items)).repeat([len(item.frames) for item in items])
    units = {
        "observations as clips": (clip_verdicts, labels, animals),
        "frames": (np.array([outcome.verdict for outcome in outcomes]), labels[frame_items], animals[frame_items]),
    }
    for unit, (verdicts, unit_labels, groups) in units.items():
        for description, mask in {"in pain": unit_labels, "not in pain": ~unit_labels}.items():
            for verdict in ("pain_signs", "no_pain_signs"):
                yield f"{unit}, {description}: {verdict}", measure_proportion(verdicts[mask] == verdict, groups[mask])

    has_head = np.array([name in names_with_head for item in items for name in item.observation.image_names])
    has_score = np.array([outcome.score is not None for outcome in outcomes])
    yield "frames with a visible head: scored", measure_proportion(has_score[has_head], animals[frame_items][has_head])


def _measure_correlation(predicted: FloatArray, expected: FloatArray, animals: NDArray[np.str_]) -> Metric:
    valid_mask = ~np.isnan(predicted + expected)
    predicted, expected = predicted[valid_mask], expected[valid_mask]
    with warnings.catch_warnings(action="ignore"):  # A resample may be constant.
        estimate = bootstrap_statistic(lambda i: spearmanr(predicted[i], expected[i]).statistic, animals[valid_mask])
    return build_metric(estimate, len(predicted))
