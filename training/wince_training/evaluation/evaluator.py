"""`wince evaluate`. No metric comes from an animal that the model which scored it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from wince.bundles.bundle import Bundle
from wince.errors import WinceError
from wince.schemas.manifest import Evaluation, Recipe
from wince_training.common.export import update_bundle
from wince_training.common.splits import MIN_TRAINING_ANIMALS, GroupArray, count_groups_by_class
from wince_training.evaluation.controls import build_warnings, run_probes
from wince_training.evaluation.cross_validation import CrossValidator, EvaluationOptions
from wince_training.evaluation.metrics import Metrics, Runs
from wince_training.evaluation.observations import ObservationReport, evaluate_observations
from wince_training.evaluation.scoring import CachedScorer
from wince_training.pain.classifiers import default
from wince_training.pain.dataset import Dataset, Example, count_animals
from wince_training.pain.features import Sample, extract_features
from wince_training.pain.head_pose import VIEWS, classify_view
from wince_training.pain.provenance import Outcome, TrainingProvenance
from wince_training.pain.training import RECIPES


class Report(BaseModel):
    model: str
    method: str
    warnings: list[str]
    overall: Metrics
    auc_by_seed: list[float | None]
    by_pose: dict[str, Metrics]
    by_farm: dict[str, Metrics]
    by_observation: ObservationReport | None  # None without a `timepoint` column
    controls: dict[str, Metrics]
    evidence: Evaluation


@dataclass(frozen=True)
class EvaluationRun:
    report: Report
    samples: list[Sample]
    runs: Runs
    is_training_data: bool  # The data set is exactly the one that the bundle's classifier was fitted on.


def evaluate_bundle(
    dataset: Dataset, bundle: Bundle, recipe: Recipe | None, options: EvaluationOptions
) -> EvaluationRun:
    """Evaluate `bundle` on the animals of `dataset` that it was not trained on, with controls for confounding.

    With `recipe`, that recipe is cross-validated on the bundle's features instead. So is the bundle's own recipe, if
    `dataset` is its training data. Raises `WinceError` if too few animals are left.
    """
    manifest, provenance = bundle.manifest, TrainingProvenance.from_bundle(bundle)
    dataset.check_species(manifest.species)
    is_training_data = provenance.data == TrainingProvenance.from_examples(dataset.examples).data
    if not recipe and manifest.classifier and is_training_data:
        recipe = manifest.classifier.recipe
    recorded = {} if recipe or manifest.classifier else provenance.held_out
    examples = _exclude_seen_animals(dataset.examples, provenance, recipe, recorded)
    samples = extract_features(examples, bundle, recipe or "default", options.cache_directory, options.show_progress)
    validator, fitter = CrossValidator(samples, options), RECIPES[recipe or "default"]
    if recipe:
        runs = validator.cross_validate("Cross-validating", fitter)
    else:
        scorer = CachedScorer(bundle, options.cache_directory)
        queue = options.show_progress(examples, len(examples), "Scoring")
        runs = [[recorded.get(example.digest) or scorer.score_example(example) for example in queue]]

    shuffled, control_runs = validator.shuffle_labels(), run_probes(validator)
    if recipe == "default" and any(features.kind == "clip" for features in validator.files):
        without_motion = partial(default.fit_classifier, with_motion=False)
        control_runs["without_motion"] = validator.cross_validate("Control: no motion", without_motion)
    controls = {
        "shuffled_labels": shuffled.compute_metrics(shuffled.cross_validate("Control: shuffled labels", fitter))
    }
    controls |= {name: validator.compute_metrics(control) for name, control in control_runs.items()}

    by_observation = evaluate_observations(examples, validator, runs, control_runs, manifest.verdict.pain_ratio)
    views = np.array([classify_view(features.head_pose) for features in validator.files])
    farms = np.array([example.farm for example in examples])
    report = Report(
        model=f"{manifest.name} {manifest.version}",
        method=_describe_method(dataset, examples, recipe, recorded, options),
        warnings=build_warnings(controls, by_observation.controls if by_observation else {}),
        overall=(overall := validator.compute_metrics(runs)),
        auc_by_seed=[validator.compute_metrics([run]).auc.value for run in runs],
        by_pose={view: validator.compute_metrics(runs, views == view) for view in VIEWS if view in views},
        by_farm={str(farm): validator.compute_metrics(runs, farms == farm) for farm in np.unique(farms) if farm},
        by_observation=by_observation,
        controls=controls,
        evidence=_build_evidence(examples, validator.groups, runs[0], overall),
    )
    return EvaluationRun(report, samples, runs, is_training_data)


def record_evaluation(evaluation: EvaluationRun, bundle_directory: Path) -> Bundle:
    """Write `evaluation` into the bundle that it measured. Only this can make a bundle's basis `clinical`."""
    bundle, report = Bundle.from_directory(bundle_directory), evaluation.report
    provenance = TrainingProvenance.from_bundle(bundle)
    if evaluation.is_training_data:
        digests = [sample.example.digest for sample in evaluation.samples]
        provenance.held_out = dict(zip(digests, evaluation.runs[0], strict=True))
    all_examined = report.evidence.all_examined and provenance.all_examined
    evidence = report.evidence.model_copy(update={"all_examined": all_examined})
    basis = "facial_signs" if evidence.unmet_clinical_criteria or not bundle.manifest.classifier else "clinical"
    # A manifest is distributed, so it names no farm or animal.
    excluded = {"by_farm": True, "evidence": True, "model": True, "by_observation": {"observations"}}
    changes = {"evaluation": evidence, "basis": basis, "figures": report.model_dump(mode="json", exclude=excluded)}  # type: ignore[arg-type]
    return update_bundle(bundle_directory, changes, provenance.to_files())


