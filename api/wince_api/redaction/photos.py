"""JPEG, PNG and GIF."""

import re
import struct
import zlib
from collections.abc import Iterator

from wince.media.containers.jpeg import MAX_FRAME_GAP_BYTES
from wince_api.redaction.patches import BLOCK_BYTES, Patch, Source
from wince_api.redaction.tiff import EXIF_HEADER, build_minimal_exif

JPEG_MARKER_PATTERN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # no stuffed byte, restart marker or padding
FRAME_GAP_PATTERN = re.compile(rb"[\0\xff\s!-~]*?(?=\xff\xd8\xff)")  # padding or part headers, then the next image
START_OF_IMAGE, END_OF_IMAGE, APP1, COMMENT = 0xD8, 0xD9, 0xE1, 0xFE
JPEG_CODING_MARKERS = {*range(0xC0, 0xD0), *range(0xDA, 0xE0)}
KEPT_JPEG_SIGNATURES = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
KEPT_PNG_CHUNKS = set(b"IHDR PLTE IDAT IEND tRNS gAMA cHRM sRGB iCCP cICP sBIT bKGD pHYs acTL fcTL fdAT".split())
GIF_IMAGE, GIF_EXTENSION = b"\x2c", b"\x21"
KEPT_GIF_EXTENSIONS = (b"\xf9", b"\xff\x0bNETSCAPE2.0")  # frame timing, and looping


def redact_jpeg(source: Source) -> Iterator[Patch]:
    """Keep each of a series of images, and nothing after them, such as a motion photo's clip."""
    offset = 0
    while (start := source.find_pair(JPEG_MARKER_PATTERN, offset)) is not None:
        marker, offset = source.read_bytes(start + 1, 1)[0], start + 2
        if marker == START_OF_IMAGE:
            continue
        if marker == END_OF_IMAGE and (gap := FRAME_GAP_PATTERN.match(source.read_bytes(offset, MAX_FRAME_GAP_BYTES))):
            yield Patch(offset, offset := offset + gap.end())
            continue
        if marker not in JPEG_CODING_MARKERS and marker not in (*range(0xE0, 0xF0), COMMENT):
            yield Patch(offset, source.size)
            return
        offset += int.from_bytes(source.read_bytes(offset, 2))
        signature = source.read_bytes(start + 4, 12)
        if marker == APP1 and signature.startswith(EXIF_HEADER):
            yield Patch(start + 4, offset, build_minimal_exif(source, start + 4, offset))
        elif marker not in JPEG_CODING_MARKERS and not (
            marker in KEPT_JPEG_SIGNATURES and signature.startswith(KEPT_JPEG_SIGNATURES[marker])
        ):
            yield Patch(start + 4, offset)


def redact_png(source: Source) -> Iterator[Patch]:
    offset, chunk_type = 8, b""
    while chunk_type != b"IEND" and offset + 12 <= source.size:
        length, chunk_type = source.read_fields(">I4s", offset)
        start, crc_offset = offset + 4, min(offset + 8 + length, source.size)
        if chunk_type not in KEPT_PNG_CHUNKS:
            is_exif = chunk_type == b"eXIf"
            content = chunk_type + build_minimal_exif(source, start + 4, crc_offset) if is_exif else b"fiLl"
            crc = zlib.crc32(content := content[: crc_offset - start])
            for zeros_start in range(start + len(content), crc_offset, BLOCK_BYTES):
                crc = zlib.crc32(bytes(min(crc_offset - zeros_start, BLOCK_BYTES)), crc)
            yield from (Patch(start, crc_offset, content), Patch(crc_offset, crc_offset + 4, struct.pack(">I", crc)))
        offset = crc_offset + 4
    yield Patch(offset, source.size)


def redact_gif(source: Source) -> Iterator[Patch]:
    offset = 13 + _get_palette_size(source, 10)
    while (introducer := source.read_bytes(offset, 1)) in (GIF_IMAGE, GIF_EXTENSION):
        is_kept = introducer == GIF_IMAGE or source.read_bytes(offset + 1, 13).startswith(KEPT_GIF_EXTENSIONS)
        offset += 11 + _get_palette_size(source, offset + 9) if introducer == GIF_IMAGE else 2
        while length := int.from_bytes(source.read_bytes(offset, 1)):
            if not is_kept:
                yield Patch(offset + 1, offset + 1 + length)
            offset += 1 + length
        offset += 1
    yield Patch(offset + 1, source.size)


def _get_palette_size(source: Source, flags_offset: int) -> int:
    flags = int.from_bytes(source.read_bytes(flags_offset, 1))
    return 6 << (flags & 7) if flags & 0x80 else 0
