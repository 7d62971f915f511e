"""Matroska and WebM."""

from collections.abc import Iterator

from wince_api.redaction.patches import Patch, Source

SEGMENT, CLUSTER, BLOCK_GROUP, TRACKS, TRACK_ENTRY = 0x18538067, 0x1F43B675, 0xA0, 0x1654AE6B, 0xAE
TRACK_NUMBER, TRACK_TYPE, VOID = 0xD7, 0x83, 0xEC
BLOCK_IDS = (0xA1, 0xA3)
VIDEO_AND_AUDIO_TYPES = (1, 2)
# EBML header, SeekHead, Info, Tracks, Cues, Timestamp, BlockDuration, ReferenceBlock, DiscardPadding, BlockAdditions
KEPT_IDS = {0x1A45DFA3, 0x114D9B74, 0x1549A966, TRACKS, 0x1C53BB6B, 0xE7, 0x9B, 0xFB, 0x75A2, 0x75A1}
Element = tuple[int, int, int, int]  # id, and the offsets of its header, its content and its end


def redact_matroska(source: Source) -> Iterator[Patch]:
    """Keep the video and audio tracks. A subtitle track can hold a drone's position."""
    kept_tracks = set[int]()
    for element_id, offset, start, end in _iter_elements(source, 0, source.size, (SEGMENT, CLUSTER, BLOCK_GROUP)):
        if element_id == TRACKS:
            kept_tracks |= set(_iter_media_tracks(source, start, end))
        elif element_id in BLOCK_IDS:
            track_number, width = _read_integer(source, start)
            if track_number not in kept_tracks:
                yield Patch(start + width + 3, end)  # after its timestamp and flags
        elif element_id not in KEPT_IDS:
            width = max(min(end - offset - 1, 8), 1)
            size_field = (1 << 7 * width) | max(end - offset - 1 - width, 0)
            yield Patch(offset, end, bytes([VOID]) + size_field.to_bytes(width))


def _iter_media_tracks(source: Source, start: int, end: int) -> Iterator[int]:
    for element_id, _, entry_start, entry_end in _iter_elements(source, start, end):
        fields = {
            field_id: int.from_bytes(source.read_bytes(field_start, field_end - field_start))
            for field_id, _, field_start, field_end in _iter_elements(source, entry_start, entry_end)
            if element_id == TRACK_ENTRY and field_id in (TRACK_NUMBER, TRACK_TYPE)
        }
        if fields.get(TRACK_TYPE) in VIDEO_AND_AUDIO_TYPES:
            yield fields.get(TRACK_NUMBER, 0)


def _iter_elements(source: Source, offset: int, end: int, parent_ids: tuple[int, ...] = ()) -> Iterator[Element]:
    """Yield the children of `parent_ids` in their place. Their sizes are ignored, because a live recording has none."""
    while offset < end:
        id_value, id_width = _read_integer(source, offset)
        length, length_width = _read_integer(source, offset + id_width)
        element_id, start = id_value | 1 << 7 * id_width, offset + id_width + length_width
        if element_id in parent_ids:
            offset = start
            continue
        element_end = end if max(id_width, length_width) > 8 else min(start + length, end)
        yield element_id, offset, start, element_end
        offset = element_end


def _read_integer(source: Source, offset: int) -> tuple[int, int]:
    """Return the value and width of the variable-length integer at `offset`. An invalid one has the width 9."""
    content = source.read_bytes(offset, 8)
    width = 9 - int.from_bytes(content[:1]).bit_length()
    return int.from_bytes(content[:width]) & ((1 << 7 * width) - 1), width
