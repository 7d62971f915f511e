"""Splits a request body into parts for the object store, and reads them back."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from wince_api.database.tables import UploadPart
from wince_api.storage.base import MAX_CONCURRENT_REQUESTS, ObjectStore

FLUSH_BYTES = 8 << 20
FLUSH_INTERVAL_S = 2.0
MAX_PREFETCH_BYTES = 16 << 20


def get_upload_prefix(upload_id: str) -> str:
    return f"uploads/{upload_id}"


def get_part_key(part: UploadPart) -> str:
    return f"{get_upload_prefix(part.upload_id)}/{part.start}-{part.lease_id}"


def read_parts(store: ObjectStore, parts: Sequence[UploadPart], length: int) -> Iterator[bytes]:
    """Yield the content of `parts`, which total `length` bytes. A slow upload has hundreds, so reads are concurrent."""
    max_part_bytes = max(end - start for start, end in pairwise([*(part.start for part in parts), length]))
    batch_size = min(max(MAX_PREFETCH_BYTES // max_part_bytes, 1), MAX_CONCURRENT_REQUESTS)
    with ThreadPoolExecutor(batch_size) as executor:
        for index in range(0, len(parts), batch_size):
            yield from executor.map(store.read_bytes, map(get_part_key, parts[index : index + batch_size]))


async def buffer_parts(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the buffered bytes when they reach `FLUSH_BYTES` or the oldest is `FLUSH_INTERVAL_S` old.

    If `body` raises, the buffer is yielded first, so neither a stalled nor a broken connection loses received bytes.
    """
    buffer, flush_deadline = bytearray(), 0.0
    next_chunk = asyncio.ensure_future(anext(body, None))
    try:
        while True:
            await asyncio.wait([next_chunk], timeout=max(flush_deadline - time.monotonic(), 0) if buffer else None)
            if next_chunk.done():
                if next_chunk.exception() or (chunk := next_chunk.result()) is None:
                    break
                flush_deadline = flush_deadline if buffer else time.monotonic() + FLUSH_INTERVAL_S
                buffer += chunk
                next_chunk = asyncio.ensure_future(anext(body, None))
            if buffer and (len(buffer) >= FLUSH_BYTES or time.monotonic() >= flush_deadline):
                yield bytes(buffer)
                buffer.clear()
        if buffer:
            yield bytes(buffer)
        next_chunk.result()  # Re-raises the exception of `body`, if any.
    finally:
        next_chunk.cancel()
