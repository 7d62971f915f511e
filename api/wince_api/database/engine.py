"""Connects to the database and applies pending migrations."""

import sqlite3
from pathlib import Path
from typing import cast

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.orm import Session, sessionmaker

from wince_api.common.directories import create_private_directory

SessionFactory = sessionmaker[Session]
SQLITE_FILE = "wince.sqlite"
ADVISORY_LOCK_ID = 0x77696E6365


def open_database(data_directory: Path, url: str | None = None) -> Engine:
    """Connect to PostgreSQL at `url`, or without one to SQLite in `data_directory`, and migrate the schema."""
    engine = _create_postgresql_engine(url) if url else _create_sqlite_engine(data_directory)
    config = Config()
    config.set_main_option("script_location", "wince_api.database:migrations")
    with engine.begin() as connection:
        if connection.dialect.name == "sqlite":  # Altering a constraint drops the table, which must not cascade.
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        acquire_global_lock(connection)
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    engine.dispose()  # Discards the connection whose foreign keys are off.
    return engine


def create_session_factory(engine: Engine) -> SessionFactory:
    """Return a factory of sessions whose rows stay readable after a commit."""
    return sessionmaker(engine, expire_on_commit=False)


def acquire_global_lock(connection: Connection) -> None:
    """Acquire the global lock on `connection` until its transaction ends.

    Uses `pg_advisory_xact_lock` on PostgreSQL and `BEGIN IMMEDIATE` on SQLite, where it must precede the first write.
    """
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # Python's sqlite3 would also run DDL outside any transaction.
    else:
        connection.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK_ID)))


def _create_postgresql_engine(url: str) -> Engine:
    timeouts = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10, "keepalives_interval": 2}
    engine = create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        connect_args=timeouts,
        pool_size=10,
        max_overflow=10,
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def set_idle_timeout(connection: DBAPIConnection, _: object) -> None:
        """Release the locks of a replica that loses power inside a transaction after 60 s, not hours."""
        connection.cursor().execute("SET idle_in_transaction_session_timeout = '60s'")
        connection.commit()

    return engine


def _create_sqlite_engine(data_directory: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(create_private_directory(data_directory) / SQLITE_FILE)),
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
        pool_size=20,
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON"
        )

    @event.listens_for(engine, "savepoint")
    def begin_outer_transaction(connection: Connection, _: object) -> None:
        """Python's sqlite3 begins a transaction at the first write, so an earlier savepoint would commit by itself."""
        if not cast(sqlite3.Connection, connection.connection.dbapi_connection).in_transaction:
            connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine
