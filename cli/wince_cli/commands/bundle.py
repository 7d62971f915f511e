"""`wince bundle`. The promotion policy is in `wince_api.registry`."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, echo

from wince_cli.errors import exit_on_error, exit_on_service_error, require_extra
from wince_cli.options import (
    DEFAULT_DATA_DIRECTORY,
    DEFAULT_SPECIES,
    DataDirectory,
    ModelPath,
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
    from wince.bundles.bundle import Bundle
    from wince.schemas.manifest import Manifest
    from wince.tabular.reader import ReadOptions
    from wince_api.database.tables import Promotion
    from wince_api.registry.policy import BundleMetrics
    from wince_api.registry.service import ModelRegistry
    from wince_api.storage.installation import Storage

app = Typer(help="Inspect, promote and package model bundles.", no_args_is_help=True)

DEFAULT_ARCHIVE_DIRECTORY = Path("model_store")


@app.command("list")
def print_bundles(model_path: ModelPath = None, data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY) -> None:
    """List the promoted and shipped bundles, and those trained into the data directory."""
    from wince.bundles.bundle import MANIFEST_FILE, Bundle
    from wince.bundles.discovery import list_bundles
    from wince_api.settings import load_settings
    from wince_api.storage.installation import has_installation
    from wince_cli.terminal import sanitize_text

    with exit_on_service_error():
        is_installed = has_installation(load_settings(data_dir=data_directory))
        promotions = _open_registry(data_directory, model_path)[0].list_promotions() if is_installed else []
        trained_paths = sorted(path.parent for path in data_directory.glob(f"bundles/*/{MANIFEST_FILE}"))
        # Rows are in order of precedence, so the first without a state is the species' current bundle.
        rows: list[tuple[Promotion | Manifest, str | None, str]] = [
            *(
                (row, "rolled back" if row.ended_at else None, f"promoted {row.created_at:%Y-%m-%d}")
                for row in promotions
            ),
            *((bundle.manifest, None, "ships") for bundle in list_bundles(model_path)),
            *((Bundle.from_directory(path).manifest, "trained", f"in {path}") for path in trained_paths),
        ]
    served_species = set()
    for model, state, origin in rows:
        if not state:
            state = "standby" if model.species in served_species else "current"
            served_species.add(model.species)
        echo(sanitize_text(f"{model.species:8} {state:12} {model.name} {model.version}, {model.basis}, {origin}"))


@app.command("verify")
def verify_bundles(
    directory: Annotated[Path | None, Argument(help="A bundle directory. Default: all shipped bundles.")] = None,
) -> None:
    """Check a bundle's manifest and checksums, and that its networks run."""
    from wince.bundles.discovery import list_bundles

    with exit_on_error():
        for bundle in list_bundles(directory):
            _verify_bundle(bundle)
            echo(f"{bundle.manifest.name} {bundle.manifest.version} is whole. Its basis is {bundle.manifest.basis}.")


@app.command("promote")
def promote_bundle(
    directory: Annotated[Path, Argument(exists=True, file_okay=False, help="A bundle directory.")],
    dataset_path: Annotated[
        Path | None, Option("--dataset", exists=True, help="Labelled files on which to compare the two bundles.")
    ] = None,
    model_path: ModelPath = None,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
    column_assignments: ColumnAssignments = None,
    encoding: TableEncoding = None,
    sheet_title: SheetTitle = None,
) -> None:
    """Serve a bundle from the next upload on. Exits with 1 if it performs worse than the current one."""
    from wince.bundles.bundle import Bundle
    from wince_api.registry.policy import RegressionError

    with exit_on_service_error():
        _verify_bundle(candidate := Bundle.from_directory(directory))
        registry, _ = _open_registry(data_directory, model_path)
        try:
            read_options = build_read_options(column_assignments, encoding, sheet_title)
            compare = partial(_compare_bundles, dataset_path, read_options, data_directory) if dataset_path else None
            registry.promote_bundle(candidate, compare)
        except RegressionError as error:
            echo(f"wince: {error}", err=True)
            raise Exit(1) from error
    echo(f"{candidate.manifest.name} {candidate.manifest.version} now scores {candidate.manifest.species}.")


