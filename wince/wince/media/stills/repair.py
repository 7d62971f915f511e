"""Restoration of the trailers and size fields that Pillow requires but that hold no pixels."""

from typing import BinaryIO

import simplejpeg

from wince.media.containers.jpeg import (
    END_OF_IMAGE,
    JPEG_SIGNATURE,
    START_OF_FRAME_MARKERS,
    START_OF_SCAN,
    iter_segments,
)
from wince.media.integrity import MAX_ELEMENT_COUNT, build_truncation_error

PNG_SIGNATURE, PNG_TRAILER = b"\x89PNG\r\n\x1a\n", b"\0\0\0\0IEND\xae\x42\x60\x82"
PNG_FRAME_CHUNKS = (b"IDAT", b"fcTL", b"fdAT")
COEFFICIENT_COUNT = 64  # in a JPEG block


def repair_photo(file: BinaryIO) -> bytes | None:
    """Return the repaired content of `file`, or None if it needs no repair. Raises `WinceError` for a cut APNG.

    A repaired JPEG decodes even if it lacks pixels, so it must pass `check_jpeg_scans`.
    """
    header = file.read(12)
    if header.startswith(JPEG_SIGNATURE):
        return _repair_jpeg(header + file.read())
    if header.startswith(PNG_SIGNATURE):
        return _repair_png(header + file.read())
    if header.startswith(b"RIFF") and header.endswith(b"WEBP"):
        return _repair_webp(header + file.read())
    return None


def check_jpeg_scans(content: bytes, is_cmyk: bool) -> None:
    """Raise `truncated_media` unless the scans of the JPEG `content` hold every coefficient of every block."""
    missing: set[tuple[int, int]] = set()  # component id, coefficient index
    for segment in iter_segments(content):
        payload = segment.payload
        if segment.marker in START_OF_FRAME_MARKERS:
            missing = {(component, index) for component in payload[6::3] for index in range(COEFFICIENT_COUNT)}
        elif segment.marker == START_OF_SCAN and len(payload) >= 6 and not payload[-1] & 15:  # has the lowest bit
            indices = range(payload[-3], payload[-2] + 1)
            missing -= {(component, index) for component in payload[1:-3:2] for index in indices}
    if missing:
        raise build_truncation_error()
    try:  # Pillow hides libjpeg's warning that a scan ended early. simplejpeg raises it.
        simplejpeg.decode_jpeg(content, "CMYK" if is_cmyk else "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        if "extraneous bytes before marker 0xd9" not in str(error):
            raise build_truncation_error() from error


def _repair_jpeg(content: bytes) -> bytes | None:
    """Append a missing end marker. Zero padding is dropped, because it would decode as blocks."""
    if any(segment.marker == END_OF_IMAGE[1] for segment in iter_segments(content)):
        return None
    return content[: len(content.rstrip(b"\0")) + 2] + END_OF_IMAGE  # The scan itself may end in zeros.


def _repair_png(content: bytes) -> bytes | None:
    """Replace an incomplete chunk that follows the image data with the trailer."""
    offset, has_image_data = len(PNG_SIGNATURE), False
    for _ in range(MAX_ELEMENT_COUNT):
        name, end = content[offset + 4 : offset + 8], offset + 12 + int.from_bytes(content[offset : offset + 4])
        if name == b"IEND" or len(name) < 4:
            return None
        if name == b"fdAT" and end - 4 > len(content):  # FFmpeg would drop this frame of an animation silently.
            raise build_truncation_error()
        if end > len(content):
            return content[:offset] + PNG_TRAILER if has_image_data and name not in PNG_FRAME_CHUNKS else None
        offset, has_image_data = end, has_image_data or name == b"IDAT"
    return None


def _repair_webp(content: bytes) -> bytes | None:
    """Set a RIFF length that is unset or too large to the end of the last complete chunk."""
    if 12 < int.from_bytes(content[4:8], "little") + 8 <= len(content):
        return None
    end = 12
    for _ in range(MAX_ELEMENT_COUNT):
        length = int.from_bytes(content[end + 4 : end + 8], "little")
        if end + 8 + length > len(content):
            break
        end += 8 + length + length % 2
    return b"RIFF" + (end - 8).to_bytes(4, "little") + content[8:end].ljust(end - 8, b"\0")
