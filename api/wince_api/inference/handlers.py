"""Opens the handlers, and retries requests after a worker crash."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from wince.errors import WinceError
from wince_api.jobs.periodic import run_periodically
from wince_api.settings import Settings
from wince_handlers.local.worker import LocalWorker
from wince_handlers.protocol import Handler
from wince_handlers.torchserve.client import TorchServeClient, TorchServeHandler
from wince_handlers.torchserve.contract import CLIP_MODEL, ISOLATED_MODEL, PHOTO_MODEL

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_RETRIES = 2
RETRY_DELAY_S = 0.2
RECOVERY_POLL_INTERVAL_S = 1


@dataclass(frozen=True)
class Handlers:
    """The handler for each kind of request."""

    photo_handler: Handler
    clip_handler: Handler
    isolated_handler: Handler  # Runs one request at a time: overlay clips, rescores and retries after a crash.
    live_handler: Handler
    readiness_checks: dict[str, Callable[[], None]] = field(default_factory=dict)


@contextmanager
def open_handlers(settings: Settings, preloaded_species: list[str]) -> Iterator[Handlers]:
    """Connect to TorchServe if it is configured, and otherwise create local workers.

    The local photo and clip workers load `preloaded_species` now. Any other worker starts at its first request.
    """
    if key_file := settings.torchserve_key_file:
        client = TorchServeClient(settings.torchserve_url, settings.torchserve_management_url, key_file)
        photos, clips, isolated = (
            TorchServeHandler(client, name) for name in (PHOTO_MODEL, CLIP_MODEL, ISOLATED_MODEL)
        )
        yield Handlers(photos, clips, isolated, photos, {"torchserve": client.check_health})
        return
    with ExitStack() as stack:
        # The photo and clip workers each serve an interactive queue and a backlog queue.
        slot_counts = 2 * settings.photo_concurrency, 2 * settings.clip_concurrency, 1, 1
        photo_worker, clip_worker, isolated_worker, live_worker = workers = [
            stack.enter_context(LocalWorker(settings.model, settings.runtime, slot_count)) for slot_count in slot_counts
        ]
        for species in preloaded_species:
            photo_worker.load_model(species)
            clip_worker.load_model(species)
        stack.enter_context(run_periodically(RECOVERY_POLL_INTERVAL_S, *(worker.retry_self_test for worker in workers)))

        def check_workers() -> None:
            for worker in workers:
                worker.check_health()

        yield Handlers(photo_worker, clip_worker, isolated_worker, live_worker, {"worker": check_workers})


def send_with_retries(handler: Handler, isolated_handler: Handler, send_request: Callable[[Handler], T]) -> T:
    """Return `send_request(handler)`, retrying `worker_failed` up to `MAX_RETRIES` times on `isolated_handler`.

    A crash fails all of a worker's concurrent requests. In isolation, only the file that caused it fails again.
    The last attempt runs in a process that has passed a self-test since the previous crash, or raises `Unavailable`.
    """
    for _ in range(MAX_RETRIES):
        try:
            return send_request(handler)
        except WinceError as error:
            if error.code != "worker_failed":
                raise
            logger.warning("%s Trying again.", error.message)
            handler = isolated_handler
            time.sleep(RETRY_DELAY_S)
    return send_request(handler)