@app.command("rollback")
def roll_back_promotion(
    species: Species = DEFAULT_SPECIES,
    model_path: ModelPath = None,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Return to the bundle that was served before the last promotion."""
    with exit_on_service_error():
        registry, _ = _open_registry(data_directory, model_path)
        registry.roll_back_promotion(species := species.strip().lower())
        active = registry.load_active_bundle(species)
    echo(f"{f'{active.manifest.name} {active.manifest.version}' if active else 'No bundle'} now scores {species}.")


@app.command("rescore")
def request_rescore(
    species: Species = DEFAULT_SPECIES,
    since: Annotated[datetime | None, Option("--since", help="Only captures from this time on, in UTC.")] = None,
    model_path: ModelPath = None,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Queue stored captures for scoring with the current bundle. Their first results are kept."""
    from wince_api.common.fields import convert_to_utc
    from wince_api.jobs.queues import JobQueue
    from wince_api.rescores.service import RescoreService

    with exit_on_service_error():
        registry, storage = _open_registry(data_directory, model_path)
        service = RescoreService(storage.session_factory, storage.store, JobQueue(storage.engine), registry)
        count = service.request_species_rescore(registry.resolve_species(species), since and convert_to_utc(since))
    echo(f"{count} are waiting to be scored.")


@app.command("archive")
def build_archive(
    species: Annotated[
        str | None, Option("--species", envvar="WINCE_SPECIES", help="Include only this species. Default: all.")
    ] = None,
    model_path: ModelPath = None,
    output_directory: Annotated[
        Path, Option("--out", help="The output directory.", file_okay=False)
    ] = DEFAULT_ARCHIVE_DIRECTORY,
) -> None:
    """Build wince.mar for TorchServe."""
    from wince.bundles.discovery import list_bundles, select_bundle

    with require_extra("torchserve"):
        from wince_handlers.torchserve.archive import write_archive

        bundles = list_bundles(model_path)
        echo(write_archive([select_bundle(bundles, species)] if species else bundles, output_directory))


def _open_registry(data_directory: Path, model_path: Path | None) -> tuple["ModelRegistry", "Storage"]:
    from wince.bundles.discovery import list_bundles
    from wince_api.registry.service import ModelRegistry
    from wince_api.settings import load_settings
    from wince_api.storage.installation import open_existing_storage

    storage = open_existing_storage(load_settings(data_dir=data_directory))
    return ModelRegistry(storage.session_factory, storage.store, list_bundles(model_path)), storage


def _verify_bundle(bundle: "Bundle") -> None:
    from wince.runtime.loader import run_smoke_test

    bundle.verify_files()
    run_smoke_test(bundle)


def _compare_bundles(
    dataset_path: Path, read_options: "ReadOptions", data_directory: Path, candidate: "Bundle", active: "Bundle"
) -> tuple["BundleMetrics", "BundleMetrics"]:
    """Measure both bundles on the dataset, print their metrics, and return them for the registry to decide on."""
    from wince_api.registry.policy import BundleMetrics
    from wince_cli.terminal import show_progress

    with require_extra("stats"):
        from wince_training.evaluation.promotion import compare_bundles

        dataset, cache_directory = load_dataset(dataset_path, read_options), prepare_cache_directory(data_directory)
        comparison = compare_bundles(candidate, active, dataset, cache_directory, show_progress)
    echo(f"On {comparison.animal_count} held-out animals:")
    for label, metrics in (("new", comparison.candidate), ("current", comparison.current)):
        echo(
            f"  {label:8} AUC {metrics.auc}, balanced accuracy {metrics.balanced_accuracy}, "
            f"pain cleared {metrics.false_negative_rate:.0%}"
        )
    return BundleMetrics(**vars(comparison.candidate)), BundleMetrics(**vars(comparison.current))
