"""The interface between the pipeline and an inference backend."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol

from wince.geometry import FloatArray
from wince.media.frame import HwAccelFactory
from wince.runtime.cropper import Cropper, ImageBatch, OpenCvCropper

# The CPU cores that one inference may use. "all" has the lowest latency, and "half" the highest throughput.
CoreAllocation = Literal["all", "half"]


class Session(Protocol):
    """One loaded network. Threads may share it."""

    def run_batch(self, inputs: ImageBatch) -> FloatArray:
        """Return the network's output for `inputs`. Axis 0 of both is the batch, which may have any size.

        `inputs` is a NumPy array, or an output of the runtime's `Cropper`.
        """


@dataclass(frozen=True)
class NetworkSessions:
    """A bundle's networks, and how frames reach them. Images are uint8 RGB, channels last.

    `wince.networks` documents the shapes.
    """

    face: Session  # images -> boxes, class scores and keypoints per anchor
    encoder: Session  # crops -> clarity per region, then features
    temporal: Session  # windows of embeddings -> a sign per region
    classifier: Session | None = None  # windows of features -> appearance and motion logits
    paper_encoder: Session | None = None  # crops of the published recipe -> features
    _: KW_ONLY
    cropper: Cropper = field(default_factory=OpenCvCropper)
    hwaccel_factory: HwAccelFactory | None = None  # None decodes on the CPU.
    max_batch_frames: int = 8
    max_batch_pixels: int = 17_000_000  # A batch keeps its full frames in memory.


class DeviceError(Exception):
    """The device failed, and may be unusable until this process exits."""
