"""`wince dataset`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer, echo

from wince_cli.errors import exit_on_service_error, require_extra
from wince_cli.options import (
    DEFAULT_DATA_DIRECTORY,
    DEFAULT_SPECIES,
    AsJson,
    BasePath,
    DataDirectory,
    DatasetPath,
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

if TYPE_CHECKING:
    from wince_training.pain.dataset_check import DatasetFindings

app = Typer(help="Export and check labelled training data.", no_args_is_help=True)


@app.command("export")
def export_captures(
    directory: Annotated[Path, Argument(file_okay=False, help="The output directory, which must be new.")],
    species: Species = DEFAULT_SPECIES,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Copy the reviewed and rated captures of the farms that have consented to training."""
    from wince_api.exports.dataset import export_dataset
    from wince_api.settings import load_settings
    from wince_api.storage.installation import open_existing_storage

    with exit_on_service_error():
        storage = open_existing_storage(load_settings(data_dir=data_directory))
        summary = export_dataset(storage.session_factory, storage.store, species.strip().lower(), directory)
    echo(f"Copied {summary.copied_count} captures to {directory}.")
    for reason, count in summary.skipped_counts.items():
        echo(f"Left out {count}, because {reason}.")


@app.command("check")
def report_findings(
    dataset_path: DatasetPath,
    species: Species = DEFAULT_SPECIES,
    base_path: BasePath = None,
    as_json: AsJson = False,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
    column_assignments: ColumnAssignments = None,
    encoding: TableEncoding = None,
    sheet_title: SheetTitle = None,
) -> None:
    """Report the class balance, duplicates, and files with no usable face."""
    from wince.bundles.discovery import load_bundle
    from wince_cli.terminal import sanitize_text, show_progress

    with require_extra("train"):
        from wince_training.pain.dataset_check import check_dataset
        from wince_training.pain.features import extract_features

        dataset = load_dataset(dataset_path, build_read_options(column_assignments, encoding, sheet_title))
        bundle = load_bundle(species, base_path)
        dataset.check_species(bundle.manifest.species)
        cache_directory = prepare_cache_directory(data_directory)
        samples = extract_features(dataset.examples, bundle, "default", cache_directory, show_progress)
        findings = check_dataset(dataset, samples)
    echo(findings.model_dump_json() if as_json else "\n".join(map(sanitize_text, _format_findings(findings))))


def _format_findings(findings: "DatasetFindings") -> list[str]:
    lines = [
        f"{label}: {counts.files} files of {counts.animals} animals. Usable: "
        + ", ".join(f"{count} {view}" for view, count in counts.usable_by_pose.items())
        for label, counts in findings.classes.items()
    ]
    lines += [f"Rows with no label: {findings.unlabelled}"] if findings.unlabelled else []
    for title, entries in {
        "Duplicates across animals": [" and ".join(pair) for pair in findings.duplicates_across_animals],
        "One file with both labels": [" and ".join(pair) for pair in findings.duplicates_across_labels],
        "No usable face": [f"{name}: {cause}" for name, cause in findings.no_usable_face.items()],
    }.items():
        lines += [f"{title}: {len(entries)}", *(f"  {entry}" for entry in entries)]
    return lines
