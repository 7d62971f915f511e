"""`wince keys`, for an operator with access to the data directory or `WINCE_DATABASE_URL`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, echo

from wince_api.auth.roles import Role
from wince_cli.errors import exit_on_service_error
from wince_cli.options import DEFAULT_DATA_DIRECTORY, DataDirectory

if TYPE_CHECKING:
    from wince_api.auth.service import ApiKeyService
    from wince_api.database.engine import SessionFactory

app = Typer(help="Manage API keys.", no_args_is_help=True)

FarmNames = Annotated[list[str], Option("--farm", help="Created if it does not exist. Repeatable.")]
PersonRole = Annotated[Role, Option("--role", help="The person's role on those farms.")]
PersonName = Annotated[str | None, Option("--name", help="The person's name, shown on their reviews.")]


@app.command("create")
def create_key(
    farm_names: FarmNames,
    role: PersonRole,
    name: PersonName = None,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Create a person and print their key. It cannot be shown again."""
    with exit_on_service_error():
        echo(_open_key_service(data_directory, must_exist=False).create_person_with_key(farm_names, role, name))


@app.command("invite")
def create_invitation(
    farm_names: FarmNames,
    role: PersonRole,
    url: Annotated[str, Option("--url", envvar="WINCE_PUBLIC_URL", help="The server's URL, as a phone reaches it.")],
    name: PersonName = None,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Create a person, and print a link and a QR code that sign them in to the web app."""
    from wince_api.auth.sign_ins import SignInService
    from wince_api.settings import load_settings
    from wince_cli.terminal import print_link

    with exit_on_service_error():
        public_url = load_settings(data_dir=data_directory, public_url=url).public_url
        service = SignInService(_open_database(data_directory, must_exist=False), public_url)
        print_link(service.create_invitation(farm_names, role, name, url).url)


@app.command("list")
def list_keys(data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY) -> None:
    """List each key's id, last characters, creation date, state and owner."""
    with exit_on_service_error():
        service = _open_key_service(data_directory)
        for key in service.list_keys(None):
            state = "revoked" if key.revoked_at else "active "
            echo(f"{key.id}  ...{key.hint}  {key.created_at:%Y-%m-%d}  {state}  {service.describe_key_owner(key.id)}")


@app.command("revoke")
def revoke_key(
    key_id: Annotated[str, Argument(help="From `wince keys list`.")],
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Revoke a key, with immediate effect."""
    with exit_on_service_error():
        _open_key_service(data_directory).revoke_key(None, key_id)


def _open_key_service(data_directory: Path, must_exist: bool = True) -> "ApiKeyService":
    from wince_api.auth.service import ApiKeyService

    return ApiKeyService(_open_database(data_directory, must_exist))


def _open_database(data_directory: Path, must_exist: bool) -> "SessionFactory":
    """Open the database alone, so that keys can be managed without credentials for the object store."""
    from wince_api.database.engine import create_session_factory, open_database
    from wince_api.settings import load_settings
    from wince_api.storage.installation import reject_orphaned_media

    reject_orphaned_media(settings := load_settings(data_dir=data_directory))
    dsn = settings.database_dsn
    if must_exist and not dsn and not data_directory.is_dir():
        raise FileNotFoundError(f"There is no data directory at {data_directory}. Pass it with --data-dir.")
    return create_session_factory(open_database(data_directory, dsn))
