"""Records each media write before it starts, so that media whose assessment was never committed can be deleted.

Listing the store for objects without an assessment would be simpler. But after restoring an old database dump, that
would delete the only copy of every later upload.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from wince_api.common.errors import OUTAGE_ERRORS
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import PendingWrite, generate_id, get_current_time
from wince_api.storage.base import ObjectStore
from wince_handlers.protocol import Unavailable

PENDING_WRITE_TIMEOUT = timedelta(days=1)


@contextmanager
def reserve_assessment_id(session_factory: SessionFactory, store: ObjectStore) -> Iterator[str]:
    """Yield a new assessment id, and delete the objects under it if the block raises.

    The transaction that inserts the assessment must call `complete_pending_write`.
    """
    with session_factory.begin() as session:
        session.add(PendingWrite(id=(assessment_id := generate_id())))
    try:
        yield assessment_id
    except Exception:
        with suppress(*OUTAGE_ERRORS):  # `delete_stale_writes` will retry.
            _abort_pending_write(session_factory, store, assessment_id)
        raise


def complete_pending_write(session: Session, assessment_id: str) -> None:
    """Keep the objects under `assessment_id` if `session` commits. Raises `Unavailable` if they have been deleted."""
    if not _delete_marker(session, assessment_id):
        raise Unavailable(
            f"Pending write {assessment_id} exceeded the timeout of {PENDING_WRITE_TIMEOUT} and was deleted. "
            "Upload the file again."
        )


def delete_stale_writes(
    session_factory: SessionFactory, store: ObjectStore, min_age: timedelta = PENDING_WRITE_TIMEOUT
) -> None:
    """Delete the pending and partial writes older than `min_age`, which killed processes have left."""
    cutoff = get_current_time() - min_age
    with session_factory() as session:
        assessment_ids = session.scalars(select(PendingWrite.id).where(PendingWrite.created_at < cutoff)).all()
    for assessment_id in assessment_ids:
        _abort_pending_write(session_factory, store, assessment_id)
    store.delete_partial_writes(cutoff)


def _abort_pending_write(session_factory: SessionFactory, store: ObjectStore, assessment_id: str) -> None:
    with session_factory.begin() as session:
        if _delete_marker(session, assessment_id):
            store.delete_prefix(assessment_id)


def _delete_marker(session: Session, assessment_id: str) -> bool:
    """Delete the `PendingWrite` row, and return whether it existed."""
    return bool(session.scalar(delete(PendingWrite).filter_by(id=assessment_id).returning(PendingWrite.id)))
