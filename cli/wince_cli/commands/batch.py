"""`wince batch`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from wince_cli.errors import exit_on_error
from wince_cli.options import DEFAULT_SPECIES, SERVER_HELP, ApiKey, CaFile, Species
from wince_cli.table_input import (
    ColumnAssignments,
    DateOrder,
    SheetTitle,
    TableEncoding,
    build_read_options,
)

DEFAULT_CSV_PATH = Path("wince-results.csv")


def upload_batch(
    directory: Annotated[Path, Argument(exists=True, file_okay=False, help="Searched recursively for media.")],
    server: Annotated[str, Option("--server", envvar="WINCE_SERVER", help=SERVER_HELP)],
    key: ApiKey,
    farm: Annotated[
        str | None, Option("--farm", envvar="WINCE_FARM", help="Required if the key covers several farms.")
    ] = None,
    manifest_path: Annotated[
        Path | None, Option("--manifest", help="A CSV or xlsx table of file, animal, species, captured_at and concern.")
    ] = None,
    csv_path: Annotated[
        Path, Option("--csv", help="The table of results to write, as CSV or by its suffix xlsx.", dir_okay=False)
    ] = DEFAULT_CSV_PATH,
    raise_alerts: Annotated[bool, Option("--alerts", help="Raise alerts for signs of pain.")] = False,
    species: Species = DEFAULT_SPECIES,
    ca_file: CaFile = None,
    date_order: DateOrder = None,
    column_assignments: ColumnAssignments = None,
    encoding: TableEncoding = None,
    sheet_title: SheetTitle = None,
) -> None:
    """Upload a directory to a server, skipping files that it already has. Exits with 1 if any file failed."""
    from wince.client import Client, File, ServerError
    from wince_cli.runners.batch import upload_directory

    with exit_on_error(ServerError), Client(server, key, ca_file) as client:
        template = File(directory, farm, species=species, raise_alerts=raise_alerts)
        read_options = build_read_options(column_assignments, encoding, sheet_title, date_order)
        error_count = upload_directory(client, template, manifest_path, read_options, csv_path)
    raise Exit(1 if error_count else 0)
