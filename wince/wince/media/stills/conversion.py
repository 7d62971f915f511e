"""Conversion of a decoded photo to reduced 8-bit RGB, without a second copy at full size."""

import math

import numpy as np
from PIL import Image

STRIP_PIXELS = 2_000_000


def reduce_to_rgb(image: Image.Image, factor: int) -> Image.Image:
    """Return `image` in RGB, with each side divided by `factor`. Transparent pixels are composited on white."""
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.reduce(factor) if factor > 1 else image
    reduced = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    strip_height = factor * math.ceil(STRIP_PIXELS / (image.width * factor))
    for top in range(0, image.height, strip_height):
        strip = image.crop((0, top, image.width, min(top + strip_height, image.height)))
        reduced.paste(_convert_to_rgb(strip).reduce(factor), (0, top // factor))
    return reduced


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
