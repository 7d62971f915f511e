"""Opens an installation's database and object store, and verifies that they belong together."""

import fcntl
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sqlalchemy import Engine, select

from wince_api.common.directories import create_private_directory
from wince_api.common.errors import ApiError
from wince_api.database.engine import (
    SQLITE_FILE,
    SessionFactory,
    acquire_global_lock,
    create_session_factory,
    open_database,
)
from wince_api.database.tables import Installation, generate_id
from wince_api.settings import Settings
from wince_api.storage.base import ObjectStore
from wince_api.storage.disk import RESERVED_BYTES, Disk
from wince_api.storage.filesystem import FilesystemStore
from wince_handlers.protocol import Unavailable

MEDIA_DIRECTORY = "media"
MARKER_PREFIX = "installations"
MEDIA_KEY_PATTERN = re.compile(r"[0-9a-f]{32}/(media|track\.json)$|uploads/[0-9a-f]{32}/")
MAX_INSPECTED_KEYS = 1000  # Other programs may share the bucket, and have millions.
MIN_READY_BYTES = 2_000_000  # above the reserve: what accepting a small photo requires


@dataclass(frozen=True)
class Storage:
    """An open installation. Its `check_*` methods raise one of `OUTAGE_ERRORS` on failure."""

    engine: Engine
    session_factory: SessionFactory
    store: ObjectStore
    installation: Installation
    disk: Disk  # of the data directory. It is `store.disk` if they are on one file system.

    def check_database(self) -> None:
        with self.engine.connect() as connection:
            connection.execute(select(Installation.id))

    def check_store(self) -> None:
        if not self.store.has_object(marker_key := _get_marker_key(self.installation)):
            raise Unavailable(f"The object store lacks this installation's marker, {marker_key}.")

    def check_disk(self) -> None:
        if min(self.disk.get_available_bytes(), self.store.disk.get_available_bytes()) < MIN_READY_BYTES:
            raise Unavailable(f"The disk has only its reserve of {RESERVED_BYTES / 1e6:g} MB, so uploads are rejected.")


def has_installation(settings: Settings) -> bool:
    return bool(settings.database_dsn) or (settings.data_dir / SQLITE_FILE).exists()


def reject_orphaned_media(settings: Settings) -> None:
    """Raise `conflict` if the data directory has an installation's media, but not its SQLite file."""
    if not has_installation(settings) and any((settings.data_dir / MEDIA_DIRECTORY).glob(f"{MARKER_PREFIX}/*")):
        raise _build_missing_database_error(settings)


def require_installation(settings: Settings) -> None:
    if not has_installation(settings):
        reject_orphaned_media(settings)
        raise ApiError("not_found", f"There is no installation in {settings.data_dir}. Specify it with --data-dir.")


def open_store(settings: Settings) -> ObjectStore:
    """Open `settings.s3_bucket`, or without one the `media` directory in `settings.data_dir`."""
    if settings.s3_bucket is None:
        return FilesystemStore(create_private_directory(settings.data_dir) / MEDIA_DIRECTORY)
    from wince_api.storage.s3 import S3Store  # boto3 is slow to import.

    return S3Store(
        settings.s3_bucket, settings.s3_prefix, settings.s3_endpoint, settings.s3_public_endpoint, settings.link_seconds
    )


def open_storage(settings: Settings) -> Storage:
    """Open the installation. On first use, create it and write its marker object to the store.

    Raises `conflict` if the store lacks the marker, because a replica that writes to another store would lose uploads,
    and if the store has been used with a database that is missing.
    """
    store = open_store(settings)
    if not has_installation(settings) and any(store.list_keys(MARKER_PREFIX)):
        raise _build_missing_database_error(settings)  # Before SQLite creates an empty file in its place.
    engine = open_database(settings.data_dir, settings.database_dsn)
    session_factory = create_session_factory(engine)
    with session_factory.begin() as session:
        acquire_global_lock(session.connection())
        if (installation := session.scalar(select(Installation))) is None:
            # A marker alone proves nothing here: a crash in the first start can leave one.
            if any(map(MEDIA_KEY_PATTERN.match, islice(store.list_keys(), MAX_INSPECTED_KEYS))):
                raise _build_missing_database_error(settings)
            session.add(installation := Installation(id=generate_id(), link_secret=secrets.token_hex(32)))
            store.write_object(_get_marker_key(installation), [b"This store belongs to a Wince database.\n"])
    if not store.has_object(marker_key := _get_marker_key(installation)):
        raise ApiError(
            "conflict",
            f"The database belongs to another media directory or bucket: this one lacks {marker_key}. Configure the "
            "same store on every replica, and use `wince move` to migrate an embedded installation.",
        )
    return Storage(engine, session_factory, store, installation, _get_data_disk(settings, store))


def open_existing_storage(settings: Settings) -> Storage:
    """Like `open_storage`, but raise `not_found` instead of creating an embedded installation."""
    require_installation(settings)
    return open_storage(settings)


@contextmanager
def lock_data_directory(data_directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `data_directory`, because SQLite supports one gateway. Raises `conflict` if locked."""
    with (create_private_directory(data_directory) / "serve.lock").open("w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise ApiError("conflict", f"Another server is using {data_directory}.") from error
        yield


def _build_missing_database_error(settings: Settings) -> ApiError:
    store_name = f"The bucket {settings.s3_bucket}" if settings.s3_bucket else settings.data_dir / MEDIA_DIRECTORY
    database_name = "the one at WINCE_DATABASE_URL" if settings.database_dsn else settings.data_dir / SQLITE_FILE
    return ApiError(
        "conflict",
        f"{store_name} belongs to an installation whose database is missing: {database_name} has none of its records. "
        "Restore the database from a backup, or correct WINCE_DATABASE_URL. To start a new installation, use an empty "
        "data directory or another WINCE_S3_PREFIX.",
    )


def _get_data_disk(settings: Settings, store: ObjectStore) -> Disk:
    directory = settings.data_dir.absolute()
    is_shared = settings.s3_bucket is None and directory.stat().st_dev == (directory / MEDIA_DIRECTORY).stat().st_dev
    return store.disk if is_shared else Disk(directory)


def _get_marker_key(installation: Installation) -> str:
    return f"{MARKER_PREFIX}/{installation.id}"
