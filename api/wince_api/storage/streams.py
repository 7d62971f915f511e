"""Adapts other sources of bytes to Python's file interface."""

import io
from collections.abc import Iterable
from typing import Any


class ChunkReader(io.RawIOBase):
    """Reads an iterable of chunks."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._remainder = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        available = self._remainder or memoryview(next(self._chunks, b""))
        byte_count = min(len(buffer), len(available))
        buffer[:byte_count], self._remainder = available[:byte_count], available[byte_count:]
        return byte_count
