"""Random changes of lighting, image quality and occlusion. Images are RGB bytes, shape (height, width, 3)."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from wince.geometry import FloatArray, UInt8Image, build_rotation_matrix

Item = TypeVar("Item")


class WeightedPool(Generic[Item]):
    """Draws from `items` with replacement, in proportion to `weights`."""

    def __init__(self, items: Sequence[Item], weights: ArrayLike = 1.0) -> None:
        self._items, self._cumulative_weights = items, np.cumsum(np.broadcast_to(weights, len(items)))

    def __len__(self) -> int:
        return len(self._items)

    def draw_item(self, random: Generator) -> Item:
        position = random.uniform(0, self._cumulative_weights[-1])
        return self._items[int(np.searchsorted(self._cumulative_weights, position))]


def draw_log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def draw_stretch(random: Generator, size: int) -> FloatArray:
    """Return a 3x3 transform that changes the aspect ratio of a `size`-pixel square about its centre, by up to 1.6."""
    limit = 1.27 if random.random() < 0.25 else 1.1
    rotation, stretch = build_rotation_matrix(random.uniform(0, np.pi)), draw_log_uniform(random, 1 / limit, limit)
    transform = np.eye(3)
    transform[:2, :2] = rotation @ np.diag([stretch, 1 / stretch]) @ rotation.T
    transform[:2, 2] = size / 2 - transform[:2, :2] @ [size / 2, size / 2]
    return transform


def randomize_lighting(pixels: UInt8Image, random: Generator, min_gain: float) -> UInt8Image:
    """Change saturation, colour cast, gamma, haze and exposure. The exposure gain is at least `min_gain`."""
    saturation = 0.0 if random.random() < 0.08 else random.uniform(0.5, 1.4)
    pixels = np.asarray(cv2.transform(pixels, saturation * np.eye(3) + (1 - saturation) / 3), np.uint8)
    gain = draw_log_uniform(random, min_gain, 0.8) if random.random() < 0.25 else random.uniform(0.75, 1.35)
    tint = 0.25 if random.random() < 0.25 else 0.1
    haze = random.uniform(0, 0.25) if random.random() < 0.2 else 0.0
    curve = np.linspace(0, 1, 256)[:, None] ** draw_log_uniform(random, 0.6, 1.8)
    curve = curve * gain * random.uniform(1 - tint, 1 + tint, 3)
    lookup_table = np.clip((curve * (1 - haze) + haze) * 255, 0, 255).astype(np.uint8)
    return np.asarray(cv2.LUT(pixels, lookup_table[None]), np.uint8)


def degrade_image(pixels: UInt8Image, random: Generator, max_blur_px: float) -> UInt8Image:
    """Blur or sharpen, add noise and compress, each with some probability."""
    image: cv2.typing.MatLike = pixels
    if (draw := random.random()) < 0.3:
        sigma_x, sigma_y = random.uniform(0.3, max_blur_px, 2)
        image = cv2.GaussianBlur(image, (0, 0), sigma_x, sigmaY=sigma_y)
    elif draw < 0.45:
        image = cv2.addWeighted(image, 1.8, cv2.GaussianBlur(image, (0, 0), 1.2), -0.8, 0)
    if random.random() < 0.25:
        noise = random.standard_normal((*image.shape[:2], 1), np.float32) * random.uniform(1, 6)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    pixels = np.asarray(image, np.uint8)
    return recompress_image(pixels, random) if random.random() < 0.25 else pixels


def recompress_image(pixels: UInt8Image, random: Generator) -> UInt8Image:
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(30, 90))])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)


def draw_bars(pixels: UInt8Image, random: Generator, max_width_px: float) -> UInt8Image:
    """Return a copy with one to three parallel bars, as of a gate or feed barrier."""
    pixels, size = pixels.copy(), len(pixels)
    angle = random.choice([0, np.pi / 2, random.uniform(0, np.pi)]) + random.normal(0, 0.1)
    direction = np.array([np.cos(angle), np.sin(angle)]) * size * 2
    colour = random.uniform(30, 220) + random.normal(0, 18, 3)
    width = max(int(random.uniform(0.3, 1) * max_width_px), 1)
    for centre in random.uniform(0, size, (random.integers(1, 4), 2)):
        start, end = (centre - direction).astype(int).tolist(), (centre + direction).astype(int).tolist()
        cv2.line(pixels, start, end, colour.tolist(), width, cv2.LINE_AA)
        cv2.line(pixels, start, end, (colour + 30).tolist(), max(width // 3, 1), cv2.LINE_AA)
    return pixels


def create_clutter(size: int, random: Generator) -> UInt8Image:
    """Return a square image of random blobs and ellipses."""
    cell_count = int(draw_log_uniform(random, 1, size))
    pixels = cv2.resize(random.integers(0, 256, (cell_count, cell_count, 3), np.uint8), (size, size))
    for _ in range(random.integers(0, 12)):
        centre, axes = random.integers(0, size, 2).tolist(), random.integers(2, size // 3, 2).tolist()
        cv2.ellipse(pixels, centre, axes, random.uniform(0, 180), 0, 360, random.integers(0, 256, 3).tolist(), -1)
    return np.asarray(pixels, np.uint8)
