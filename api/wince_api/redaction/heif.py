"""The items of HEIC and AVIF. Exif and XMP are items too, and the orientation is a property of the image."""

import re
from collections.abc import Iterator

from wince_api.redaction.boxes import Box, blank_box, find_box, iter_boxes
from wince_api.redaction.patches import ByteRange, Patch, Source

KEPT_BOXES = set(b"hdlr dinf pitm iloc iinf iref iprp grpl idat".split())
IMAGE_ITEM_TYPES = set(b"hvc1 av01 avc1 vvc1 grid iovl iden tmap".split())


def is_item_directory(source: Source, box: Box) -> bool:
    return (
        box.type == b"meta"
        and re.fullmatch(rb"hdlr.{8}pict", source.read_bytes(box.start + 8, 16), re.DOTALL) is not None
    )


def redact_items(source: Source, meta: Box) -> tuple[list[Patch], list[Box], list[ByteRange]]:
    """Return the patches for `meta`, its boxes that hold item data, and the ranges of the image items."""
    meta = meta._replace(start=meta.start + 4)  # after its version and flags
    children = list(iter_boxes(source, meta.start, meta.end))
    patches = [patch for box in children if box.type not in KEPT_BOXES for patch in blank_box(box)]
    item_list, image_ids = find_box(source, meta, b"iinf"), set()
    for entry in iter_boxes(source, item_list.start + (8 if _read_version(source, item_list) else 6), item_list.end):
        id_width = 4 if _read_version(source, entry) > 2 else 2
        if source.read_bytes(type_offset := entry.start + 6 + id_width, 4) in IMAGE_ITEM_TYPES:
            image_ids.add(int.from_bytes(source.read_bytes(entry.start + 4, id_width)))
        else:
            patches.append(Patch(type_offset, entry.end, b"skip"))  # Readers ignore an item of an unknown type.
    data_boxes = [box for box in children if box.type == b"idat"]
    extents = _iter_extents(source, find_box(source, meta, b"iloc"), data_boxes[0].start if data_boxes else 0)
    return patches, data_boxes, [extent for item_id, extent in extents if item_id in image_ids]


def _iter_extents(source: Source, locations: Box, inline_data_start: int) -> Iterator[tuple[int, ByteRange]]:
    version, cursor = _read_version(source, locations), locations.start + 4

    def read_integer(width: int) -> int:
        nonlocal cursor
        cursor += width
        return int.from_bytes(source.read_bytes(cursor - width, width))

    offset_width, length_width = divmod(read_integer(1), 16)
    base_width, index_width = divmod(read_integer(1), 16)
    for _ in range(read_integer(id_width := 4 if version > 1 else 2)):
        item_id, is_inline = read_integer(id_width), read_integer(2 if version else 0) & 15 == 1
        read_integer(2)  # data_reference_index
        base = read_integer(base_width) + (inline_data_start if is_inline else 0)
        for _ in range(read_integer(2)):
            read_integer(index_width if version else 0)
            start = base + read_integer(offset_width)
            yield item_id, (start, start + read_integer(length_width))


def _read_version(source: Source, box: Box) -> int:
    return int.from_bytes(source.read_bytes(box.start, 1))
