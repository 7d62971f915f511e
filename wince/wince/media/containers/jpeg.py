"""The segment structure of JPEG data. This module imports no decoder, so the gateway may use it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from mmap import mmap

JPEG_SIGNATURE, END_OF_IMAGE = b"\xff\xd8\xff", b"\xff\xd9"
START_OF_SCAN = 0xDA
START_OF_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# Skips entropy-coded data, stuffed bytes and restart markers.
MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
# MPO, Ultra HDR and depth photos declare their secondary images in an MPF segment or an XMP directory.
SECONDARY_IMAGE_PATTERN = re.compile(rb"^MPF\0|Container:Directory")
# A saved HTTP stream has a multipart boundary and headers before each image.
STREAM_START_PATTERN = re.compile(rb"(\s{0,4}--[\s!-~]{1,1024})?(?=\xff\xd8\xff)")
MAX_SEGMENT_COUNT = 10_000
MAX_FRAME_GAP_BYTES = 4096  # Cameras pad a frame to a block boundary, or put part headers between frames.

Content = bytes | bytearray | mmap


@dataclass(frozen=True)
class Segment:
    marker: int
    payload: bytes
    end_offset: int


def iter_segments(content: Content, offset: int = 0) -> Iterator[Segment]:
    """Yield the segments of the image at `offset`, up to and including its end marker if it has one."""
    for _ in range(MAX_SEGMENT_COUNT):
        if not (match := MARKER_PATTERN.search(content, offset)):
            return
        marker, offset = match[0][1], match.end()
        if match[0] == END_OF_IMAGE:
            yield Segment(marker, b"", offset)
            return
        end_offset = offset + int.from_bytes(content[offset : offset + 2])
        yield Segment(marker, bytes(content[offset + 2 : end_offset]), end_offset)
        offset = end_offset


def is_mjpeg_stream(content: Content) -> bool:
    """Return whether `content` starts with two JPEG images of one size, the first of which declares no others."""
    if not (start := STREAM_START_PATTERN.match(content)):
        return False
    offset = start.end()
    for segment in iter_segments(content, offset):
        if SECONDARY_IMAGE_PATTERN.search(segment.payload):
            return False
        if segment.marker == END_OF_IMAGE[1]:
            next_offset = content.find(JPEG_SIGNATURE, segment.end_offset, segment.end_offset + MAX_FRAME_GAP_BYTES)
            return next_offset > 0 and _read_dimensions(content, next_offset) == _read_dimensions(content, offset)
    return False


def _read_dimensions(content: Content, offset: int) -> bytes:
    """Return the encoded height and width of the image at `offset`, or no bytes if it has no frame header."""
    segments = iter_segments(content, offset)
    return next((segment.payload[1:5] for segment in segments if segment.marker in START_OF_FRAME_MARKERS), b"")
