"""A detected face, and the descriptor that re-identifies it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from wince.geometry import BoolArray, FloatArray, UInt8Image
from wince.pose.arrays import SerializableArray
from wince.schemas.skeleton import VISIBLE_CONFIDENCE, FaceClass

MONOCHROME_DIFFERENCE = 2.0  # mean grey levels between the red and blue channels
MIN_SPECIES_ODDS = 2.0  # `FACE` must score this many times as high as `OTHER_SPECIES` to be chosen.


@dataclass(frozen=True)
class AppearanceDescriptor:
    """Statistics of the centre of a face."""

    brightness: float  # 90th percentile of the grey levels, 0 to 255
    sharpness: float  # fine detail divided by coarse detail, so that contrast cancels out
    colour_histogram: SerializableArray  # shape (64,), sums to 1
    pattern: SerializableArray  # a grey thumbnail, shape (64,), with mean 0 and norm 1
    is_monochrome: bool  # whether the whole crop is grey, as under infrared light

    @classmethod
    def from_pixels(cls, upright_face: UInt8Image) -> Self:
        """Describe the RGB face crop `upright_face`, shape (size, size, 3)."""
        size = len(upright_face)
        centre = upright_face[size // 4 : -size // 4, size // 3 : -size // 3]
        grey = cv2.cvtColor(centre, cv2.COLOR_RGB2GRAY)
        brightness = float(np.searchsorted(np.cumsum(np.bincount(grey.ravel(), minlength=256)), 0.9 * grey.size))
        unblurred = grey.astype(np.float32)
        fine_blur, coarse_blur = cv2.blur(unblurred, (3, 3)), cv2.blur(unblurred, (11, 11))
        coarse_detail = max(cv2.norm(fine_blur, coarse_blur, cv2.NORM_L1), 1)
        sharpness = cv2.norm(unblurred, fine_blur, cv2.NORM_L1) / coarse_detail
        counts = cv2.calcHist([centre], [0, 2], None, [8, 8], [0, 256, 0, 256]).reshape(8, 8)
        histogram = cv2.GaussianBlur(counts, (3, 3), 0.7).ravel()
        pattern = cv2.resize(unblurred, (8, 8), interpolation=cv2.INTER_AREA).ravel().astype(float)
        pattern -= pattern.mean()
        pattern /= max(float(np.linalg.norm(pattern)), 1e-6)
        red, _, blue = cv2.split(upright_face[::4, ::4])
        is_monochrome = cv2.norm(red, blue, cv2.NORM_L1) < MONOCHROME_DIFFERENCE * red.size
        return cls(brightness, sharpness, np.asarray(histogram / histogram.sum(), float), pattern, is_monochrome)

    def compute_similarity(self, other: "AppearanceDescriptor") -> float:
        """Return the Bhattacharyya coefficient of the colour histograms: 0 if disjoint, 1 if equal.

        If only one of the two has colour, return the correlation of their patterns instead.
        """
        if self.is_monochrome != other.is_monochrome:
            return float(self.pattern @ other.pattern)
        return float(np.sqrt(self.colour_histogram * other.colour_histogram).sum())


@dataclass(frozen=True)
class Face:
    """Coordinates are pixels of the upright original."""

    class_scores: SerializableArray  # indexed by `FaceClass`
    box_xyxy: SerializableArray  # (4,)
    points_xy: SerializableArray  # (keypoint_count, 2)
    point_confidence: SerializableArray  # (keypoint_count,)
    appearance: AppearanceDescriptor | None = None  # set by `FaceDetector.refine_face`

    @property
    def face_class(self) -> FaceClass:
        scores = self.class_scores.tolist()  # For a few values, a list is faster than NumPy.
        scores[FaceClass.OTHER_SPECIES] *= MIN_SPECIES_ODDS
        return FaceClass(scores.index(max(scores)))

    @property
    def confidence(self) -> float:
        return min(float(sum(self.class_scores.tolist())), 1.0)

    @property
    def visible_mask(self) -> BoolArray:
        return self.point_confidence >= VISIBLE_CONFIDENCE

    @property
    def size(self) -> float:
        """The longer side of the box, in pixels."""
        left, top, right, bottom = self.box_xyxy.tolist()
        return float(max(right - left, bottom - top))


def interpolate_face(start: Face, end: Face, fraction: float) -> Face:
    """Interpolate linearly from `start` (`fraction` 0) to `end` (1). The appearance is that of `end`."""

    def interpolate_array(start_values: FloatArray, end_values: FloatArray) -> FloatArray:
        return start_values + (end_values - start_values) * fraction

    return Face(
        interpolate_array(start.class_scores, end.class_scores),
        interpolate_array(start.box_xyxy, end.box_xyxy),
        interpolate_array(start.points_xy, end.points_xy),
        interpolate_array(start.point_confidence, end.point_confidence),
        end.appearance,
    )
