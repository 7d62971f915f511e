"""`wince assess`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from wince_cli.errors import exit_on_error
from wince_cli.options import DEFAULT_SPECIES, ModelPath, Runtime, Species


def assess_paths(
    paths: Annotated[list[Path], Argument(help="Photos, clips, or directories of them.", readable=False)],
    species: Species = DEFAULT_SPECIES,
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each file.")] = False,
    csv_path: Annotated[Path | None, Option("--csv", help="Also write a table to this file.", dir_okay=False)] = None,
    overlay_directory: Annotated[
        Path | None, Option("--overlay-dir", help="Write overlays and region crops here.", file_okay=False)
    ] = None,
    model_path: ModelPath = None,
    runtime: Runtime = "openvino",
) -> None:
    """Assess photos and clips on this machine. Exits with 1 if any could not be read."""
    from wince_cli.runners.assess import assess_files
    from wince_handlers.protocol import Unavailable

    with exit_on_error(Unavailable):
        error_count = assess_files(paths, species, model_path, runtime, as_json, csv_path, overlay_directory)
    raise Exit(1 if error_count else 0)
