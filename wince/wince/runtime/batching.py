"""Dynamic batching, so that several threads can share one copy of a network."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wince.geometry import FloatArray
from wince.runtime.cropper import ImageBatch
from wince.runtime.session import Session


@dataclass(eq=False)
class _Request:
    inputs: ImageBatch
    output: FloatArray | None = None


class DynamicBatcher:
    """A `Session` that batches concurrent calls to `session`.

    Inputs with the same `shape[1:]` that are queued during an inference are joined on axis 0 by `concatenate`.
    There is no batching delay.
    """

    def __init__(
        self, session: Session, concatenate: Callable[[list[ImageBatch]], ImageBatch] = np.concatenate
    ) -> None:
        self._session, self._concatenate = session, concatenate
        self._lock = threading.Lock()
        self._queue: list[_Request] = []

    def run_batch(self, inputs: ImageBatch) -> FloatArray:
        self._queue.append(request := _Request(inputs))
        with self._lock:
            self._queue.remove(request)
            if request.output is not None:
                return request.output
            compatible_requests = [
                queued
                for queued in self._queue
                if queued.output is None and queued.inputs.shape[1:] == inputs.shape[1:]
            ]
            if not compatible_requests:
                return self._session.run_batch(inputs)
            batches = [inputs, *(queued.inputs for queued in compatible_requests)]
            offsets = np.cumsum([len(batch) for batch in batches[:-1]])
            output, *queued_outputs = np.split(self._session.run_batch(self._concatenate(batches)), offsets)
            for queued, queued_output in zip(compatible_requests, queued_outputs, strict=True):
                queued.output = queued_output
            return output
