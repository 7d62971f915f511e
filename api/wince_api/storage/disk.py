"""Accounts for the free space of a file system."""

import math
import shutil
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wince_api.common.errors import DISK_FULL_MESSAGE, ApiError

RESERVED_BYTES = 64_000_000  # Uploads and herd lists leave this free, for results, reviews and deletions.
MIN_FREE_BYTES = 32_000_000  # Other writes leave this much of the reserve, for results and deletions.


class Disk:
    """The file system of `directory`. With None it is unlimited, as a bucket is."""

    def __init__(self, directory: Path | None) -> None:
        self._directory, self._claimed_bytes, self._lock = directory, 0, threading.Lock()

    def get_total_bytes(self) -> float:
        return shutil.disk_usage(self._directory).total if self._directory else math.inf

    def get_available_bytes(self) -> float:
        """Return the free space less `RESERVED_BYTES` and the writes in progress. It can be negative."""
        free_bytes = shutil.disk_usage(self._directory).free if self._directory else math.inf
        return free_bytes - RESERVED_BYTES - self._claimed_bytes

    def require_space(self, size_bytes: float) -> None:
        """Raise `storage_full` unless `size_bytes` are available."""
        if size_bytes > self.get_available_bytes():
            raise ApiError("storage_full", DISK_FULL_MESSAGE)

    def require_min_free_space(self) -> None:
        """Raise `storage_full` if less than `MIN_FREE_BYTES` are free."""
        self.require_space(MIN_FREE_BYTES - RESERVED_BYTES)

    @contextmanager
    def claim_space(self, size_bytes: int) -> Iterator[None]:
        """Withhold `size_bytes` from other threads while the block writes them. Raises `storage_full`."""
        with self._lock:
            self.require_space(size_bytes)
            self._claimed_bytes += size_bytes
        try:
            yield
        finally:
            with self._lock:
                self._claimed_bytes -= size_bytes

    def claim_chunks(self, chunks: Iterable[bytes]) -> Generator[bytes, None, None]:
        """Yield each chunk with its space claimed until the next is requested. The consumer must close the iterator."""
        for chunk in chunks:
            with self.claim_space(len(chunk)):
                yield chunk
