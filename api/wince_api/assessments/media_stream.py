"""Inspects an upload while it is streamed to the store, without decoding it."""

import hashlib
from collections.abc import Iterable, Iterator

import filetype

from wince.media.containers.signatures import StreamFormat, detect_stream_format

SNIFFED_BYTES = 4_000_000  # MJPEG differs from a photo only after its first frame.
STREAM_MEDIA_TYPES: dict[StreamFormat, str] = {
    "mjpeg": "video/x-motion-jpeg",
    "h264": "video/h264",
    "hevc": "video/h265",
    "dhav": "video/x-dav",
}


class MediaStream:
    """Iterates over `chunks` once. `size_bytes`, `sha256` and `media_type` are valid after the iteration."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._header, self._hasher = chunks, bytearray(), hashlib.sha256()
        self.size_bytes = 0

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            self._header += chunk[: SNIFFED_BYTES - len(self._header)]
            self._hasher.update(chunk)
            self.size_bytes += len(chunk)
            yield chunk

    @property
    def sha256(self) -> str:
        return self._hasher.hexdigest()

    @property
    def media_type(self) -> str:
        """The image or video type that the first bytes indicate. It is never a type that a browser would execute."""
        if stream_format := detect_stream_format(self._header):
            return STREAM_MEDIA_TYPES[stream_format]
        file_type = filetype.image_match(self._header) or filetype.video_match(self._header)
        return str(file_type.mime) if file_type else "application/octet-stream"
