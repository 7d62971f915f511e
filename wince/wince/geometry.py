"""Rotated square crops, affine transforms and box arithmetic.

Coordinates are continuous: (0, 0) is the top left corner of the first pixel.
Boxes are (left, top, right, bottom) on the last axis, and pairs of box arrays are broadcast.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
UInt8Image = NDArray[np.uint8]
BoolArray = NDArray[np.bool_]
Numeric = Any  # a number, or an array of numbers


@dataclass(frozen=True)
class RotatedCrop:
    """A square centred on (`x`, `y`), with `side` in pixels, rotated clockwise by `angle` radians.

    With arrays as fields, which are broadcast, it is a batch of squares, and results gain their axes.
    """

    x: Numeric
    y: Numeric
    side: Numeric
    angle: Numeric = 0.0
    mirrored: Numeric = False

    @classmethod
    def from_points(cls, points_xy: FloatArray, angle: Numeric, scale: Numeric = 1.0) -> Self:
        """Return the smallest square at `angle` that contains `points_xy`, shape (..., n, 2), enlarged by `scale`."""
        rotated = rotate_points(points_xy, -angle)
        low, high = rotated.min(-2), rotated.max(-2)
        centre = rotate_points((low + high)[..., None, :] / 2, angle)[..., 0, :]
        return cls(centre[..., 0][()], centre[..., 1][()], np.maximum((high - low).max(-1) * scale, 1.0), angle)

    def split_batch(self) -> list["RotatedCrop"]:
        """Return the single crops of a batch with one axis."""
        fields = np.broadcast_arrays(self.x, self.y, self.side, self.angle, self.mirrored)
        return list(map(RotatedCrop, *(field.tolist() for field in fields)))

    def get_transform(self, size: float) -> FloatArray:
        """Return the (3, 3) affine matrix from a `size` x `size` rendering of this crop to image coordinates."""
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        step = self.side / size
        x_step = step * (1 - 2 * self.mirrored)
        a, b, c, d = cos * x_step, -sin * step, sin * x_step, cos * step
        x, y = self.x - (a + b) * size / 2, self.y - (c + d) * size / 2
        matrix = np.zeros((*np.broadcast(x, y).shape, 9))
        for index, value in ((0, a), (1, b), (2, x), (3, c), (4, d), (5, y), (8, 1)):
            matrix[..., index] = value
        return matrix.reshape(*matrix.shape[:-1], 3, 3)

    def apply_jitter(self, shift_x: Numeric, shift_y: Numeric, log_scale: Numeric, rotation_rad: Numeric) -> Self:
        """Return this crop shifted by fractions of `side`, scaled and rotated, all along its own axes."""
        x_sign, cos, sin = 1 - 2 * self.mirrored, np.cos(self.angle), np.sin(self.angle)
        dx, dy = shift_x * self.side * x_sign, shift_y * self.side
        x, y = self.x + cos * dx - sin * dy, self.y + sin * dx + cos * dy
        return type(self)(x, y, self.side * np.exp(log_scale), self.angle + rotation_rad * x_sign, self.mirrored)

    def get_bounding_box(self) -> FloatArray:
        """Return the axis-aligned box, shape (4,), that contains this crop."""
        half_extent = self.side / 2 * (np.abs(np.cos(self.angle)) + np.abs(np.sin(self.angle)))
        return np.stack([self.x - half_extent, self.y - half_extent, self.x + half_extent, self.y + half_extent], -1)


def rotate_points(points_xy: FloatArray, angle: Numeric) -> FloatArray:
    """Rotate `points_xy`, shape (..., n, 2), clockwise about the origin by `angle` radians, shape (...)."""
    points = np.ascontiguousarray(points_xy, float).view(complex)
    return np.asarray(points * np.exp(1j * np.asarray(angle, float))[..., None, None]).view(float)


def build_rotation_matrix(angle: float) -> FloatArray:
    """Return the (2, 2) matrix that rotates clockwise, in image coordinates, by `angle` radians."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def transform_points(matrix: FloatArray, points_xy: FloatArray) -> FloatArray:
    """Apply the affine `matrix`, shape (3, 3), to `points_xy`, shape (..., 2)."""
    return points_xy @ matrix[:2, :2].T + matrix[:2, 2]


def transform_box(matrix: FloatArray, box_xyxy: FloatArray) -> FloatArray:
    """Return the bounding box of the transformed inscribed ellipse of `box_xyxy`. Rotation does not inflate it."""
    centre = transform_points(matrix, (box_xyxy[:2] + box_xyxy[2:]) / 2)
    half_extent = np.linalg.norm(matrix[:2, :2] * (box_xyxy[2:] - box_xyxy[:2]) / 2, axis=1)
    return np.concatenate([centre - half_extent, centre + half_extent])


def compute_bounding_box(points_xy: FloatArray) -> FloatArray:
    """Return the box, shape (4,), around `points_xy`, shape (n, 2)."""
    return np.concatenate([points_xy.min(0), points_xy.max(0)])


def clip_box(box_xyxy: FloatArray, width: float, height: float) -> FloatArray:
    return np.clip(box_xyxy, 0, [width, height, width, height])


def compute_area(boxes_xyxy: FloatArray) -> FloatArray:
    sides = np.maximum(boxes_xyxy[..., 2:] - boxes_xyxy[..., :2], 0)
    return sides[..., 0] * sides[..., 1]


def compute_intersection_area(a_xyxy: FloatArray, b_xyxy: FloatArray) -> FloatArray:
    low, high = np.maximum(a_xyxy[..., :2], b_xyxy[..., :2]), np.minimum(a_xyxy[..., 2:], b_xyxy[..., 2:])
    return compute_area(np.concatenate([low, high], axis=-1))


def compute_iou(a_xyxy: FloatArray, b_xyxy: FloatArray) -> FloatArray:
    intersection = compute_intersection_area(a_xyxy, b_xyxy)
    return intersection / np.maximum(compute_area(a_xyxy) + compute_area(b_xyxy) - intersection, 1e-9)


def compute_overlap(a_xyxy: FloatArray, b_xyxy: FloatArray) -> FloatArray:
    """Return the intersection area as a fraction of the smaller box's area."""
    smaller_area = np.minimum(compute_area(a_xyxy), compute_area(b_xyxy))
    return compute_intersection_area(a_xyxy, b_xyxy) / np.maximum(smaller_area, 1e-9)


def is_inside_box(points_xy: FloatArray, box_xyxy: FloatArray) -> BoolArray:
    """Return which of `points_xy`, shape (..., 2), lie in `box_xyxy`, edges included."""
    return np.asarray(((points_xy >= box_xyxy[:2]) & (points_xy <= box_xyxy[2:])).all(-1))
