"""An estimate, from its header, of the memory that decoding a photo takes."""

import math

from PIL import ExifTags, Image, ImageMode
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, STRIPOFFSETS, TiffImageFile

FILE_COPY_COUNT = 2  # Some decoders copy the whole file, as does a repair.
# Buffers of the whole image that a decoder holds besides Pillow's own, at 8 bits per sample.
DECODER_BYTES_PER_PIXEL = {"WEBP": 12, "AVIF": 8, "HEIF": 4}


def estimate_decoding_bytes(image: Image.Image, file_bytes: int) -> int:
    """Return the approximate peak allocation of `image.load()`. A JPEG is assumed to be reduced while decoding."""
    mode = ImageMode.getmode(image.mode)
    bytes_per_pixel: float = 4 if len(mode.bands) > 1 else int(mode.typestr[-1])
    if isinstance(image, JpegImageFile):
        # A progressive JPEG keeps 2 bytes per sample at full size, however much it is reduced.
        sample_counts = [horizontal * vertical for _, horizontal, vertical, _ in image.layer]
        bytes_per_pixel = 2 * sum(sample_counts) / max([*sample_counts, 1]) if image.info.get("progressive") else 0
    elif isinstance(image, TiffImageFile):
        # Pillow copies the image to apply its orientation, and holds one strip, which may be the whole image.
        tags = image.tag_v2
        copy_count = 1 if tags.get(ExifTags.Base.Orientation, 1) == 1 else 2
        strip_fraction = 1 / max(len(tags.get(STRIPOFFSETS, ())), 1)
        bytes_per_pixel = copy_count * bytes_per_pixel + strip_fraction * sum(tags.get(BITSPERSAMPLE, (1,))) / 8
    else:
        depth_factor = 3 if image.info.get("bit_depth", 8) > 8 else 1
        bytes_per_pixel += DECODER_BYTES_PER_PIXEL.get(image.format or "", 0) * depth_factor
    return math.ceil(bytes_per_pixel * image.width * image.height) + FILE_COPY_COUNT * file_bytes
