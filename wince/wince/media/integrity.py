"""Detection of truncated files from the container's structure. Decoders do not report truncation.

A file is truncated only if part of its media or of a required index is missing. Trailers and size fields may be absent.
"""

import re
import struct
from collections.abc import Iterator
from itertools import islice

from wince.errors import WinceError
from wince.media.containers.jpeg import Content

MATROSKA, MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
# A seek entry of the cues or the tags, up to the width of its position.
MATROSKA_TRAILER_PATTERN = re.compile(rb"\x53\xab\x84(?:\x1c\x53\xbb\x6b|\x12\x54\xc3\x67)\x53\xac([\x81-\x88])")
ASF, ASF_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
UNSET_RIFF_LENGTHS = {0, 4, 0x7FFFFFFF, 0xFFFFFFFF}
RIFF_MEDIA_PATTERN = re.compile(rb"\d\d(dc|db)|VP8[ L]|ALPH|ANMF")
HEADER_BYTES, MAX_ELEMENT_COUNT = 8192, 400_000


def build_truncation_error() -> WinceError:
    return WinceError("truncated_media", "The file is cut off: its end is missing. Copy or send it again.")


def check_file_complete(content: Content) -> None:
    """Raise `truncated_media` if the file with `content` lacks media that its container declares."""
    header = bytes(content[:HEADER_BYTES])
    if header[4:8] == b"ftyp":
        is_complete = _are_boxes_complete(content)
    elif header.startswith(b"RIFF"):
        is_complete = _are_chunks_complete(content)
    elif header.startswith(MATROSKA):
        is_complete = _read_clusters_end(header) <= len(content)
    elif header.startswith(ASF):
        is_complete = _read_asf_data_end(content) <= len(content)
    else:
        is_complete = not (header.startswith(b"FLV") and _read_flv_size(header) > len(content))
    if not is_complete:
        raise build_truncation_error()


def _iter_boxes(content: Content, offset: int = 0) -> Iterator[tuple[bytes, int, int]]:
    """Yield the name, start offset and declared end offset of each box from `offset`."""
    while offset + 8 <= len(content):
        length, name, long_length = struct.unpack(">I4sQ", content[offset : offset + 16].ljust(16, b"\0"))
        if (length := {0: len(content) - offset, 1: long_length}.get(length, length)) < 8:
            return
        yield name, offset, (offset := offset + length)


def _are_boxes_complete(content: Content) -> bool:
    """Check an MP4, MOV or HEIC file. Only index and media boxes count, because phones append private trailers."""
    names = set[bytes]()
    for name, start, end in islice(_iter_boxes(content), MAX_ELEMENT_COUNT):
        if end > len(content):
            if name == b"moov":  # Its user data follows the tracks.
                children = islice(_iter_boxes(content, start + 8), MAX_ELEMENT_COUNT)
                return any(child in (b"udta", b"meta") and stop == end for child, _, stop in children)
            if name == b"mdat":  # `Clip` checks each frame of a preceding index against the file's size.
                return b"moov" in names and not names & {b"moof", b"meta"}
            return name != b"moof" and (b"moov" in names or b"meta" in names)
        names.add(name)
    return b"moov" in names or b"meta" in names


def _are_chunks_complete(content: Content) -> bool:
    """Check an AVI or WebP file. The index and metadata that follow the frames are optional."""
    size, declared_length = len(content), int.from_bytes(content[4:8], "little")
    is_length_unset = declared_length in UNSET_RIFF_LENGTHS
    if not is_length_unset and declared_length + 8 <= size:
        return True
    offset, has_all_frames = 12, False
    for _ in range(MAX_ELEMENT_COUNT):
        if offset + 8 > size:
            break
        name, length, list_type = struct.unpack("<4sI4s", content[offset : offset + 12].ljust(12, b"\0"))
        is_frame_list = name == b"LIST" and list_type == b"movi"
        if is_frame_list and length in UNSET_RIFF_LENGTHS:
            offset, is_length_unset = offset + 12, True
            continue
        if is_frame_list or RIFF_MEDIA_PATTERN.fullmatch(name):
            if offset + 8 + length > size:
                return False
            has_all_frames = is_length_unset or name not in (b"ALPH", b"ANMF")
        has_all_frames |= name in (b"EXIF", b"XMP ")  # These follow the frames of a WebP.
        offset += 8 + length + length % 2
    return has_all_frames


def _read_clusters_end(header: bytes) -> int:
    """Return the offset at which a WebM or Matroska file's frames end, or 0 if its length is unknown (all bits set)."""
    before, _, rest = header.partition(MATROSKA_SEGMENT)
    if not rest or not rest[0]:
        return 0
    width = 9 - rest[0].bit_length()
    unknown_length = (1 << 7 * width) - 1
    if (length := int.from_bytes(rest[:width]) & unknown_length) == unknown_length:
        return 0
    matches = MATROSKA_TRAILER_PATTERN.finditer(rest)
    positions = [int.from_bytes(rest[match.end() : match.end() + (match[1][0] & 15)]) for match in matches]
    # An element in the second half of the segment follows the clusters.
    clusters_length = min([length, *(position for position in positions if position > length / 2)])
    return len(before) + len(MATROSKA_SEGMENT) + width + clusters_length


def _read_asf_data_end(content: Content) -> int:
    """Return the end offset of a WMV file's data object, which precedes its optional index, or 0 if it is streamed."""
    properties = bytes(content[:HEADER_BYTES]).partition(ASF_PROPERTIES)[2]
    if int.from_bytes(properties[72:73]) & 1:
        return 0
    data_offset = min(int.from_bytes(content[16:24], "little"), len(content))
    return data_offset + max(int.from_bytes(content[data_offset + 16 : data_offset + 24], "little"), 24)


def _read_flv_size(header: bytes) -> float:
    """Return the declared size in bytes without the last tag's trailing size field, or less than 0 if it is unset."""
    return float(struct.unpack(">d", header.partition(b"\x08filesize\0")[2][:8].ljust(8, b"\0"))[0]) - 4
