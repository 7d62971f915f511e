"""Random access to a stored file, and the patches that blank parts of it."""

import bisect
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

BLOCK_BYTES = 1 << 18
MAX_READ_BYTES = 4 << 20
MAX_READ_COUNT = 1_000_000  # The longest clip has 150,000 frames.
ByteRange = tuple[int, int]  # start and exclusive end


class UnsupportedStructure(Exception):
    """The file's metadata cannot be told from its pictures."""


class Patch(NamedTuple):
    """Replaces the bytes from `start` to `end` with `content`, cut or padded with zeros to the same length."""

    start: int
    end: int
    content: bytes = b""


class Source:
    """A file of `size` bytes that is fetched in blocks. Raises `UnsupportedStructure` after too many reads."""

    def __init__(self, fetch_range: Callable[[int, int], bytes], size: int) -> None:
        self._fetch_range, self.size, self._block_start, self._block = fetch_range, size, 0, b""
        self._remaining_reads, self._remaining_fetch_bytes = MAX_READ_COUNT, 3 * size + 16 * MAX_READ_BYTES

    def read_bytes(self, offset: int, length: int) -> bytes:
        """Return `length` bytes at `offset`, or fewer at the end of the file."""
        self._remaining_reads -= 1
        if min(self._remaining_reads, self._remaining_fetch_bytes) < 0 or length > MAX_READ_BYTES:
            raise UnsupportedStructure("the file has too many elements")
        if (end := min(offset + length, self.size)) <= offset:
            return b""
        if offset < self._block_start or end > self._block_start + len(self._block):
            self._block_start = offset
            self._block = self._fetch_range(offset, min(max(end, offset + BLOCK_BYTES), self.size))
            self._remaining_fetch_bytes -= len(self._block)
        return self._block[offset - self._block_start : end - self._block_start]

    def read_fields(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Unpack the `struct` format `layout` at `offset`."""
        if len(content := self.read_bytes(offset, length := struct.calcsize(layout))) < length:
            raise UnsupportedStructure(f"the file ends within the {length} bytes at offset {offset}")
        return struct.unpack(layout, content)

    def find_pair(self, pattern: re.Pattern[bytes], offset: int) -> int | None:
        """Return the first offset from `offset` on where the two-byte `pattern` matches."""
        for start in range(offset, self.size, BLOCK_BYTES // 16):
            if match := pattern.search(self.read_bytes(start, BLOCK_BYTES // 16 + 1)):
                return start + match.start()
        return None


def iter_gaps(ranges: Iterable[ByteRange], size: int) -> Iterator[ByteRange]:
    """Yield the parts of a file of `size` bytes that are in none of `ranges`, which may overlap."""
    offset = 0
    for start, end in sorted([*ranges, (size, size)]):
        if offset < start:
            yield offset, start
        offset = max(offset, end)


def apply_patches(chunks: Iterable[bytes], offset: int, patches: Sequence[Patch]) -> Iterator[bytes]:
    """Patch `chunks`, which start at `offset` in the file. `patches` are sorted and do not overlap."""
    for chunk in chunks:
        output, chunk_end = bytearray(chunk), offset + len(chunk)
        first_index = bisect.bisect_right(patches, offset, key=lambda patch: patch.end)
        for patch in patches[first_index : bisect.bisect_left(patches, chunk_end, key=lambda patch: patch.start)]:
            start, end = max(patch.start, offset), min(patch.end, chunk_end)
            content = patch.content[start - patch.start : end - patch.start]
            output[start - offset : end - offset] = content.ljust(end - start, b"\0")
        yield bytes(output)
        offset = chunk_end
