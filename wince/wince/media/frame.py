"""The `Frame` and `Media` interfaces, and resampling of frames into upright RGB crops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from wince.geometry import FloatArray, RotatedCrop, UInt8Image
from wince.media.resampling import locate_content, warp_plane
from wince.schemas.result import MediaKind

if TYPE_CHECKING:
    from av.codec.hwaccel import HWAccel

PADDING_VALUE = 114  # grey level outside the frame and its content box

ContentBox = tuple[int, int, int, int]  # left, top, right, bottom
# Takes the pixel count of a frame, and reserves a hardware decoder for the calling thread or raises `RuntimeError`.
HwAccelFactory = Callable[[int], AbstractContextManager["HWAccel"]]


@dataclass
class Frame(ABC):
    """`width` and `height` are pixels of the upright original. `time_s` is the presentation time."""

    width: int
    height: int
    time_s: float
    content_box: ContentBox | None = field(default=None, kw_only=True)  # the picture inside any borders

    @property
    def content_xyxy(self) -> FloatArray:
        """`content_box`, or the whole frame if it has no borders, shape (4,)."""
        return np.array(self.content_box or (0, 0, self.width, self.height), float)

    @property
    def content_size(self) -> FloatArray:
        """The width and height of `content_xyxy`."""
        return self.content_xyxy[2:] - self.content_xyxy[:2]

    @property
    def resolution_scale(self) -> float:
        """The stored width divided by the original width."""
        return 1.0

    @abstractmethod
    def sample_batch(self, transforms: FloatArray, width: int, height: int) -> UInt8Image:
        """Return RGB crops, shape (n, height, width, 3). `transforms`, (n, 3, 3), map them to frame coordinates."""

    def copy_to_host(self) -> Self:
        """Return this frame without any reference to GPU memory."""
        return self

    def sample_pixels(self, transform: FloatArray, width: int, height: int) -> UInt8Image:
        """Return the one crop of `sample_batch` for `transform`, shape (3, 3)."""
        return np.asarray(self.sample_batch(transform[None], width, height)[0])

    def extract_crop(self, crop: RotatedCrop, size: int) -> UInt8Image:
        """Return `crop` as RGB pixels, shape (size, size, 3)."""
        return self.sample_pixels(crop.get_transform(size), size, size)

    def resize_pixels(self, width: int, height: int) -> UInt8Image:
        """Return the whole frame as RGB pixels, shape (height, width, 3)."""
        return self.sample_pixels(np.diag([self.width / width, self.height / height, 1]), width, height)


class Media(Protocol):
    """A photo or a clip."""

    @property
    def kind(self) -> MediaKind: ...

    @property
    def frame_count(self) -> int: ...

    @property
    def duration_s(self) -> float: ...

    @property
    def slowdown(self) -> float:
        """Seconds of presentation time per second of real time. Above 1 in slow motion."""

    @property
    def captured_at(self) -> datetime | None: ...

    def iter_frames(self, hwaccel_factory: HwAccelFactory | None = None) -> Generator[Frame]:
        """Yield the frames in order, at most `MAX_FRAME_RATE` per second of real time.

        With `hwaccel_factory`, a hardware decoder is used for as much of the file as it can decode.
        """


@dataclass
class RgbFrame(Frame):
    """`pixels`, shape (rows, columns, 3), may have a lower resolution than the original."""

    pixels: UInt8Image

    @classmethod
    def from_pixels(cls, pixels: UInt8Image) -> "RgbFrame":
        return cls(pixels.shape[1], pixels.shape[0], 0.0, pixels)

    @property
    def resolution_scale(self) -> float:
        return float(self.pixels.shape[1] / self.width)

    def sample_batch(self, transforms: FloatArray, width: int, height: int) -> UInt8Image:
        rows, columns = self.pixels.shape[:2]
        content, to_content = locate_content(np.diag([columns / self.width, rows / self.height, 1]), self.content_box)
        crops = np.empty((len(transforms), height, width, 3), np.uint8)
        warp_plane(self.pixels[content], to_content @ transforms, crops, PADDING_VALUE)
        return crops
