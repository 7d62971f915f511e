"""Decoding of photos to upright 8-bit RGB."""

import io
import warnings
from collections.abc import Generator
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, ClassVar, Literal

import filetype
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from wince.errors import WinceError
from wince.limits import LIMITS, Limits
from wince.media.frame import Frame, HwAccelFactory, RgbFrame
from wince.media.integrity import build_truncation_error
from wince.media.stills.conversion import reduce_to_rgb
from wince.media.stills.memory import estimate_decoding_bytes
from wince.media.stills.metadata import read_capture_time, read_pixel_aspect
from wince.media.stills.repair import check_jpeg_scans, repair_photo

FORMATS = ("JPEG", "HEIF", "AVIF", "PNG", "WEBP", "TIFF", "BMP", "GIF")
ANIMATION_FORMATS = ("GIF", "PNG", "WEBP")  # With several frames, these are clips.
SNIFFED_BYTES = 8192
MIN_DOWNSCALED_PX = 1600  # Larger photos are downscaled, to no less than this on their longer side.
ORIENTATION_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
if Image.MAX_IMAGE_PIXELS:  # Pillow's default limit would reject a 200-megapixel phone photo.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, LIMITS.photo_pixels)


@dataclass(frozen=True)
class Photo:
    frame: RgbFrame
    captured_at: datetime | None  # naive if the file gives no offset from UTC
    orientation: int = 1  # the EXIF orientation that was applied to the decoded pixels

    kind: ClassVar[Literal["photo"]] = "photo"
    frame_count: ClassVar[int] = 1
    duration_s: ClassVar[float] = 0.0
    slowdown: ClassVar[float] = 1.0

    def iter_frames(self, hwaccel_factory: HwAccelFactory | None = None) -> Generator[Frame]:
        yield self.frame


def read_photo(source: Path | BinaryIO, limits: Limits) -> Photo | None:
    """Decode `source`, or return None if it is not a still image. Raises `WinceError` if damaged or over `limits`."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            source.open("rb") if isinstance(source, Path) else nullcontext(source) as file,
        ):
            return _decode_file(file, limits)
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError as error:
        limit = f"{limits.photo_pixels / 1e6:.3g}"
        raise WinceError("too_many_pixels", f"The photo is over the limit of {limit} megapixels.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if "truncated" in str(error).lower():
            raise build_truncation_error() from error
        raise WinceError("damaged_media", "The photo is damaged and could not be decoded.") from error


def _decode_file(file: BinaryIO, limits: Limits) -> Photo | None:
    header, file_bytes = file.read(SNIFFED_BYTES), file.seek(0, io.SEEK_END)
    if filetype.is_image(header):  # Some decoders read the whole file in order to open it.
        limits.check_photo_file_size(file_bytes)
    file.seek(0)
    repaired = repair_photo(file)
    with Image.open(io.BytesIO(repaired) if repaired else file, formats=FORMATS) as image:
        limits.check_photo_size(*image.size)
        if image.format in ANIMATION_FORMATS and getattr(image, "is_animated", False):
            return None
        limits.check_photo_memory(*image.size, estimate_decoding_bytes(image, file_bytes))
        if repaired and isinstance(image, JpegImageFile):
            check_jpeg_scans(repaired, is_cmyk=image.mode == "CMYK")
        return _decode_upright(image)


def _decode_upright(image: Image.Image) -> Photo:
    width, height = image.size
    if (factor := max(image.size) // MIN_DOWNSCALED_PX) > 1:
        image.draft(None, (max(width // factor, 1), max(height // factor, 1)))
    image.load()
    # Read after loading: the HEIF and TIFF readers apply the orientation themselves and reset the tag.
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    captured_at, pixel_aspect = read_capture_time(image), read_pixel_aspect(image)
    image = reduce_to_rgb(image, max(max(image.size) // MIN_DOWNSCALED_PX, 1))
    if pixel_aspect != 1:
        width = max(round(width * pixel_aspect), 1)
        image = image.resize((max(round(image.width * pixel_aspect), 1), image.height))
    if orientation in ORIENTATION_TRANSPOSES:
        image = image.transpose(ORIENTATION_TRANSPOSES[orientation])
        if orientation >= 5:
            width, height = height, width
    return Photo(RgbFrame(width, height, 0.0, np.asarray(image)), captured_at, orientation)
