"""Finds the patches that blank an upload's metadata. Each format lists what it keeps, so the unknown is blanked."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from cachetools import LRUCache, cachedmethod

from wince_api.redaction.matroska import redact_matroska
from wince_api.redaction.mp4 import redact_mp4
from wince_api.redaction.patches import Patch, Source, UnsupportedStructure, apply_patches
from wince_api.redaction.photos import redact_gif, redact_jpeg, redact_png
from wince_api.redaction.riff import redact_riff
from wince_api.redaction.tiff import redact_tiff
from wince_api.storage.base import ObjectStore
from wince_api.storage.keys import get_media_key

logger = logging.getLogger(__name__)
MAX_CACHED_PATCHES = 300_000
REDACTOR_BY_SIGNATURE: dict[bytes, Callable[[Source], Iterable[Patch]]] = {
    rb"\xff\xd8\xff": redact_jpeg,
    rb"\x89PNG": redact_png,
    rb"GIF8": redact_gif,
    rb"II\*\x00|MM\x00\*": redact_tiff,
    rb"RIFF....(WEBP|AVI )": redact_riff,
    rb"\x1a\x45\xdf\xa3": redact_matroska,
    rb"....(ftyp|moov|mdat|wide|free|skip)": redact_mp4,
    rb"BM": lambda _: (),  # BMP has no metadata.
}


@dataclass(frozen=True)
class RedactedMedia:
    store: ObjectStore
    key: str
    size_bytes: int
    patches: list[Patch]

    def read_range(self, start: int, end: int) -> Iterator[bytes]:
        return apply_patches(self.store.read_range(self.key, start, end), start, self.patches)


class RedactionService:
    def __init__(self, store: ObjectStore) -> None:
        self._store, self._lock = store, threading.Lock()
        self._cache = LRUCache[object, RedactedMedia | None](
            MAX_CACHED_PATCHES, lambda media: 10 + (len(media.patches) if media else 0)
        )

    @cachedmethod(lambda self: self._cache, lock=lambda self: self._lock)  # A player requests many ranges.
    def redact_media(self, assessment_id: str) -> RedactedMedia | None:
        """Return a view of the assessment's upload without its metadata, or None if its format is not supported."""
        size_bytes = self._store.get_size(key := get_media_key(assessment_id))
        source = Source(lambda start, end: b"".join(self._store.read_range(key, start, end)), size_bytes)
        try:
            return RedactedMedia(self._store, key, size_bytes, find_patches(source))
        except UnsupportedStructure as error:
            logger.info("The metadata cannot be removed, because %s", error, extra={"id": assessment_id})
            return None


def find_patches(source: Source) -> list[Patch]:
    """Return the patches that blank the metadata of `source`, in order. Raises `UnsupportedStructure`."""
    header = source.read_bytes(0, 12)
    for signature, redact_format in REDACTOR_BY_SIGNATURE.items():
        if re.match(signature, header, re.DOTALL):
            clipped = (patch._replace(end=min(patch.end, source.size)) for patch in redact_format(source))
            patches = sorted(patch for patch in clipped if patch.start < patch.end)
            if any(first.end > second.start for first, second in pairwise(patches)):
                raise UnsupportedStructure("its elements overlap")
            return patches
    raise UnsupportedStructure(f"the format that starts with {header[:4]!r} is not supported")
