"""Conversion of YUV crops to 8-bit RGB, with tone mapping for HDR."""

from dataclasses import dataclass
from functools import cached_property

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from wince.geometry import FloatArray, UInt8Image

# FFmpeg's enum values for matrices, transfer curves and ranges.
BT709, UNSPECIFIED, BT2020, PQ, HLG, FULL_RANGE = 1, 2, 9, 16, 18, 2
RED_AND_BLUE_WEIGHTS = {BT709: (0.2126, 0.0722), BT2020: (0.2627, 0.0593)}
BT601_WEIGHTS = (0.299, 0.114)
BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
WHITE_NITS = 203  # ITU-R BT.2408's reference white
KNEE = 0.7  # Linear light above this fraction of white is compressed.
LINEAR_WHITE = 16384  # White in the 16-bit linear values between the two lookup tables.


@dataclass(frozen=True)
class ColourSpace:
    """`bits` is the bit depth. `matrix` and `transfer` are FFmpeg enum values."""

    bits: int
    matrix: int
    full_range: bool
    transfer: int

    @classmethod
    def from_frame(cls, frame: av.VideoFrame, pixel_format: av.VideoFormat) -> "ColourSpace":
        matrix = frame.colorspace
        if matrix == UNSPECIFIED and frame.color_trc in (PQ, HLG):
            matrix = BT2020
        full_range = frame.color_range == FULL_RANGE or pixel_format.name.startswith("yuvj")
        return cls(pixel_format.components[0].bits, matrix, full_range, frame.color_trc)

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @cached_property
    def padding_yuv(self) -> tuple[float, float, float]:
        """The YUV value that converts to approximately `PADDING_VALUE`."""
        level = 0.40 if self.is_hdr else 0.447
        scale = 2 ** (self.bits - 8)
        return (level * 255 if self.full_range else 16 + level * 219) * scale, 128 * scale, 128 * scale

    def to_rgb(self, yuv: NDArray[np.uint8 | np.uint16]) -> UInt8Image:
        """Convert `yuv`, shape (height, width, 3), to RGB of the same shape."""
        rgb = cv2.transform(yuv, self.yuv_to_rgb_matrix)
        if self.bits > 8:
            rgb = cv2.convertScaleAbs(rgb)
        if self.is_hdr:
            linear = cv2.transform(cv2.LUT(rgb, self.linear_lookup_table), BT2020_TO_BT709)
            rgb = self.display_lookup_table.take(np.asarray(linear, np.uint16))
        return np.asarray(rgb, np.uint8)

    @cached_property
    def yuv_to_rgb_matrix(self) -> FloatArray:
        red, blue = RED_AND_BLUE_WEIGHTS.get(self.matrix, BT601_WEIGHTS)
        luma = np.array([red, 1 - red - blue, blue])
        to_yuv = np.array([luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)])
        scale = 2 ** (self.bits - 8)
        black, spans = (0, [255, 255, 255]) if self.full_range else (16, [219, 224, 224])
        matrix = np.linalg.inv(to_yuv) * 255 / (np.array(spans) * scale)
        return np.column_stack([matrix, -matrix @ np.array([black, 128, 128]) * scale])

    @cached_property
    def linear_lookup_table(self) -> NDArray[np.uint16]:
        """The curves of ITU-R BT.2100, with HLG shown on a 1,000-nit display."""
        signal = np.linspace(0, 1, 256)
        if self.transfer == PQ:
            power = signal ** (1 / 78.84375)
            nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
        else:
            highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, highlights) ** 1.2
        return np.asarray(np.minimum(nits / WHITE_NITS * LINEAR_WHITE, 65535).round(), np.uint16)

    @cached_property
    def display_lookup_table(self) -> UInt8Image:
        light = np.arange(65536) / LINEAR_WHITE
        excess = np.maximum(light - KNEE, 0)
        compressed = light - excess + excess / (1 + excess / (1 - KNEE))
        return np.asarray((compressed ** (1 / 2.4) * 255).round(), np.uint8)
