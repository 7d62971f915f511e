"""An object store in a local directory."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from wince_api.storage.base import CHUNK_BYTES, ObjectStore, read_chunks
from wince_api.storage.disk import Disk


class FilesystemStore(ObjectStore):
    """Stores each object at `root / key`. A write goes to `root/.partial`, and is then synced and renamed."""

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self._partial_directory = self._root / ".partial"
        self._partial_directory.mkdir(parents=True, exist_ok=True)
        self.disk = Disk(self._root)

    def write_object(self, key: str, chunks: Iterable[bytes]) -> None:
        with self.open_write_location(key) as path, path.open("wb") as file:
            file.writelines(chunks)

    def read_object(self, key: str) -> Iterator[bytes]:
        with (self._root / key).open("rb") as file:
            yield from read_chunks(file)

    def read_range(self, key: str, start: int, end: int) -> Iterator[bytes]:
        with (self._root / key).open("rb") as file:
            file.seek(start)
            while chunk := file.read(min(end - file.tell(), CHUNK_BYTES)):
                yield chunk

    def get_size(self, key: str) -> int:
        return (self._root / key).stat().st_size

    def has_object(self, key: str) -> bool:
        return (self._root / key).exists()

    def list_keys(self, prefix: str = "") -> Iterator[str]:
        for path in (self._root / prefix).rglob("*"):
            if path.is_file() and path.parent != self._partial_directory:
                yield path.relative_to(self._root).as_posix()

    def delete_object(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def delete_prefix(self, prefix: str) -> None:
        shutil.rmtree(self._root / prefix, ignore_errors=True)

    def get_client_location(self, key: str, media_type: str) -> Path:
        return self._root / key

    def get_handler_location(self, key: str) -> Path:
        return self._root / key

    @contextmanager
    def open_write_location(self, key: str) -> Iterator[Path]:
        partial_path, final_path = self._partial_directory / uuid.uuid4().hex, self._root / key
        try:
            yield partial_path
            _sync_path(partial_path)
            _create_directory_durably(final_path.parent)
            partial_path.replace(final_path)
            _sync_path(final_path.parent)
        finally:
            partial_path.unlink(missing_ok=True)

    def delete_partial_writes(self, older_than: datetime) -> None:
        for path in self._partial_directory.iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < older_than.timestamp():
                    path.unlink()


def _create_directory_durably(directory: Path) -> None:
    if not directory.exists():
        _create_directory_durably(directory.parent)
        directory.mkdir(exist_ok=True)
        _sync_path(directory.parent)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
