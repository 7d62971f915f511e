"""`wince train`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from wince_cli.errors import require_extra
from wince_cli.options import (
    DEFAULT_DATA_DIRECTORY,
    DEFAULT_SPECIES,
    BasePath,
    DataDirectory,
    DatasetPath,
    RecipeName,
    Species,
    prepare_cache_directory,
)
from wince_cli.table_input import (
    ColumnAssignments,
    SheetTitle,
    TableEncoding,
    build_read_options,
    load_dataset,
)

app = Typer(help="Train a model bundle.", no_args_is_help=True)

OutputDirectory = Annotated[
    Path | None, Option("--out", help="A new directory. Default: one under bundles/ in the data directory.")
]
BundleName = Annotated[
    str | None, Option("--name", help="The model name in results. Default: the name of --out, or the species.")
]
BundleVersion = Annotated[str | None, Option("--version", help="The model version. Default: the date and time.")]


@app.command("pain")
def train_pain(
    dataset_path: DatasetPath,
    species: Species = DEFAULT_SPECIES,
    recipe: Annotated[RecipeName, Option("--recipe", help="`paper` is the published method.")] = "default",
    base_path: BasePath = None,
    min_clarity: Annotated[
        float | None,
        Option("--clarity", min=0, max=1, help="The least clarity at which a crop is scored. Default: the base's."),
    ] = None,
    output_directory: OutputDirectory = None,
    name: BundleName = None,
    version: BundleVersion = None,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
    column_assignments: ColumnAssignments = None,
    encoding: TableEncoding = None,
    sheet_title: SheetTitle = None,
) -> None:
    """Train and calibrate a pain classifier on labelled photos and clips, and print the new bundle's directory."""
    from wince.bundles.discovery import load_bundle
    from wince_cli.terminal import show_progress

    with require_extra("train"):
        from wince_training.common.export import BundleTarget
        from wince_training.pain.training import train_pain_classifier

        base = load_bundle(species, base_path)
        if min_clarity is not None:
            manifest = base.manifest.model_copy(deep=True)
            manifest.quality.min_clarity = dict.fromkeys(manifest.skeleton.region_names, min_clarity)
            base = base.with_manifest(manifest)
        target = BundleTarget.from_options(output_directory, data_directory, name, base.manifest.species, version)
        dataset = load_dataset(dataset_path, build_read_options(column_assignments, encoding, sheet_title))
        train_pain_classifier(dataset, base, recipe, target, prepare_cache_directory(data_directory), show_progress)
    echo(target.directory)
    echo("The bundle is not evaluated yet. Run `wince evaluate` with this directory as --model.", err=True)


@app.command("face")
def train_face(
    labels_path: Annotated[Path, Argument(exists=True, help="A YOLO-pose or COCO keypoint export.")],
    species: Species = DEFAULT_SPECIES,
    base_path: Annotated[
        Path | None, Option("--base", help="The bundle to start from. Default: the species' own, or cattle.")
    ] = None,
    step_count: Annotated[int, Option("--steps", min=1, help="Optimiser steps, of 16 images each.")] = 3000,
    output_directory: OutputDirectory = None,
    name: BundleName = None,
    version: BundleVersion = None,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Fine-tune the face and keypoint detector, and print the new bundle's directory."""
    from wince.bundles.discovery import list_bundles

    _enable_training_log()
    with require_extra("train"):
        from wince_training.common.export import BundleTarget
        from wince_training.pose.annotations import read_annotations
        from wince_training.pose.fine_tuning import compute_pck, train_pose_model

        species, bundles = species.strip().lower(), list_bundles(base_path)
        base = next((bundle for bundle in bundles if bundle.manifest.species == species), bundles[0])
        target = BundleTarget.from_options(output_directory, data_directory, name, species, version)
        images = read_annotations(labels_path, base.manifest.skeleton)
        trained = train_pose_model(images, base, species, target, prepare_cache_directory(data_directory), step_count)
        held_out = [image for image in images if image.split != "train"]
        if (pck := compute_pck(trained, held_out)) is not None:
            base_pck = compute_pck(base, held_out)
            echo(f"Held-out keypoints within 5% of the head's size: {base_pck:.1%} before, {pck:.1%} now.", err=True)
    echo(target.directory)


@app.command("bundle")
def train_bundle(
    recipe_name: Annotated[str, Argument(metavar="RECIPE", help="cattle, sheep, or the path of a recipe file.")],
    image_directory: Annotated[
        Path, Argument(metavar="DATA", exists=True, file_okay=False, help="The directory that the labels refer to.")
    ],
    output_directory: Annotated[Path, Option("--out", file_okay=False, help="A bundle in it is replaced.")],
    work_directory: Annotated[
        Path, Option("--work", file_okay=False, help="For checkpoints. An interrupted run resumes from them.")
    ] = Path("work"),
) -> None:
    """Train, calibrate and measure a whole bundle from a recipe, and print its directory."""
    from wince_cli.terminal import show_progress

    _enable_training_log()
    with require_extra("train"):
        from wince_training.recipes.build import build_bundle

        build_bundle(recipe_name, image_directory, work_directory, output_directory, show_progress)
    echo(output_directory)


def _enable_training_log() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wince_training").setLevel(logging.INFO)
