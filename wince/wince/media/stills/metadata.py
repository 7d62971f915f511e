"""The capture time and pixel aspect ratio of a photo."""

from datetime import UTC, datetime

from PIL import ExifTags, Image

MAX_PIXEL_ASPECT = 4  # A ratio beyond this or its inverse is taken for a writer's error.
PIXEL_ASPECT_TOLERANCE = 0.02  # Densities are rounded.


def read_capture_time(image: Image.Image) -> datetime | None:
    """Return the EXIF capture time: in UTC if it has a valid offset, and otherwise as a naive local time."""
    tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    local_text, offset_text = (
        str(tags.get(tag, "")).strip("\0 ")
        for tag in (ExifTags.Base.DateTimeOriginal, ExifTags.Base.OffsetTimeOriginal)
    )
    for text, pattern in ((local_text + offset_text, "%Y:%m:%d %H:%M:%S%z"), (local_text, "%Y:%m:%d %H:%M:%S")):
        try:
            captured_at = datetime.strptime(text, pattern)
            return captured_at.astimezone(UTC) if captured_at.tzinfo else captured_at
        except (ValueError, OverflowError):
            continue
    return None


def read_pixel_aspect(image: Image.Image) -> float:
    """Return the width of a pixel of `image` divided by its height, or 1 if it declares no plausible ratio."""
    info = image.info
    if "pixel_aspect_ratio" in info:
        width, height = info["pixel_aspect_ratio"]
    elif "aspect" in info or info.get("jfif_unit") == 0:
        # Densities without a unit come from FFmpeg, which stores the pixel's size in them instead of its inverse.
        width, height = info.get("aspect") or info["jfif_density"]
    else:
        height, width = info.get("jfif_density") or info.get("dpi") or (1, 1)
    ratio = float(width) / float(height) if height else 1.0
    is_plausible = 1 / MAX_PIXEL_ASPECT <= ratio <= MAX_PIXEL_ASPECT
    return ratio if is_plausible and abs(ratio - 1) > PIXEL_ASPECT_TOLERANCE else 1.0
