"""Counts the bytes that a request spools to the gateway's disk, as they arrive."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wince_api.storage.disk import Disk

# Receives the size of a file, the part of it that is not yet spooled, and the person's other uncounted bytes.
QuotaCheck = Callable[[int, int, int], None]


@dataclass(eq=False)
class Transfer:
    """One request's spool. `check_quota` is None if the quotas have counted its file already."""

    disk: Disk
    check_quota: QuotaCheck | None
    concurrent_transfers: set["Transfer"]  # of the same person, including this one
    spooled_bytes: int = 0

    def check_size(self, file_bytes: int, unspooled_bytes: int) -> None:
        """Raise unless `unspooled_bytes` more fit, of a file that has at least `file_bytes`.

        A person's spools may together be no larger than the space that they leave available.
        """
        others = self.concurrent_transfers - {self}
        person_bytes = sum(other.spooled_bytes for other in others) + self.spooled_bytes + unspooled_bytes
        self.disk.require_space(unspooled_bytes + person_bytes)
        if self.check_quota:
            concurrent_bytes = sum(other.spooled_bytes for other in others if other.check_quota)
            self.check_quota(file_bytes, unspooled_bytes, concurrent_bytes)

    @contextmanager
    def count_chunk(self, size_bytes: int, overhead_bytes: int = 0) -> Iterator[None]:
        """Count `size_bytes` that the block spools. Up to `overhead_bytes` of the whole body are not the file's."""
        self.check_size(max(self.spooled_bytes + size_bytes - overhead_bytes, 0), size_bytes)
        with self.disk.claim_space(size_bytes):
            self.spooled_bytes += size_bytes
            yield

    async def count_chunks(self, chunks: AsyncIterable[bytes], overhead_bytes: int = 0) -> AsyncGenerator[bytes, None]:
        """Yield each chunk within `count_chunk`. The consumer must close the iterator."""
        async for chunk in chunks:
            with self.count_chunk(len(chunk), overhead_bytes):
                yield chunk


class TransferRegistry:
    """Tracks each person's transfers on `disk`. It has no lock, so only the event loop may use it."""

    def __init__(self, disk: Disk) -> None:
        self._disk, self._transfers_by_person = disk, dict[str, set[Transfer]]()

    @contextmanager
    def open_transfer(self, person_id: str, check_quota: QuotaCheck | None = None) -> Iterator[Transfer]:
        """Yield a transfer whose bytes count until the block exits, by when its spool must be deleted."""
        transfers = self._transfers_by_person.setdefault(person_id, set())
        transfers.add(transfer := Transfer(self._disk, check_quota, transfers))
        try:
            yield transfer
        finally:
            transfers.remove(transfer)
            if not transfers:
                del self._transfers_by_person[person_id]