def _exclude_seen_animals(
    examples: list[Example], provenance: TrainingProvenance, recipe: Recipe | None, recorded: dict[str, Outcome]
) -> list[Example]:
    """Drop the examples of training animals, except those with an out-of-fold outcome in `recorded`.

    Cross-validation refits the classifier but not the encoder, and the published recipe has an encoder of its own.
    """
    seen = provenance.find_encoder_animals(examples) if recipe else provenance.find_seen_animals(examples)
    if not seen or recipe == "paper":
        return examples
    remaining = [example for example in examples if example.animal not in seen or example.digest in recorded]
    positive_count, negative_count = count_animals(remaining, True), count_animals(remaining, False)
    if min(positive_count, negative_count) <= MIN_TRAINING_ANIMALS:
        raise WinceError(
            "bad_dataset",
            f"The bundle has seen {len(seen)} of these animals in training. Without them, {positive_count} animals in "
            f"pain and {negative_count} not are left, and {MIN_TRAINING_ANIMALS + 1} of each are needed. "
            "Evaluate it on other animals.",
        )
    return remaining


def _describe_method(
    dataset: Dataset,
    examples: list[Example],
    recipe: Recipe | None,
    recorded: dict[str, Outcome],
    options: EvaluationOptions,
) -> str:
    replayed_count = count_animals(example for example in examples if example.digest in recorded)
    if recipe:
        split = f"{options.fold_count} folds of animals" if options.fold_count else "one animal left out at a time"
        method = f"The {recipe} recipe, trained afresh for each of {split}, with {options.seed_count} seeds."
    else:
        unseen_count = count_animals(examples) - replayed_count
        method = f"The bundle as it is, on the {unseen_count} animals that it was not trained on."
    if replayed_count:
        method += f" For {replayed_count} training animals, it gives the out-of-fold outcomes that it has on record."
    if excluded_count := len(dataset.examples) - len(examples):
        method += f" {excluded_count} files of animals that it was trained on are excluded."
    return method


def _build_evidence(
    examples: list[Example], groups: GroupArray, outcomes: Sequence[Outcome], overall: Metrics
) -> Evaluation:
    scored = np.array([outcome.score is not None for outcome in outcomes])
    labels = np.array([example.is_pain for example in examples])
    positive_count, negative_count = count_groups_by_class(labels[scored], groups[scored])
    unflagged = np.array([example.is_examined and example.is_unflagged for example in examples])
    return Evaluation(
        pain_animals=positive_count,
        calm_animals=negative_count,
        all_examined=all(example.is_examined for example in examples),
        unflagged_animals=len(set(groups[scored & unflagged])),
        auc=overall.auc.value,
        auc_low=overall.auc.low or 0.0,
    )
