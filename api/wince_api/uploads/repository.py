"""Queries for resumable uploads, in the caller's transaction."""

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session

from wince_api.assessments.intake import build_idempotency_conflict
from wince_api.assessments.schemas import Submission
from wince_api.database.tables import Upload, get_current_time
from wince_api.quotas.repository import UPLOADER_IS_MEMBER

MIN_UNIQUE_KEY_LENGTH = 32  # A UUID's. Two people could each choose a shorter key, such as a counter.


def build_abandoned_condition() -> ColumnElement[bool]:
    """Match the uploads that cannot be resumed, because they expired or their person has left the farm."""
    return or_(Upload.expires_at <= get_current_time(), ~UPLOADER_IS_MEMBER)


def find_earlier_upload(session: Session, row: Upload) -> Upload | None:
    """Return the upload that the new `row` repeats. Raises `idempotency_conflict` if it repeats only the key."""
    statement = select(Upload).filter_by(person_id=row.person_id, idempotency_key=row.idempotency_key)
    if row.idempotency_key is None or (earlier := session.scalar(statement)) is None:
        return None
    if earlier.length != row.length or Submission(**earlier.submission) != Submission(**row.submission):
        raise build_idempotency_conflict(row.idempotency_key)
    return earlier


def link_duplicate_assessment(session: Session, row: Upload) -> None:
    """Mark the new `row` as complete if another member has completed the same request, as on a shared phone."""
    if len(row.idempotency_key or "") < MIN_UNIQUE_KEY_LENGTH:
        return
    statement = select(Upload.assessment_id).filter_by(
        farm_id=row.farm_id, idempotency_key=row.idempotency_key, length=row.length, tus_metadata=row.tus_metadata
    )
    if assessment_id := session.scalar(statement.where(Upload.assessment_id.is_not(None))):
        row.assessment_id, row.received = assessment_id, row.length
