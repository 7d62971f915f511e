"""Soft-deletes, restores and purges assessments and animals."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from wince_api.auth.caller import Caller
from wince_api.auth.roles import Permission
from wince_api.clinical.tracker import CaseTracker
from wince_api.common.errors import ApiError
from wince_api.database.engine import SessionFactory
from wince_api.database.erasure import erase_deleted_rows, get_sqlite_path, release_ballast
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Animal, Assessment, get_current_time
from wince_api.quotas.repository import release_stored_bytes
from wince_api.storage.base import ObjectStore

RESTORE_PERIOD = timedelta(days=30)
PURGE_TIMESTAMP = datetime(1970, 1, 1, tzinfo=UTC)  # A `deleted_at` whose restore period has already ended.
DeletableRow = Assessment | Animal


class DeletionService:
    """A deleted record can be restored for `RESTORE_PERIOD`, and is then purged with its media."""

    def __init__(self, session_factory: SessionFactory, store: ObjectStore, tracker: CaseTracker) -> None:
        self._session_factory, self._store, self._tracker = session_factory, store, tracker

    def delete_record(self, caller: Caller, table: type[DeletableRow], record_id: str, purge: bool) -> None:
        """Delete row `record_id` of `table`, and an animal's assessments. With `purge`, remove them permanently now."""
        with release_ballast(get_sqlite_path(self._session_factory)), self._session_factory.begin() as session:
            record = _load_record(session, caller, table, record_id)
            caller.get_farm(record.farm_id, Permission.ADMINISTER if purge else Permission.DELETE)
            deleted_at = PURGE_TIMESTAMP if purge else record.deleted_at or get_current_time()
            assessments = [row for row in _list_assessments(session, record) if purge or not row.deleted_at]
            record.deleted_at = deleted_at
            for assessment in assessments:
                assessment.deleted_at, assessment.deleted_with_animal = deleted_at, assessment is not record
            self._tracker.record_changes(session, *assessments)
        if purge:
            self.purge_expired_records()

    def restore_record(self, caller: Caller, table: type[DeletableRow], record_id: str) -> None:
        """Undo `delete_record`. Also restores the assessments of an animal that a reuse of its tag has restored."""
        cutoff = get_current_time() - RESTORE_PERIOD
        with self._session_factory.begin() as session:
            record = _load_record(session, caller, table, record_id)
            caller.get_farm(record.farm_id, Permission.DELETE)
            if record.deleted_at and record.deleted_at < cutoff:
                raise ApiError("not_found", f"Record {record_id} was deleted over {RESTORE_PERIOD.days} days ago.")
            restored_rows = []
            for row in _list_assessments(session, record):
                if row.deleted_at and row.deleted_at >= cutoff and (row is record or row.deleted_with_animal):
                    row.deleted_at = None
                    restored_rows.append(row)
            if animal := record if isinstance(record, Animal) else record.animal:
                animal.deleted_at = None
            self._tracker.record_changes(session, *restored_rows)

    def purge_expired_records(self) -> None:
        """Purge the records past `RESTORE_PERIOD`. Objects are deleted before rows, so a crash orphans none."""
        cutoff = get_current_time() - RESTORE_PERIOD
        with release_ballast(get_sqlite_path(self._session_factory)), self._session_factory() as session:
            assessment_ids = session.scalars(select(Assessment.id).where(Assessment.deleted_at < cutoff)).all()
            for assessment_id in assessment_ids:
                self._store.delete_prefix(assessment_id)
                release_stored_bytes(session, assessment_id)
                session.execute(delete(Assessment).filter_by(id=assessment_id))
                session.commit()
                self._store.delete_prefix(assessment_id)  # A running job may have written objects in between.
            has_assessments = exists().where(Assessment.animal_id == Animal.id)
            statement = delete(Animal).where(Animal.deleted_at < cutoff, ~has_assessments)
            animal_ids = session.scalars(statement.returning(Animal.id)).all()
            session.commit()
            if assessment_ids or animal_ids:
                erase_deleted_rows(self._session_factory)


def _load_record(session: Session, caller: Caller, table: type[DeletableRow], record_id: str) -> DeletableRow:
    """Load the record, deleted or not, with `lock_farm` held."""
    load_row = caller.load_animal if table is Animal else caller.load_assessment
    lock_farm(session, load_row(session, record_id, deleted=None).farm_id)
    session.expunge_all()  # The row may have changed before the lock was acquired.
    return load_row(session, record_id, deleted=None)


def _list_assessments(session: Session, record: DeletableRow) -> Sequence[Assessment]:
    """Return the assessment `record` itself, or the assessments of the animal `record`, newest first."""
    if isinstance(record, Assessment):
        return [record]
    statement = select(Assessment).filter_by(animal_id=record.id)
    return session.scalars(statement.order_by(Assessment.captured_at.desc())).all()
