"""The boxes of the ISO base media file format."""

from collections.abc import Iterator
from typing import NamedTuple

from wince_api.redaction.patches import Patch, Source, UnsupportedStructure


class Box(NamedTuple):
    type: bytes
    offset: int  # of the header
    start: int  # of the content
    end: int


def iter_boxes(source: Source, offset: int, end: int) -> Iterator[Box]:
    """Yield the boxes from `offset` to `end`. One whose size is unset or invalid extends to `end`."""
    while offset + 8 <= end:
        (size, box_type), start = source.read_fields(">I4s", offset), offset + 8
        if size == 1:
            (size,), start = source.read_fields(">Q", start), start + 8
        yield (box := Box(box_type, offset, start, min(offset + size, end) if offset + size >= start else end))
        offset = box.end


def find_box(source: Source, parent: Box, *path: bytes) -> Box:
    """Return the descendant of `parent` at `path`, or raise `UnsupportedStructure`."""
    for box_type in path:
        children = (box for box in iter_boxes(source, parent.start, parent.end) if box.type == box_type)
        if (child := next(children, None)) is None:
            raise UnsupportedStructure(f"the box {parent.type!r} has no {box_type!r}")
        parent = child
    return parent


def blank_box(box: Box) -> tuple[Patch, ...]:
    """Turn `box` into free space."""
    if box.type == b"free":
        return (Patch(box.start, box.end),)
    return Patch(box.offset + 4, box.offset + 8, b"free"), Patch(box.start, box.end)
