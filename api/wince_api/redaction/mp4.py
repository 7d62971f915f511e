"""MP4, MOV, 3GP, HEIC and AVIF."""

from collections.abc import Iterator
from itertools import islice, starmap

from wince_api.redaction.boxes import Box, blank_box, find_box, iter_boxes
from wince_api.redaction.heif import is_item_directory, redact_items
from wince_api.redaction.patches import MAX_READ_COUNT, ByteRange, Patch, Source, UnsupportedStructure, iter_gaps

KEPT_CHILDREN = {
    b"file": b"ftyp styp moov moof mfra sidx mdat".split(),
    b"moov": b"mvhd iods trak mvex".split(),
    b"trak": b"tkhd edts tapt mdia".split(),
    b"mdia": b"mdhd hdlr minf".split(),
    b"minf": b"vmhd smhd hdlr dinf stbl".split(),
    b"moof": b"mfhd traf".split(),
}


def redact_mp4(source: Source) -> Iterator[Patch]:
    """Keep the video, the audio and the image items. Cameras also log their position in tracks and between samples."""
    data_boxes, kept_ranges, is_fragmented, has_other_tracks = list[Box](), list[ByteRange](), False, False
    pending_boxes = [Box(b"file", 0, 0, source.size)]
    while pending_boxes:
        parent = pending_boxes.pop()
        for box in iter_boxes(source, parent.start, parent.end):
            if parent.type == b"file" and is_item_directory(source, box):
                patches, inline_data_boxes, image_ranges = redact_items(source, box)
                yield from patches
                data_boxes += inline_data_boxes
                kept_ranges += image_ranges
            elif box.type not in KEPT_CHILDREN[parent.type]:
                yield from blank_box(box)
            elif box.type == b"trak" and not _is_media_track(source, box):
                has_other_tracks = True
                yield from blank_box(box)
            elif box.type in KEPT_CHILDREN:
                is_fragmented |= box.type == b"moof"
                pending_boxes.append(box)
            elif box.type == b"stbl":
                kept_ranges += _iter_chunk_ranges(source, box)
                if len(kept_ranges) > MAX_READ_COUNT:
                    raise UnsupportedStructure(f"it has over {MAX_READ_COUNT:,} chunks")
            elif box.type == b"mdat":
                data_boxes.append(box)
    if is_fragmented and has_other_tracks:
        raise UnsupportedStructure("its fragments mix video with other data")
    if not is_fragmented:
        header_ranges = iter_gaps([(box.start, box.end) for box in data_boxes], source.size)
        yield from starmap(Patch, iter_gaps([*kept_ranges, *header_ranges], source.size))


def _is_media_track(source: Source, track: Box) -> bool:
    handler_type = source.read_bytes(find_box(source, track, b"mdia", b"hdlr").start + 8, 4)
    if handler_type == b"soun":  # QuickTime's uncompressed audio gives every sample the size 1, whatever its true one.
        return source.read_fields(">4xI", find_box(source, track, b"mdia", b"minf", b"stbl", b"stsz").start) != (1,)
    return handler_type in (b"vide", b"pict", b"auxv")


def _iter_chunk_ranges(source: Source, sample_table: Box) -> Iterator[ByteRange]:
    """Yield the range of each chunk, which is a run of consecutive samples."""
    sizes_start = find_box(source, sample_table, b"stsz").start
    constant_size, sample_count = source.read_fields(">4xII", sizes_start)
    sizes = iter(() if constant_size else source.read_fields(f">{sample_count}I", sizes_start + 12))
    runs = _read_table(source, find_box(source, sample_table, b"stsc"), "I", column_count=3)
    sample_count_by_first_chunk, chunk_sample_count = dict(zip(runs[::3], runs[1::3], strict=True)), 0
    for box in iter_boxes(source, sample_table.start, sample_table.end):
        if box.type in (b"stco", b"co64"):
            for number, start in enumerate(_read_table(source, box, "I" if box.type == b"stco" else "Q"), 1):
                chunk_sample_count = sample_count_by_first_chunk.get(number, chunk_sample_count)
                yield start, start + (constant_size * chunk_sample_count or sum(islice(sizes, chunk_sample_count)))


def _read_table(source: Source, box: Box, layout: str, column_count: int = 1) -> tuple[int, ...]:
    (row_count,) = source.read_fields(">4xI", box.start)
    return source.read_fields(f">{row_count * column_count}{layout}", box.start + 8)
