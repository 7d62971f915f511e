"""The CPU backend, which runs a bundle's ONNX files."""

import os
import queue
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wince.bundles.bundle import Bundle
from wince.geometry import FloatArray
from wince.runtime.session import CoreAllocation, NetworkSessions, Session

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Read on import.
import openvino

# `to_dtype` releases the GIL inside a C++ static initialiser, so two threads deadlock if they make the process's first
# `infer` calls together. Run the initialiser now, under the import lock.
openvino.Type.f32.to_dtype()

ENCODER_BATCH_SIZE = 5  # Larger batches are no faster per crop.
MAX_THREAD_COUNT = 8
STREAM_COUNTS: dict[CoreAllocation, int] = {"all": 1, "half": 2}


def compile_sessions(bundle: Bundle) -> dict[CoreAllocation, NetworkSessions]:
    """Return the sessions of `bundle` for each core allocation. A network is compiled on first use."""
    core, manifest = openvino.Core(), bundle.manifest
    face_graph, encoder_graph, *other_graphs = (bundle.read_file(f"{name}.onnx") for name in manifest.network_names)
    # Static shapes run 25% faster, and make an output independent of the rest of its batch.
    face_shape = (1, manifest.face_px, manifest.face_px, 3)
    encoder_shape = (ENCODER_BATCH_SIZE, manifest.crop_px, manifest.crop_px, 3)
    sessions = {}
    for allocation, stream_count in STREAM_COUNTS.items():
        create_session = partial(_OpenVinoSession, core, stream_count)
        sessions[allocation] = NetworkSessions(
            _ShapeDispatcher(face_shape[1:], create_session(face_graph, face_shape), create_session(face_graph)),
            create_session(encoder_graph, encoder_shape),
            *map(create_session, other_graphs),
        )
    return sessions


def compile_graph(graph: bytes) -> Session:
    """Return a session for the serialised ONNX `graph`."""
    return _OpenVinoSession(openvino.Core(), 1, graph)


@dataclass(frozen=True)
class _ShapeDispatcher:
    """Runs inputs whose `shape[1:]` is `item_shape` on `static_session`, and others on `dynamic_session`."""

    item_shape: tuple[int, ...]
    static_session: Session
    dynamic_session: Session

    def run_batch(self, inputs: NDArray[Any]) -> FloatArray:
        return (self.static_session if inputs.shape[1:] == self.item_shape else self.dynamic_session).run_batch(inputs)


class _OpenVinoSession:
    """Runs up to `stream_count` inferences at once. With `static_shape`, inputs are padded and split to that shape."""

    def __init__(self, core: Any, stream_count: int, graph: bytes, static_shape: tuple[int, ...] | None = None) -> None:
        self._core, self._stream_count = core, stream_count
        self._graph, self._static_shape = graph, static_shape
        self._request_pool = queue.LifoQueue[Any]()
        for _ in range(stream_count):
            self._request_pool.put(None)

    def run_batch(self, inputs: NDArray[Any]) -> FloatArray:
        if not self._static_shape:
            return self._run_inference(inputs)
        batch_size, input_count = self._static_shape[0], len(inputs)
        if padding := -input_count % batch_size:
            inputs = np.resize(inputs, (input_count + padding, *inputs.shape[1:]))
        batches = (inputs[start : start + batch_size] for start in range(0, len(inputs), batch_size))
        return np.concatenate([self._run_inference(batch) for batch in batches])[:input_count]

    def _run_inference(self, inputs: NDArray[Any]) -> FloatArray:
        request = self._request_pool.get()
        try:
            request = request or self._compiled_model.create_infer_request()
            output: FloatArray = request.infer(inputs, share_inputs=True)[0]
        finally:
            self._request_pool.put(request)
        return output

    @cached_property
    def _compiled_model(self) -> Any:
        model = self._core.read_model(self._graph)
        if self._static_shape:
            model.reshape(list(self._static_shape))
        config = {
            "INFERENCE_PRECISION_HINT": "f32",  # bfloat16 is 10% faster on a clip, but changes 3% of verdicts.
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
            "NUM_STREAMS": self._stream_count,
            "INFERENCE_NUM_THREADS": MAX_THREAD_COUNT,
        }
        return self._core.compile_model(model, "CPU", config)
