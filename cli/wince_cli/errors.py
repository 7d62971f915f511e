"""Convert expected exceptions to a one-line message and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def exit_on_error(*other_types: type[Exception]) -> Iterator[None]:
    """Print a library, OS or validation error, or one of `other_types`, without a traceback, and exit with 2."""
    from pydantic import ValidationError

    from wince.errors import WinceError

    expected_types: tuple[type[Exception], ...] = (WinceError, OSError, ValidationError, *other_types)
    try:
        yield
    except BrokenPipeError:
        raise
    except expected_types as error:
        typer.echo(f"wince: {error}", err=True)
        raise typer.Exit(2) from error


@contextmanager
def exit_on_service_error() -> Iterator[None]:
    """Like `exit_on_error`, including the errors of the gateway's services, database and store."""
    from wince_api.common.errors import OUTAGE_ERRORS, ApiError

    with exit_on_error(ApiError, *OUTAGE_ERRORS):
        yield


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Like `exit_on_error`, and a missing module is reported with the command that installs `extra`."""
    with exit_on_error():
        try:
            yield
        except ModuleNotFoundError as error:
            raise OSError(f"This needs {error.name}. In Wince's repository, run: pip install '.[{extra}]'") from error
