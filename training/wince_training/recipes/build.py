"""`wince train bundle`."""

import hashlib
from pathlib import Path

from wince.bundles.bundle import Bundle
from wince.bundles.discovery import load_bundle
from wince_training.pain.features import ProgressWrapper
from wince_training.recipes.classifier_bundle import build_classifier_bundle
from wince_training.recipes.schema import ClassifierRecipe, SignsRecipe, load_recipe
from wince_training.recipes.signs_bundle import SignsBundleBuilder


def build_bundle(
    recipe_name: str, data_directory: Path, work_directory: Path, output_directory: Path, show_progress: ProgressWrapper
) -> Bundle:
    recipe = load_recipe(recipe_name)
    work_directory /= compute_run_id(recipe)
    if isinstance(recipe, SignsRecipe):
        return SignsBundleBuilder(recipe, data_directory, work_directory).build_bundle(output_directory)
    return build_classifier_bundle(recipe, data_directory, work_directory, output_directory, show_progress)


def compute_run_id(recipe: SignsRecipe | ClassifierRecipe) -> str:
    """Hash the recipe, its labels and its starting weights, so that a change does not resume old checkpoints."""
    digest = hashlib.sha256(
        recipe.model_dump_json(exclude={"label_directory", "pose_weights", "quality", "version"}).encode()
    )
    if not isinstance(recipe, SignsRecipe):
        digest.update(load_bundle(recipe.base_species).digest.encode())
    for path in sorted([*recipe.label_directory.rglob("*.json*"), *recipe.label_directory.glob("*.csv")]):
        digest.update(path.read_bytes())
    if recipe.pose_weights:
        digest.update(recipe.pose_weights.read_bytes())
    return digest.hexdigest()[:12]
