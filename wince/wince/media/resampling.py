"""Anti-aliased affine resampling of image planes with OpenCV."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from wince.geometry import FloatArray, compute_bounding_box, transform_points

MAX_SAMPLING_STEP = 2.25  # source pixels per output pixel, above which the source is first halved


def count_halvings(area_scale: float, plane_shape: Sequence[int]) -> int:
    """Return how often to halve a plane before sampling it. An output pixel covers `area_scale` plane pixels."""
    count = math.ceil(math.log2(max(abs(area_scale) ** 0.5 / MAX_SAMPLING_STEP, 1)))
    return min(count, min(plane_shape[:2]).bit_length() - 1)


def locate_content(to_plane: FloatArray, content_xyxy: Sequence[int] | None) -> tuple[tuple[slice, slice], FloatArray]:
    """Return the rows and columns of a plane that lie in `content_xyxy`, and `to_plane` for that part of the plane."""
    if content_xyxy is None:
        return (slice(None), slice(None)), to_plane
    corners = transform_points(to_plane, np.reshape(content_xyxy, (2, 2)).astype(float))
    left, top, right, bottom = compute_bounding_box(corners).round().clip(0).astype(int).tolist()
    to_content = to_plane - [[0, 0, left], [0, 0, top], [0, 0, 0]]
    return (slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))), to_content


def warp_plane(plane: NDArray[Any], to_plane: FloatArray, outputs: NDArray[Any], padding_value: float) -> None:
    """Fill each of `outputs`, shape (n, height, width, ...), from `plane`.

    `to_plane`, shape (n, 3, 3), maps output to plane coordinates. `padding_value` is used outside the plane.
    """
    height, width = outputs.shape[1:3]
    flags, padding = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (padding_value,) * 3
    for ((a, b, x), (c, d, y), _), output in zip(to_plane.tolist(), outputs, strict=True):
        source = plane
        if halving_count := count_halvings(a * d - b * c, plane.shape):
            factor = 1 << halving_count
            columns = _compute_source_slice(x, a * width, b * height, plane.shape[1], factor)
            rows = _compute_source_slice(y, c * width, d * height, plane.shape[0], factor)
            source = plane[rows, columns]
            for _ in range(halving_count):
                source = cv2.resize(source, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            a, b, c, d, x, y = (value / factor for value in (a, b, c, d, x - columns.start, y - rows.start))
        # OpenCV puts integer coordinates on pixel centres.
        matrix = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
        cv2.warpAffine(source, matrix, (width, height), output, flags, borderValue=padding)


def _compute_source_slice(origin: float, width_offset: float, height_offset: float, size: int, factor: int) -> slice:
    """Return the blocks of `factor` pixels that a parallelogram covers on one axis, padded by one block."""
    low = origin + min(width_offset, 0) + min(height_offset, 0)
    high = origin + max(width_offset, 0) + max(height_offset, 0)
    first = min(max(int(low / factor) - 1, 0), size // factor - 1)
    return slice(first * factor, max(min(int(high / factor) + 2, size // factor), first + 1) * factor)
