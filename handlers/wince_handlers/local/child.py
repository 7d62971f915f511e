"""The local worker's child process. Each pipe has its own thread and carries one request at a time."""

import faulthandler
import os
import signal
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from wince.errors import WinceError
from wince_handlers.protocol import Response, Unavailable

if TYPE_CHECKING:
    from wince_handlers.operations import Operations


@dataclass(frozen=True)
class Success:
    response: Response


@dataclass(frozen=True)
class UnhandledError:
    traceback: str


def serve_pipes(pipes: list[Connection], model_path: Path | None, runtime: str) -> None:
    """Serve requests until the parent exits.

    SIGINT and SIGTERM are ignored, so that the parent can drain when the whole process group is signalled.
    """
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    faulthandler.register(signal.SIGUSR1)  # The parent sends it to get the stack traces of a hung child.
    os.nice(10)  # The gateway's request handling has priority.
    from wince_handlers.operations import Operations  # Not at module level: the parent must load no decoder.

    operations = Operations(model_path, runtime)
    for pipe in pipes[1:]:
        threading.Thread(target=_serve_pipe, args=(pipe, operations)).start()
    _serve_pipe(pipes[0], operations)


def _serve_pipe(pipe: Connection, operations: "Operations") -> None:
    """For each request, send progress fractions, then a `Success`, an exception or an `UnhandledError`."""
    with suppress(EOFError, ConnectionError):
        while request := pipe.recv():
            try:
                pipe.send(Success(operations.run_request(request, pipe.send)))
            except (WinceError, Unavailable) as error:
                pipe.send(error)
            except Exception:
                pipe.send(UnhandledError(traceback.format_exc()))
    os._exit(0)
