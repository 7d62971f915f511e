"""`wince train pain`."""

from pathlib import Path

import numpy as np

from wince.bundles.bundle import Bundle
from wince.errors import WinceError
from wince.schemas.manifest import Recipe
from wince_training.common.export import BundleTarget, derive_bundle
from wince_training.common.splits import MIN_TRAINING_ANIMALS, require_animals
from wince_training.pain.classifiers import default, zhang2025
from wince_training.pain.classifiers.protocol import RecipeFitter
from wince_training.pain.dataset import Dataset, count_animals
from wince_training.pain.duplicates import assign_groups
from wince_training.pain.features import ProgressWrapper, extract_features
from wince_training.pain.provenance import TrainingProvenance

RECIPES: dict[Recipe, RecipeFitter] = {"default": default.fit_classifier, "paper": zhang2025.fit_classifier}


def train_pain_classifier(
    dataset: Dataset,
    base: Bundle,
    recipe: Recipe,
    target: BundleTarget,
    cache_directory: Path,
    show_progress: ProgressWrapper,
) -> Bundle:
    """Fit a classifier on the features that `base` extracts from `dataset`, and write a copy of `base` that has it."""
    dataset.check_species(base.manifest.species)
    samples = extract_features(dataset.examples, base, recipe, cache_directory, show_progress)
    usable = [sample for sample in samples if sample.features.is_usable]
    labels = np.array([sample.example.is_pain for sample in usable], bool)
    groups = assign_groups(samples)[[sample.features.is_usable for sample in samples]]
    require_animals(labels, groups, MIN_TRAINING_ANIMALS)
    if (feature_count := usable[0].features.appearance.shape[1] - 1) < base.manifest.feature_count:
        raise WinceError(
            "bad_bundle",
            f"The base bundle's encoder gives {feature_count} features, not {base.manifest.feature_count}. "
            "Start from a bundle of this release.",
        )
    files, seeds = [sample.features for sample in usable], show_progress([0], 1, "Training the classifier")
    [classifier] = [RECIPES[recipe](files, labels, groups, seed) for seed in seeds]

    deciding_regions = [] if recipe == "paper" else base.manifest.skeleton.region_names
    changes = {"classifier": classifier.config, "deciding_regions": deciding_regions}
    inherited = TrainingProvenance.from_bundle(base).model_dump(include={"encoder_animals", "encoder_files"})
    provenance = TrainingProvenance.from_examples(dataset.examples).model_copy(update=inherited)
    animal_count = count_animals(sample.example for sample in usable)
    description = f"a pain classifier, by the {recipe} recipe, on {len(usable)} files of {animal_count} animals"
    return derive_bundle(base, target, description, classifier.build_networks(), changes, provenance.to_files())
