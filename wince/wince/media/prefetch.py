"""Background iteration, so that decoding overlaps with inference."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TypeVar

T = TypeVar("T")


def prefetch_items(items: Generator[T], depth: int, drop_stale: bool = False) -> Generator[T]:
    """Yield `items`, which a background thread produces into a queue of size `depth`. Its errors are re-raised.

    With `drop_stale`, a new item replaces an unconsumed one, and closing does not wait for the thread.
    """
    item_queue, stop_event = queue.Queue[T | Exception | None](depth), threading.Event()

    def discard_oldest() -> None:
        with suppress(queue.Empty):
            item_queue.get_nowait()

    def produce_items() -> None:
        try:
            with closing(items):
                for item in items:
                    if drop_stale:
                        discard_oldest()
                    item_queue.put(item)
                    if stop_event.is_set():
                        return
            item_queue.put(None)
        except Exception as error:
            item_queue.put(error)

    (producer := threading.Thread(target=produce_items, daemon=True)).start()
    try:
        while (item := item_queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        item = None  # An exception would form a reference cycle with its traceback, which holds decoded frames.
        stop_event.set()
        discard_oldest()
        producer.join(timeout=0 if drop_stale else 5)
