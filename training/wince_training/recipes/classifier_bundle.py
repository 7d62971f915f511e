"""Builds a bundle from a `ClassifierRecipe`: tunes the pose network, trains the classifier, and cross-validates it."""

import shutil
from pathlib import Path

from wince.bundles.bundle import Bundle
from wince.bundles.discovery import load_bundle
from wince.networks.face import FaceNetwork
from wince.runtime.torch_backend import load_module
from wince_training.common.export import BundleTarget, derive_bundle
from wince_training.evaluation.cross_validation import EvaluationOptions
from wince_training.evaluation.evaluator import evaluate_bundle, record_evaluation
from wince_training.evaluation.report import write_report
from wince_training.pain.dataset import read_dataset
from wince_training.pain.features import ProgressWrapper
from wince_training.pain.training import train_pain_classifier
from wince_training.pose.training import fit_pose_network
from wince_training.recipes.schema import ClassifierRecipe

FOLD_COUNT, SEED_COUNT = 5, 3


def build_classifier_bundle(
    recipe: ClassifierRecipe,
    data_directory: Path,
    work_directory: Path,
    output_directory: Path,
    show_progress: ProgressWrapper,
) -> Bundle:
    """The evaluation's report is written to `work_directory`."""
    base, cache_directory = load_bundle(recipe.base_species), work_directory / "cache"
    work_directory.mkdir(parents=True, exist_ok=True)
    images = [image for image in recipe.load_images(data_directory, base.manifest.skeleton) if image.split == "train"]
    network, checkpoint = load_module(base, "face"), work_directory / "face.safetensors"
    assert isinstance(network, FaceNetwork)
    empty_frames = recipe.load_empty_frames(data_directory)
    fit_pose_network(network, base.manifest, images, recipe.pose_tuning, checkpoint, empty_frames)

    def build_target(name: str) -> BundleTarget:
        return BundleTarget(work_directory / name, recipe.species, recipe.version)

    changes = {"species": recipe.species, "quality": recipe.quality}
    posed = derive_bundle(base, build_target("pose"), "another pose network", {"face": network}, changes, {})
    dataset, target = read_dataset(data_directory / recipe.dataset), build_target("classifier")
    bundle = train_pain_classifier(dataset, posed, "default", target, cache_directory, show_progress)
    options = EvaluationOptions(FOLD_COUNT, SEED_COUNT, cache_directory, show_progress)
    evaluation = evaluate_bundle(dataset, bundle, None, options)
    write_report(evaluation, work_directory / "report")
    record_evaluation(evaluation, target.directory)
    shutil.copytree(target.directory, output_directory, ignore=shutil.ignore_patterns("*.md"), dirs_exist_ok=True)
    return Bundle.from_directory(output_directory)
