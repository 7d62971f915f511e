"""TIFF files, and the Exif blocks that share their structure."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import starmap
from typing import NamedTuple

from wince_api.redaction.patches import MAX_READ_BYTES, Patch, Source, UnsupportedStructure, iter_gaps

EXIF_HEADER = b"Exif\0\0"
ORIENTATION_TAG = 274
DATA_TAGS = ((273, 279), (324, 325))  # the offsets and byte counts of strips, and of tiles
# The tags that describe the pixels, and 34675, the ICC profile.
KEPT_TAGS = {*range(254, 267), 273, 274, *range(277, 285), 292, 293, 296, *range(317, 326), 332, 338, 339, 347}
KEPT_TAGS |= {*range(529, 533), 34675}
LAYOUT_BY_TYPE = {1: "B", 3: "H", 4: "I", 5: "Q", 7: "B"}


class Entry(NamedTuple):
    content: bytes  # the entry's own 12 bytes
    value_offset: int
    value_layout: str


def build_minimal_exif(source: Source, start: int, end: int) -> bytes:
    """Return an Exif block that has only the orientation of the one from `start` to `end`."""
    header = EXIF_HEADER if source.read_bytes(start, 6) == EXIF_HEADER else b""
    content, orientation = source.read_bytes(start + len(header), min(end - start - len(header), MAX_READ_BYTES)), 1
    with suppress(UnsupportedStructure, KeyError, ValueError):
        exif = Source(lambda start, end: content[start:end], len(content))
        (orientation,) = _read_values(exif, _read_first_directory(exif)[2][ORIENTATION_TAG])
    return header + b"MM\0*" + struct.pack(">IHHHIH", 8, 1, ORIENTATION_TAG, 3, 1, orientation & 0xFFFF)


def redact_tiff(source: Source) -> Iterator[Patch]:
    """Keep the first image."""
    order, start, entries = _read_first_directory(source)
    end = start + 6 + 12 * source.read_fields(f"{order}H", start)[0]
    yield Patch(
        start, end, struct.pack(f"{order}H", len(entries)) + b"".join(item.content for item in entries.values())
    )
    kept_ranges = [(0, 8), (start, end)]
    kept_ranges += [(offset, offset + struct.calcsize(layout)) for _, offset, layout in entries.values()]
    for tags in DATA_TAGS:
        offsets, byte_counts = (_read_values(source, entries[tag]) if tag in entries else () for tag in tags)
        kept_ranges += [(offset, offset + count) for offset, count in zip(offsets, byte_counts, strict=False)]
    yield from starmap(Patch, iter_gaps(kept_ranges, source.size))


def _read_first_directory(source: Source) -> tuple[str, int, dict[int, Entry]]:
    """Return the byte order, the directory's offset, and its entries that are in `KEPT_TAGS`."""
    order, entries = "<" if source.read_bytes(0, 2) == b"II" else ">", {}
    (start,) = source.read_fields(f"{order}I", 4)
    for offset in range(start + 2, start + 2 + 12 * source.read_fields(f"{order}H", start)[0], 12):
        tag, value_type, count, pointer = source.read_fields(f"{order}HHII", offset)
        if tag in KEPT_TAGS and value_type in LAYOUT_BY_TYPE:
            layout = f"{order}{count}{LAYOUT_BY_TYPE[value_type]}"
            value_offset = pointer if struct.calcsize(layout) > 4 else offset + 8
            entries[tag] = Entry(source.read_bytes(offset, 12), value_offset, layout)
    return order, start, entries


def _read_values(source: Source, entry: Entry) -> tuple[int, ...]:
    return source.read_fields(entry.value_layout, entry.value_offset)
