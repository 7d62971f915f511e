"""The interface that turns frames into network inputs, and its CPU implementation."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from wince.geometry import FloatArray, UInt8Image
from wince.media.frame import Frame

ImageBatch = Any  # uint8 RGB, shape (n, height, width, 3): a NumPy array, or a torch tensor on the runtime's device


class Cropper(Protocol):
    """Threads may share it."""

    def crop_batch(self, frames: Sequence[Frame], transforms: FloatArray, width: int, height: int) -> ImageBatch:
        """Return one crop for each of `frames`, which may repeat. `transforms`, (n, 3, 3), map crops to frames."""

    def copy_to_host(self, images: ImageBatch) -> UInt8Image:
        """Return `images`, which are an output of `crop_batch` or a slice of one, as a NumPy array."""


class OpenCvCropper:
    def crop_batch(self, frames: Sequence[Frame], transforms: FloatArray, width: int, height: int) -> UInt8Image:
        runs = iter_runs([id(frame) for frame in frames])
        return np.concatenate([frames[run.start].sample_batch(transforms[run], width, height) for run in runs])

    def copy_to_host(self, images: UInt8Image) -> UInt8Image:
        return images


def iter_runs(keys: Sequence[object]) -> Iterator[slice]:
    """Yield the index range of each run of equal `keys`."""
    start = 0
    for _, run in groupby(keys):
        yield slice(start, start := start + len(list(run)))
