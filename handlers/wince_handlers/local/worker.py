"""A handler that runs operations in a child process, which isolates the caller from decoder crashes."""

import logging
import multiprocessing
import os
import queue
import signal
import threading
import time
from contextlib import suppress
from enum import Enum, auto
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from wince.errors import WinceError
from wince_handlers.local.child import Success, UnhandledError, serve_pipes
from wince_handlers.protocol import (
    PROGRESS_TIMEOUT_S,
    Handler,
    LoadModelRequest,
    ProgressCallback,
    Request,
    Response,
    RuntimeUnavailable,
    SelfTestRequest,
    Unavailable,
)

logger = logging.getLogger(__name__)
SELF_TEST_INTERVAL_S = 5.0  # The minimum time from a failed self-test to the next, which starts a new process.


class _ProcessFailure(Enum):
    EXITED_BEFORE_START = auto()  # No progress was reported, so the input was not opened and is not the cause.
    CRASHED_OR_HUNG = auto()


_Outcome = Success | UnhandledError | Exception | _ProcessFailure


class _ChildProcess:
    def __init__(self, slot_count: int, model_path: Path | None, runtime: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipes, child_pipes = zip(*(context.Pipe() for _ in range(slot_count)), strict=True)
        arguments = list(child_pipes), model_path, runtime
        self.process = context.Process(target=serve_pipes, args=arguments, name="wince-worker")
        self.process.start()
        for pipe in child_pipes:
            pipe.close()

    def send_request(self, slot_index: int, request: Request, on_progress: ProgressCallback | None) -> _Outcome:
        pipe: Connection = self.pipes[slot_index]
        has_started = False
        try:
            pipe.send(request)
            while pipe.poll(PROGRESS_TIMEOUT_S):
                if isinstance(message := pipe.recv(), Success | UnhandledError | Exception):
                    return message
                has_started = True
                if on_progress:
                    on_progress(message)
            self._dump_stack_traces()
        except (EOFError, OSError):
            if not has_started:
                return _ProcessFailure.EXITED_BEFORE_START
        return _ProcessFailure.CRASHED_OR_HUNG

    def _dump_stack_traces(self) -> None:
        if self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, signal.SIGUSR1)
            time.sleep(0.2)


class LocalWorker(Handler):
    """Run up to `slot_count` concurrent requests in one child process, which starts at the first request.

    If the process exits, or one request exceeds `PROGRESS_TIMEOUT_S`, all running requests fail and it is replaced.
    The replacement must pass a self-test first. So a faulty device raises `Unavailable`, and no input is blamed for it.
    """

    def __init__(self, model_path: Path | None = None, runtime: str = "openvino", slot_count: int = 1) -> None:
        self._child_arguments = slot_count, model_path, runtime
        self._free_slots = queue.SimpleQueue[int]()
        for slot_index in range(slot_count):
            self._free_slots.put(slot_index)
        self._lifecycle_lock = threading.Lock()
        self._child: _ChildProcess | None = None
        self._is_closed = False
        self._startup_lock = threading.Lock()  # Held during a self-test, which `__exit__` must be able to interrupt.
        self._fault_message: str | None = None
        self._next_self_test_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lifecycle_lock:
            self._is_closed = True
        if self._child:
            self._kill_child(self._child)

    @property
    def pid(self) -> int | None:
        return self._child.process.pid if self._child else None

    def load_model(self, species: str) -> None:
        """Start the child process and load the bundle of `species` before the first job."""
        self.run_request(LoadModelRequest(species=species))

    def check_health(self) -> None:
        """Raise `Unavailable` if the latest self-test failed. Does not block."""
        if message := self._fault_message:
            raise Unavailable(message)

    def retry_self_test(self) -> None:
        """Repeat a failed self-test if it is due, so that an idle worker recovers too."""
        if self._fault_message:
            with suppress(Unavailable):
                self._ensure_child()

    def run_request(self, request: Request, on_progress: ProgressCallback | None = None) -> Response:
        match outcome := self._run_in_free_slot(request, on_progress):
            case Success(response):
                return response
            case Exception():
                raise outcome
            case UnhandledError(traceback):
                logger.error("Operation %s failed\n%s", request.operation, traceback)
        if self._is_closed:
            raise Unavailable("The worker is shutting down.")
        if outcome is _ProcessFailure.EXITED_BEFORE_START:
            raise Unavailable(f"The worker exited before it started operation {request.operation}.")
        cause = "failed" if isinstance(outcome, UnhandledError) else "crashed or hung"
        raise WinceError("worker_failed", f"The worker {cause} on this file.")

    def _run_in_free_slot(self, request: Request, on_progress: ProgressCallback | None) -> _Outcome:
        slot_index = self._free_slots.get()
        outcome: _Outcome = _ProcessFailure.CRASHED_OR_HUNG
        try:
            child = self._ensure_child()
            try:
                outcome = child.send_request(slot_index, request, on_progress)
            finally:
                # After a hang, the slot's next request could otherwise read this request's response.
                if isinstance(outcome, _ProcessFailure | RuntimeUnavailable):
                    self._kill_child(child)
        finally:
            self._free_slots.put(slot_index)
        return outcome

    def _ensure_child(self) -> _ChildProcess:
        with self._startup_lock:
            if time.monotonic() < self._next_self_test_at:
                self.check_health()
            with self._lifecycle_lock:
                if self._is_closed:
                    raise Unavailable("The worker is shutting down.")
                if (previous_child := self._child) and previous_child.process.is_alive():
                    return previous_child
                self._child = child = _ChildProcess(*self._child_arguments)
            if previous_child:
                self._run_self_test(child)
            return child

    def _run_self_test(self, child: _ChildProcess) -> None:
        """Kill `child` and raise `Unavailable` unless it passes. No request uses its pipes yet."""
        outcome = child.send_request(0, SelfTestRequest(), None)
        if isinstance(outcome, Success):
            self._fault_message = None
            return
        self._kill_child(child)
        cause = "it crashed or hung" if isinstance(outcome, _ProcessFailure) else outcome
        self._fault_message = f"The worker failed its self-test: {cause}"
        self._next_self_test_at = time.monotonic() + SELF_TEST_INTERVAL_S
        self.check_health()

    def _kill_child(self, child: _ChildProcess) -> None:
        with self._lifecycle_lock:
            child.process.kill()
            child.process.join()
