"""Reads and updates a person's usage in the caller's transaction."""

from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy import exists, func, select, text, update
from sqlalchemy.orm import Session

from wince_api.database.tables import UNFINISHED_SQL, Assessment, Membership, Person, Upload, get_current_time

UPLOADER_IS_MEMBER = exists().where(Membership.person_id == Upload.person_id, Membership.farm_id == Upload.farm_id)


@dataclass(frozen=True)
class Usage:
    unfinished_count: int  # assessments
    incomplete_count: int  # resumable uploads
    stored_bytes: int  # An incomplete upload counts with its full length.
    committed_bytes: int  # what all people's incomplete uploads still need: their missing bytes, and one copy

    def add_assessment(self, size_bytes: int) -> Self:
        return replace(self, unfinished_count=self.unfinished_count + 1, stored_bytes=self.stored_bytes + size_bytes)


def load_usage(session: Session, person_id: str) -> Usage:
    is_own = Upload.person_id == person_id
    statement = select(
        func.count().filter(is_own),
        func.coalesce(func.sum(Upload.length).filter(is_own), 0),
        func.coalesce(func.sum(Upload.length - Upload.received) + func.max(Upload.length), 0),
    ).where(Upload.assessment_id.is_(None), Upload.expires_at > get_current_time(), UPLOADER_IS_MEMBER)
    incomplete_count, incomplete_bytes, committed_bytes = map(int, session.execute(statement).one())
    stored_bytes = session.scalars(select(Person.stored_bytes).filter_by(id=person_id)).one() + incomplete_bytes
    return Usage(count_unfinished_assessments(session, person_id), incomplete_count, stored_bytes, committed_bytes)


def lock_usage(session: Session, person_id: str) -> None:
    """Block other changes to the usage of `person_id` until the transaction ends, as `add_stored_bytes` does."""
    add_stored_bytes(session, person_id, 0)


def has_idempotency_key(session: Session, person_id: str, idempotency_key: str | None) -> bool:
    """Return whether `person_id` has an assessment with `idempotency_key`."""
    statement = select(Assessment.id).filter_by(person_id=person_id, idempotency_key=idempotency_key)
    return idempotency_key is not None and session.scalar(statement) is not None


def count_unfinished_assessments(session: Session, person_id: str) -> int:
    return session.scalars(select(func.count()).where(Assessment.person_id == person_id, text(UNFINISHED_SQL))).one()


def add_stored_bytes(session: Session, person_id: str, size_bytes: int) -> None:
    session.execute(update(Person).filter_by(id=person_id).values(stored_bytes=Person.stored_bytes + size_bytes))


def release_stored_bytes(session: Session, assessment_id: str) -> None:
    """Subtract the assessment's media from its uploader's usage, exactly once even under concurrent calls."""
    row = session.execute(select(Assessment.person_id, Assessment.media_bytes).filter_by(id=assessment_id)).first()
    statement = update(Assessment).where(Assessment.id == assessment_id, Assessment.media_bytes > 0)
    if row and session.scalar(statement.values(media_bytes=0).returning(Assessment.id)):
        add_stored_bytes(session, row.person_id, -row.media_bytes)
