"""`wince evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option, echo

from wince_cli.errors import require_extra
from wince_cli.options import (
    DEFAULT_DATA_DIRECTORY,
    DEFAULT_SPECIES,
    AsJson,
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

DEFAULT_REPORT_DIRECTORY = Path("wince-evaluation")


def evaluate_model(
    dataset_path: DatasetPath,
    model_path: Annotated[
        Path | None, Option("--model", help="A bundle, in which the evaluation is recorded. Default: the shipped one.")
    ] = None,
    recipe: Annotated[
        RecipeName | None, Option("--recipe", help="Cross-validate this recipe on the bundle's features instead.")
    ] = None,
    species: Species = DEFAULT_SPECIES,
    fold_count: Annotated[int, Option("--folds", min=0, help="Folds by animal. 0 is leave-one-animal-out.")] = 5,
    seed_count: Annotated[int, Option("--seeds", min=1, help="Repetitions of the cross-validation.")] = 3,
    output_directory: Annotated[
        Path, Option("--out", help="The directory for the report.", file_okay=False)
    ] = DEFAULT_REPORT_DIRECTORY,
    as_json: AsJson = False,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
    column_assignments: ColumnAssignments = None,
    encoding: TableEncoding = None,
    sheet_title: SheetTitle = None,
) -> None:
    """Measure a bundle or a recipe on held-out animals, and write JSON and an HTML report."""
    from wince.bundles.discovery import MODEL_STORE, load_bundle
    from wince_cli.terminal import show_progress

    if fold_count == 1:
        raise BadParameter("One fold would leave nothing to train on.", param_hint="--folds")
    with require_extra("train"):
        from wince_training.evaluation.cross_validation import EvaluationOptions
        from wince_training.evaluation.evaluator import evaluate_bundle, record_evaluation
        from wince_training.evaluation.report import format_summary, write_report

        bundle = load_bundle(species, model_path)
        options = EvaluationOptions(fold_count, seed_count, prepare_cache_directory(data_directory), show_progress)
        dataset = load_dataset(dataset_path, build_read_options(column_assignments, encoding, sheet_title))
        evaluation = evaluate_bundle(dataset, bundle, recipe, options)
        report_path = write_report(evaluation, output_directory)
        echo(evaluation.report.model_dump_json() if as_json else "\n".join(format_summary(evaluation.report)))
        for warning in evaluation.report.warnings:
            echo(f"Warning: {warning}", err=True)
        echo(f"The report is {report_path}.", err=True)
        if model_path and not recipe and not model_path.resolve().is_relative_to(MODEL_STORE.resolve()):
            manifest = record_evaluation(evaluation, model_path).manifest
            unmet = "; ".join(manifest.evaluation.unmet_clinical_criteria if manifest.evaluation else [])
            echo(f"The bundle's basis is {manifest.basis}{unmet and f', because {unmet}'}.", err=True)
