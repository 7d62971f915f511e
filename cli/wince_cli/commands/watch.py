"""`wince watch`."""

from typing import Annotated

from typer import Argument, Option

from wince_cli.errors import exit_on_error
from wince_cli.options import DEFAULT_SPECIES, SERVER_HELP, ApiKey, CaFile, ModelPath, Runtime, Species


def watch_source(
    source: Annotated[str, Argument(help="A camera index such as 0, a stream URL, or a file.")],
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each score.")] = False,
    server: Annotated[str | None, Option("--server", help=f"Score on a server. {SERVER_HELP}")] = None,
    key: ApiKey = "",
    ca_file: CaFile = None,
    species: Species = DEFAULT_SPECIES,
    model_path: ModelPath = None,
    runtime: Runtime = "openvino",
) -> None:
    """Show live scores. Frames that arrive faster than they can be scored are dropped."""
    from wince.client import Client, ServerError
    from wince_cli.runners.watch import print_scores, score_locally, score_remotely

    with exit_on_error(ServerError):
        if server:
            with Client(server, key, ca_file) as client:
                print_scores(score_remotely(client, source, species), as_json)
        else:
            print_scores(score_locally(source, species, model_path, runtime), as_json)
