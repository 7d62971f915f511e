"""Runs tasks at a fixed interval in a background thread."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wince_api.common.errors import OUTAGE_ERRORS

logger = logging.getLogger(__name__)


@contextmanager
def run_periodically(interval_s: float, *tasks: Callable[[], None]) -> Iterator[None]:
    """Run `tasks` in order now and then every `interval_s`, until the block exits. An exception is only logged."""
    stop_event = threading.Event()

    def run_tasks() -> None:
        while not stop_event.is_set():
            for task in tasks:
                try:
                    task()
                except Exception as error:
                    is_unexpected = not isinstance(error, OUTAGE_ERRORS)
                    logger.warning("%s failed: %s", task.__qualname__, error, exc_info=is_unexpected)
                    stop_event.wait(1)
            stop_event.wait(interval_s)

    threading.Thread(target=run_tasks, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
