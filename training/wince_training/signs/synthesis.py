"""Warps eyes and ears without signs into ones with signs.

Real signs are rare, and correlate with breed and pose. A warped copy differs from its original in the sign alone.
Weak warps keep the sign 0, so that the warping itself is no cue.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import cv2
import numpy as np

from wince.geometry import FloatArray, UInt8Image

MIN_COAT_BRIGHTNESS = 65


class WarpedPart(NamedTuple):
    pixels: UInt8Image
    points_xy: FloatArray
    sign: float


def narrow_eye(pixels: UInt8Image, eye_xy: FloatArray, opening: float) -> UInt8Image:
    """Move the upper lid down until the fraction `opening` of the gap is left. `eye_xy`: inner, top, outer, bottom."""
    inner, top, outer, bottom = eye_xy
    width = max(float(np.linalg.norm(outer - inner)), 1.0)
    horizontal = (outer - inner) / width
    vertical = np.array([horizontal[1], -horizontal[0]])
    vertical *= 1 if vertical @ (top - bottom) >= 0 else -1
    gap = max(float(vertical @ (top - bottom)), 0.25 * width)

    grid = _build_grid(pixels)
    offsets = grid - eye_xy.mean(0)
    lower, upper = gap * (0.25 * (1 - opening) - 0.55), gap * (0.55 - 0.85 * (1 - opening))
    shift = np.interp(
        offsets @ vertical, [-1.6 * gap, lower, upper, 2.2 * gap], [0, -0.55 * gap - lower, 0.55 * gap - upper, 0]
    )
    falloff = np.exp(-np.square(np.square(offsets @ horizontal / (0.7 * width))))
    return _remap_pixels(pixels, grid + (shift * falloff)[..., None] * vertical)


def droop_ear(pixels: UInt8Image, ear_xy: FloatArray, degrees: float) -> tuple[UInt8Image, FloatArray]:
    """Shear an ear that points left until it hangs `degrees` below horizontal. Returns its new keypoints too.

    `ear_xy` runs from the top of the base, over the tip, to the bottom of the base.
    """
    base, tip = ear_xy[[0, 4]].mean(0), ear_xy[2]
    length, width = float(np.linalg.norm(tip - base)), base[0] - tip[0]
    new_width, new_drop = length * np.cos(np.radians(degrees)), length * np.sin(np.radians(degrees))
    scale, slope = new_width / width, (new_drop - (tip[1] - base[1])) / width

    grid = _build_grid(pixels)
    distances = np.maximum(base[0] - grid[..., :1], 0) / scale
    new_xy = ear_xy + np.maximum(base[0] - ear_xy[:, :1], 0) * [1 - scale, slope]
    return _remap_pixels(pixels, grid - distances * [1 - scale, slope]), new_xy


def _synthesize_narrow_eye(pixels: UInt8Image, eye_xy: FloatArray, strength: float) -> WarpedPart | None:
    if np.median(pixels[::8, ::8]) < MIN_COAT_BRIGHTNESS:  # It would teach that an eye that is hard to see is closed.
        return None
    opening = 1.2 - 1.1 * strength
    sign = float(np.interp(opening, [0.15, 0.35, 0.55, 0.85], [2.0, 1.5, 0.9, 0.0]))
    return WarpedPart(narrow_eye(pixels, eye_xy, opening), eye_xy, sign)


def _synthesize_drooped_ear(pixels: UInt8Image, ear_xy: FloatArray, strength: float) -> WarpedPart | None:
    x, y = ear_xy[2] - ear_xy[[0, 4]].mean(0)
    if -x <= max(2 * abs(y), 1.5 * np.linalg.norm(ear_xy[0] - ear_xy[4])):  # It must point left, about horizontally.
        return None
    degrees = 80 * strength - 25
    return WarpedPart(*droop_ear(pixels, ear_xy, degrees), float(np.interp(degrees, [12, 30, 50], [0.0, 0.8, 1.3])))


SynthesizerName = Literal["narrow_eye", "droop_ear"]
# Each takes an aligned part, its keypoints and a strength from 0 to 1, and returns None for an unsuitable part.
SYNTHESIZERS: dict[str, Callable[[UInt8Image, FloatArray, float], WarpedPart | None]] = {
    "narrow_eye": _synthesize_narrow_eye,
    "droop_ear": _synthesize_drooped_ear,
}


def _build_grid(pixels: UInt8Image) -> FloatArray:
    return np.indices(pixels.shape[:2], np.float32)[::-1].transpose(1, 2, 0) + 0.5


def _remap_pixels(pixels: UInt8Image, source_xy: FloatArray) -> UInt8Image:
    x, y = np.ascontiguousarray((source_xy - 0.5).transpose(2, 0, 1), np.float32)
    return np.asarray(cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.uint8)
