"""Run the requests of a TorchServe worker's continuous batch, each in its own thread."""

import faulthandler
import logging
import os
import time
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from pydantic import TypeAdapter

from wince.errors import WinceError
from wince_handlers.operations import Operations
from wince_handlers.protocol import PROGRESS_TIMEOUT_S, Request, Unavailable
from wince_handlers.torchserve.contract import HEARTBEAT, REQUEST_TIMEOUT_S, ResponseEnvelope

logger = logging.getLogger(__name__)
REQUEST_ADAPTER: TypeAdapter[Request] = TypeAdapter(Request)
POLL_INTERVAL_S = 0.05  # Also the longest time that a new request waits to join a running batch.


class _Task:
    def __init__(self, body: bytes) -> None:
        self.body, self.is_cancelled = body, False
        self.future: Future[bytes] | None = None
        self._created_at = self._progressed_at = time.monotonic()

    def record_progress(self, _fraction: float) -> None:
        if self.is_cancelled:
            raise Unavailable("The client has disconnected.")
        self._progressed_at = time.monotonic()

    def is_hung(self) -> bool:
        now = time.monotonic()
        return now - self._progressed_at > PROGRESS_TIMEOUT_S or now - self._created_at > REQUEST_TIMEOUT_S


class ContinuousBatch:
    """The threads share the models of `operations`, so the runtime can batch images across requests."""

    def __init__(self, operations: Operations, batch_size: int) -> None:
        self._operations, self._tasks = operations, dict[str, _Task]()
        self._executor = ThreadPoolExecutor(2 * batch_size)  # A cancelled task runs until it next reports progress.

    def poll_requests(self, bodies: Mapping[str, bytes]) -> list[bytes]:
        """Return `HEARTBEAT` or the final response for each request id in `bodies`.

        A body is read when its id first appears. Its task starts at the next call, because TorchServe notices only
        after a heartbeat that a client timed out in the queue. A task whose id is absent is cancelled.
        """
        self._cancel_tasks(self._tasks.keys() - bodies.keys())
        has_new_request = not bodies.keys() <= self._tasks.keys()
        futures = {}
        for request_id, body in bodies.items():
            if task := self._tasks.get(request_id):
                futures[request_id] = task.future = task.future or self._executor.submit(self._run_task, task)
            else:
                self._tasks[request_id] = _Task(body)
        finished = wait(futures.values(), 0 if has_new_request else POLL_INTERVAL_S, FIRST_COMPLETED).done
        chunks = dict.fromkeys(bodies, HEARTBEAT)
        for request_id, future in futures.items():
            if future in finished:
                chunks[request_id] = future.result()
                del self._tasks[request_id]
        self._exit_if_hung()
        return list(chunks.values())

    def _cancel_tasks(self, request_ids: set[str]) -> None:
        """A task stays in `_tasks` until its thread has returned, so that a hang is still detected."""
        for request_id in request_ids:
            (task := self._tasks[request_id]).is_cancelled = True
            if task.future is None or task.future.done():
                del self._tasks[request_id]

    def _exit_if_hung(self) -> None:
        if any(task.is_hung() for task in self._tasks.values()):
            logger.error("Exiting, because a request exceeded PROGRESS_TIMEOUT_S or REQUEST_TIMEOUT_S")
            faulthandler.dump_traceback()
            os._exit(1)

    def _run_task(self, task: _Task) -> bytes:
        """Catches every exception, because an uncaught one would fail the whole batch."""
        try:
            request = REQUEST_ADAPTER.validate_json(task.body)
            envelope = ResponseEnvelope(response=self._operations.run_request(request, task.record_progress))
        except WinceError as error:
            envelope = ResponseEnvelope(error=(error.code, error.message))
        except Unavailable as error:
            envelope = ResponseEnvelope(unavailable=str(error))
        except Exception as error:
            logger.exception("A request failed")
            message = f"The worker failed on this file ({type(error).__name__})."
            envelope = ResponseEnvelope(error=("worker_failed", message))
        return envelope.model_dump_json().encode()
