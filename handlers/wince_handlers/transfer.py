"""Expose a `MediaLocation` as a local file, downloading or uploading it if it is in an object store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx

from wince.errors import WinceError
from wince_handlers.protocol import MediaLocation, ProgressCallback, Unavailable

CHUNK_BYTES = 1 << 20


@contextmanager
def download_source(source: MediaLocation, on_progress: ProgressCallback) -> Iterator[Path]:
    """Yield a seekable local file with the content of `source`."""
    if isinstance(source, Path):
        yield source
        return
    with create_anonymous_file() as path:
        with _open_http_client() as client, client.stream("GET", source.url) as response, path.open("wb") as file:
            _check_status(response)
            for chunk in response.iter_bytes(CHUNK_BYTES):
                file.write(chunk)
                on_progress(0)
        yield path


@contextmanager
def upload_target(target: MediaLocation, on_progress: ProgressCallback) -> Iterator[Path]:
    """Yield a local path to write to. Its content is at `target` once the block exits without an exception."""
    if isinstance(target, Path):
        yield target
        return
    with create_anonymous_file() as path:
        yield path

        def iter_chunks() -> Iterator[bytes]:
            with path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
                    on_progress(1)

        with _open_http_client() as client:
            headers = {"Content-Length": str(path.stat().st_size)}
            _check_status(client.put(target.url, content=iter_chunks(), headers=headers))


@contextmanager
def create_anonymous_file() -> Iterator[Path]:
    """The file is unlinked, so a killed worker leaves no copy of a farm's media on disk."""
    with tempfile.TemporaryFile() as file:
        yield Path("/dev/fd", str(file.fileno()))


@cache
def _get_shared_client() -> httpx.Client:
    return httpx.Client(timeout=httpx.Timeout(60, connect=5))


@contextmanager
def _open_http_client() -> Iterator[httpx.Client]:
    """Convert transport errors to `Unavailable`, dropping the cause because it may contain the presigned URL."""
    try:
        yield _get_shared_client()
    except httpx.TransportError as error:
        raise Unavailable(f"The handler cannot reach the object store ({type(error).__name__}).") from None


def _check_status(response: httpx.Response) -> None:
    if response.status_code == 404:
        raise WinceError("worker_failed", "The file is missing from the object store.")
    if not response.is_success:
        raise Unavailable(f"The object store returned HTTP status {response.status_code} to the handler.")
