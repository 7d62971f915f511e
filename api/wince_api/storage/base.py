"""The interface of the object store."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from typing import IO

from wince_api.storage.disk import Disk
from wince_handlers.protocol import MediaLocation

CHUNK_BYTES = 1 << 20
MAX_CONCURRENT_REQUESTS = 32  # to the store, for one operation on many objects


class ObjectStore(ABC):
    """Stores objects under keys of the form `prefix/name`, which never contain unvalidated client input.

    Any method raises `Unavailable` if the store is unreachable.
    """

    disk: Disk  # where the objects are stored

    @abstractmethod
    def write_object(self, key: str, chunks: Iterable[bytes]) -> None:
        """Write `chunks` to `key` atomically and durably."""

    @abstractmethod
    def read_object(self, key: str) -> Iterator[bytes]:
        """Yield the content of `key` in chunks. Raises `FileNotFoundError` if there is no such object."""

    @abstractmethod
    def read_range(self, key: str, start: int, end: int) -> Iterator[bytes]:
        """Like `read_object`, for the non-empty range from offset `start` up to offset `end`."""

    @abstractmethod
    def get_size(self, key: str) -> int:
        """Return the size of `key` in bytes. Raises `FileNotFoundError` if there is no such object."""

    def read_bytes(self, key: str) -> bytes:
        """Return the whole content of `key`."""
        return b"".join(self.read_object(key))

    @abstractmethod
    def has_object(self, key: str) -> bool: ...

    @abstractmethod
    def list_keys(self, prefix: str = "") -> Iterator[str]:
        """Yield the keys under `prefix/`, or all keys if `prefix` is empty."""

    @abstractmethod
    def delete_object(self, key: str) -> None:
        """Delete `key` if it exists."""

    @abstractmethod
    def delete_prefix(self, prefix: str) -> None:
        """Delete all objects under `prefix/`."""

    @abstractmethod
    def get_client_location(self, key: str, media_type: str) -> MediaLocation:
        """Return the path to serve `key` from, or a presigned URL to redirect a client to."""

    @abstractmethod
    def get_handler_location(self, key: str) -> MediaLocation:
        """Return the path or presigned URL from which a handler reads `key`."""

    @abstractmethod
    def open_write_location(self, key: str) -> AbstractContextManager[MediaLocation]:
        """Yield a path or presigned URL to write to. Its content is stored as `key` when the block exits."""

    @abstractmethod
    def delete_partial_writes(self, older_than: datetime) -> None:
        """Delete the incomplete writes that killed processes left before `older_than`."""


def read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the content of `file` from offset 0, in chunks of `CHUNK_BYTES`."""
    file.seek(0)
    while chunk := file.read(CHUNK_BYTES):
        yield chunk
