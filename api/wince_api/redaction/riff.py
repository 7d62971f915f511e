"""WebP and AVI."""

import re
from collections.abc import Iterator

from wince_api.redaction.patches import Patch, Source
from wince_api.redaction.tiff import build_minimal_exif

KEPT_LISTS = {b"WEBP", b"AVI ", b"AVIX", b"hdrl", b"strl", b"odml", b"movi", b"rec "}
WEBP_CHUNKS = rb"VP8[ LX]|ALPH|ANIM|ANMF|ICCP"
AVI_CHUNKS = rb"avih|str[hf]|vprp|dmlh|indx|idx1|ix\d\d|\d\d(ix|dc|db|pc|wb)"  # dc and db are video, wb is audio.
KEPT_CHUNK_PATTERN = re.compile(WEBP_CHUNKS + b"|" + AVI_CHUNKS)


def redact_riff(source: Source) -> Iterator[Patch]:
    offset = 0
    while offset + 8 <= source.size:
        chunk_id, length = source.read_fields("<4sI", offset)
        start, end = offset + 8, offset + 8 + length
        if chunk_id in (b"RIFF", b"LIST") and source.read_bytes(start, 4) in KEPT_LISTS:
            offset += 12  # to its first child
            continue
        if chunk_id == b"EXIF":
            yield Patch(start, end, build_minimal_exif(source, start, end))
        elif not KEPT_CHUNK_PATTERN.fullmatch(chunk_id):
            yield from (Patch(offset, offset + 4, b"JUNK"), Patch(start, end))
        offset = end + length % 2
