"""A torch device, and the CUDA stream on which all cropping and inference are queued."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wince.errors import WinceError
from wince.runtime.session import DeviceError

GPU_BATCH_FRAMES, GPU_BATCH_PIXELS = 24, 52_000_000


class TorchDevice:
    """Threads share one stream, so a tensor can pass between them without further synchronisation.

    It is not the default stream, because NVDEC would then wait for inference before it delivers each frame.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.is_cuda = device, device.type == "cuda"
        self._stream = torch.cuda.Stream(device) if self.is_cuda else None  # type: ignore[no-untyped-call]

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Queue the block's operations on this device's stream. Raises `DeviceError` if one of them fails."""
        try:
            with torch.inference_mode(), torch.cuda.stream(self._stream) if self._stream else nullcontext():
                yield
        except RuntimeError as error:
            raise DeviceError(f"Inference failed on device {self.device}: {error}") from error

    def wait_for_default_stream(self) -> None:
        """Order later operations after the default stream's, which include NVDEC's copies of decoded frames."""
        if self._stream:
            self._stream.wait_stream(torch.cuda.default_stream(self.device))

    def upload(self, values: NDArray[Any] | torch.Tensor) -> torch.Tensor:
        """Return `values` on this device, without waiting for queued operations. Call it inside `activate`."""
        tensor = values if isinstance(values, torch.Tensor) else torch.from_numpy(np.require(values, None, ["C", "W"]))
        return tensor.to(self.device, non_blocking=True)

    def concatenate(self, batches: Sequence[NDArray[Any] | torch.Tensor]) -> torch.Tensor:
        with self.activate():
            return torch.cat([self.upload(batch) for batch in batches])


def select_device(runtime: str) -> TorchDevice:
    """Return the device for `runtime`: `torch`, `cuda` or `cuda:N`. Raises `WinceError` if that GPU is absent."""
    device_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if runtime == "torch":
        return TorchDevice(torch.device("cuda:0" if device_count else "cpu"))
    if (index := int(runtime.partition(":")[2] or 0)) >= device_count:
        raise WinceError(
            "bad_runtime",
            f"The runtime {runtime} needs a GPU that is not there: torch sees {device_count}. "
            "Check the NVIDIA driver and torch's build, or choose the openvino runtime.",
        )
    return TorchDevice(torch.device("cuda", index))
