"""Copies an embedded installation to PostgreSQL and S3, and verifies the copy. The source is not modified."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

from sqlalchemy import Connection, Table, delete, insert, select, text
from sqlalchemy.orm import Session

from wince_api.assessments.intake import enqueue_assessment
from wince_api.common.errors import ApiError
from wince_api.common.shutdown import ShutdownDeadline
from wince_api.database import tables
from wince_api.database.engine import acquire_global_lock, create_session_factory, open_database
from wince_api.database.tables import UNFINISHED_SQL, Assessment, Delivery, Rescore
from wince_api.jobs.queues import JobQueue
from wince_api.jobs.runner import run_job_workers
from wince_api.notifications.deliveries.scheduler import DeliveryScheduler
from wince_api.settings import Settings
from wince_api.storage.base import ObjectStore
from wince_api.storage.installation import lock_data_directory, open_storage, open_store, require_installation

COPIED_TABLES = [table for table in tables.Base.metadata.sorted_tables if table.name != tables.Replica.__tablename__]
COPY_THREAD_COUNT = 8
BATCH_SIZE = 1000


@dataclass(frozen=True)
class MoveSummary:
    file_count: int
    record_count: int


def move_installation(settings: Settings, on_progress: Callable[[str], None]) -> MoveSummary:
    """Copy `settings.data_dir` to the database and bucket in `settings`. `on_progress` receives status messages.

    The rows are copied last, in one transaction, so an interrupted run can be repeated.
    """
    if not settings.database_dsn or not settings.s3_bucket:
        raise ApiError("not_configured", "Specify the destination with WINCE_DATABASE_URL and WINCE_S3_BUCKET.")
    require_installation(source_settings := settings.model_copy(update={"database_url": None, "s3_bucket": None}))
    with lock_data_directory(settings.data_dir):
        source_storage = open_storage(source_settings)
        target_engine, target_store = open_database(settings.data_dir, settings.database_dsn), open_store(settings)
        with target_engine.connect() as target:
            _require_no_farms(target)
        file_count = _copy_objects(source_storage.store, target_store, on_progress)
        with (
            run_job_workers(target_engine, tables.generate_id(), {}, ShutdownDeadline(0), 0),  # Creates DBOS's tables.
            source_storage.engine.connect() as source,
            create_session_factory(target_engine).begin() as session,
        ):
            acquire_global_lock(target := session.connection())
            _require_no_farms(target)
            target.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            target.execute(delete(tables.Installation))
            record_count = sum(_copy_table(table, source, target) for table in COPIED_TABLES)
            _enqueue_unfinished_jobs(session, JobQueue(target_engine))
    return MoveSummary(file_count, record_count)


def _require_no_farms(target: Connection) -> None:
    if target.scalar(select(tables.Farm.id).limit(1)):
        raise ApiError("conflict", "The database at WINCE_DATABASE_URL already has farms. Move into an empty one.")


def _copy_objects(source: ObjectStore, target: ObjectStore, on_progress: Callable[[str], None]) -> int:
    """Copy and verify every object that `target` lacks, and return the number of objects in `source`."""

    def copy_object(key: str) -> None:
        digest = _compute_digest(source.read_object(key))
        with suppress(FileNotFoundError):
            if _compute_digest(target.read_object(key)) == digest:
                return
        target.write_object(key, source.read_object(key))
        if _compute_digest(target.read_object(key)) != digest:
            raise ApiError("digest_mismatch", f"The copy of {key} differs from the original. Nothing was moved.")

    keys, object_count = source.list_keys(), 0
    with ThreadPoolExecutor(COPY_THREAD_COUNT) as executor:
        while batch := list(islice(keys, BATCH_SIZE)):
            object_count += len(list(executor.map(copy_object, batch)))
            on_progress(f"{object_count:,} files copied")
    return object_count


def _copy_table(table: Table, source: Connection, target: Connection) -> int:
    """Copy and verify `table`, and return its row count."""
    row_count = 0
    for rows in source.execute(select(table)).mappings().partitions(BATCH_SIZE):
        target.execute(insert(table), [dict(row) for row in rows])
        row_count += len(rows)
    if _compute_table_checksum(table, source) != _compute_table_checksum(table, target):
        message = f"The copy of the table {table.name} differs from the original. Nothing was moved."
        raise ApiError("digest_mismatch", message)
    return row_count


def _compute_table_checksum(table: Table, connection: Connection) -> int:
    """Sum the rows' digests. The result is independent of row order, which differs between the databases."""
    rows = connection.execute(select(table).execution_options(yield_per=BATCH_SIZE))
    return sum(int.from_bytes(_compute_digest([repr(tuple(row)).encode()])) for row in rows)


def _enqueue_unfinished_jobs(session: Session, job_queue: JobQueue) -> None:
    for row in session.scalars(select(Assessment).where(text(UNFINISHED_SQL))).all():
        enqueue_assessment(session, job_queue, row, is_backlog=True)
    rescores = select(Assessment.farm_id, Rescore.id).join(Rescore).where(Rescore.status == "queued")
    for farm_id, rescore_id in session.execute(rescores).all():
        job_queue.enqueue_job(session, "rescores", farm_id, rescore_id)
    for delivery in session.scalars(select(Delivery).filter_by(status="pending")).all():
        DeliveryScheduler(job_queue).enqueue_attempt(session, delivery, timedelta(0))


def _compute_digest(chunks: Iterable[bytes]) -> bytes:
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.digest()
