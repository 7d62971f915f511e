"""Sessions for torch modules: eager, or replayed from CUDA graphs."""

import math
import threading
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from wince.geometry import FloatArray
from wince.runtime.cropper import ImageBatch
from wince.runtime.torch_device import TorchDevice

MIN_GRAPH_BATCH_SIZE, MAX_GRAPH_BATCH_SIZE = 4, 512
MAX_GRAPH_INPUT_VALUES = 15_000_000  # bounds the memory of a graph's activations
STREAM_POOL_SIZE = 32  # torch returns this many streams per priority, in round-robin order.

_capture_lock = threading.Lock()  # A process can capture only one graph at a time.
_capture_streams = WeakKeyDictionary[object, torch.cuda.Stream]()  # by session


class TorchSession:
    """Runs `module` eagerly. With `use_float16`, its convolutions and matrix products run in half precision."""

    def __init__(self, module: torch.nn.Module, device: TorchDevice, use_float16: bool) -> None:
        self._device, self._use_float16 = device, use_float16
        with device.activate(), torch.inference_mode(False):
            self._module = module.to(device.device)
            for layer in module.modules():
                if use_float16 and isinstance(layer, torch.nn.Conv2d):
                    layer.to(torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run_batch(self, inputs: ImageBatch) -> FloatArray:
        with self._device.activate():
            return np.asarray(self._infer(self._device.upload(inputs)).cpu().numpy())

    def _infer(self, inputs: Tensor) -> Tensor:
        # A graph cannot use autocast's cache of weights, which is freed at the end of the block.
        with torch.autocast(self._device.device.type, torch.float16, self._use_float16, cache_enabled=False):
            outputs: Tensor = self._module(inputs).float()
        return outputs


def allocate_capture_stream(owner: object, device: torch.device) -> torch.cuda.Stream:
    """Return the stream on `device` with the fewest live owners, and assign it to `owner`.

    Destroying a graph frees the cuBLAS workspace of its capture stream, even if another session's graphs use it.
    The priority keeps these streams distinct from that of `TorchDevice`, which other threads use during a capture.
    """
    with _capture_lock:
        streams = [torch.cuda.Stream(device, priority=-1) for _ in range(STREAM_POOL_SIZE)]  # type: ignore[no-untyped-call]
        stream = _capture_streams[owner] = min(streams, key=list(_capture_streams.values()).count)
    return stream


@dataclass(frozen=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    outputs: Tensor


class CudaGraphSession(TorchSession):
    """Replays a CUDA graph, which replaces about 200 kernel launches with one. It is not thread-safe.

    A graph is captured on the first use of each input shape, with the batch size rounded up to a power of two.
    """

    def __init__(self, module: torch.nn.Module, device: TorchDevice, use_float16: bool) -> None:
        super().__init__(module, device, use_float16)
        self._graphs: dict[tuple[int, ...], _Graph] = {}
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._capture_stream = allocate_capture_stream(self, device.device)

    def _infer(self, inputs: Tensor) -> Tensor:
        size_limit = min(max(MAX_GRAPH_INPUT_VALUES // math.prod(inputs.shape[1:]), 1), MAX_GRAPH_BATCH_SIZE)
        chunks = inputs.split(1 << (size_limit.bit_length() - 1))  # type: ignore[no-untyped-call]
        return torch.cat([self._replay_graph(chunk) for chunk in chunks])

    def _replay_graph(self, inputs: Tensor) -> Tensor:
        shape = (max(1 << (len(inputs) - 1).bit_length(), MIN_GRAPH_BATCH_SIZE), *inputs.shape[1:])
        if shape not in self._graphs:
            self._graphs[shape] = self._capture_graph(inputs.new_zeros(shape))
        captured = self._graphs[shape]
        captured.inputs[: len(inputs)] = inputs
        captured.graph.replay()
        return captured.outputs[: len(inputs)].clone()  # The graphs share memory, so the next replay overwrites it.

    def _capture_graph(self, inputs: Tensor) -> _Graph:
        graph, stream = torch.cuda.CUDAGraph(), self._capture_stream
        with _capture_lock:
            torch.cuda.current_stream().synchronize()
            with torch.cuda.stream(stream):
                super()._infer(inputs)  # Creates the libraries' plans and workspaces, which a capture cannot do.
            # In this mode, other threads may go on decoding and cropping, and the garbage collector may free
            # GPU memory in this one.
            with torch.cuda.graph(graph, self._memory_pool, stream, capture_error_mode="relaxed"):
                outputs = super()._infer(inputs)
        return _Graph(graph, inputs, outputs)
