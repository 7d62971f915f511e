"""Makes deletion from SQLite possible on a full disk, and permanent. On PostgreSQL these functions do nothing."""

import logging
import math
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Engine

from wince_api.database.engine import SessionFactory

logger = logging.getLogger(__name__)
BALLAST_FILE = "ballast"
BALLAST_BYTES = 8_000_000
MAX_INLINE_VACUUM_BYTES = 20_000_000  # VACUUM blocks writers, so a larger database waits for the hourly cleanup.
CHECKPOINT_ATTEMPT_COUNT = 30  # Each waits a second for readers, and then lets the waiting writers proceed.
DIRTY_VERSION, COMPACTED_VERSION = 0, 1  # values of `PRAGMA user_version`, whose default is 0


@contextmanager
def release_ballast(sqlite_path: Path | None) -> Iterator[None]:
    """On a full disk, delete the ballast file while the block runs, because even a DELETE has to write to the WAL.

    Afterwards, grow the file to `BALLAST_BYTES`, or to half of the free space if that is less.
    """
    if sqlite_path and shutil.disk_usage(sqlite_path.parent).free < BALLAST_BYTES:
        sqlite_path.with_name(BALLAST_FILE).unlink(missing_ok=True)
    try:
        yield
    finally:
        if sqlite_path:
            with suppress(OSError), sqlite_path.with_name(BALLAST_FILE).open("ab") as file:
                size_bytes = min(BALLAST_BYTES, shutil.disk_usage(sqlite_path.parent).free // 2)
                file.write(bytes(max(size_bytes - file.tell(), 0)))


def erase_deleted_rows(session_factory: SessionFactory) -> None:
    """Remove the content of deleted rows from the database's files."""
    if get_sqlite_path(session_factory):
        with session_factory.begin() as session:
            session.connection().exec_driver_sql(f"PRAGMA user_version={DIRTY_VERSION}")
        compact_database(session_factory, MAX_INLINE_VACUUM_BYTES)


def compact_database(session_factory: SessionFactory, max_vacuum_bytes: float = math.inf) -> None:
    """Truncate the WAL, and VACUUM if rows were purged since the last time and the disk has room for two copies.

    `secure_delete` alone misses the stale copies of a row that B-tree rebalancing leaves in other pages.
    """
    if (path := get_sqlite_path(session_factory)) is None:
        return
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as connection:
        size_bytes = math.prod(connection.execute("SELECT * FROM pragma_page_count, pragma_page_size").fetchone())
        is_dirty = connection.execute("PRAGMA user_version").fetchone() == (DIRTY_VERSION,)
        if is_dirty and size_bytes <= min(max_vacuum_bytes, shutil.disk_usage(path.parent).free / 3):
            connection.execute(f"PRAGMA user_version={COMPACTED_VERSION}")  # First, so a concurrent purge resets it.
            try:
                connection.execute("VACUUM")
            except sqlite3.OperationalError as error:
                logger.warning("VACUUM failed, and will be retried: %s", error)
                connection.execute(f"PRAGMA user_version={DIRTY_VERSION}")
        connection.execute("PRAGMA busy_timeout=1000")
        for _ in range(CHECKPOINT_ATTEMPT_COUNT):
            is_blocked, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not is_blocked:
                return
            time.sleep(0.1)
    logger.warning("A reader blocked the truncation of the WAL, which will be retried.")


def get_sqlite_path(session_factory: SessionFactory) -> Path | None:
    engine: Engine = session_factory.kw["bind"]
    return Path(str(engine.url.database)) if engine.name == "sqlite" else None
