"""Deletes old uploads and overlay clips. Results, tracks and still images are kept."""

from datetime import timedelta

from sqlalchemy import exists, select, text, update

from wince_api.database.engine import SessionFactory
from wince_api.database.erasure import get_sqlite_path, release_ballast
from wince_api.database.tables import EXPIRABLE_SQL, Assessment, Case, Rating, get_current_time
from wince_api.quotas.repository import release_stored_bytes
from wince_api.storage.base import ObjectStore
from wince_api.storage.keys import get_media_key, get_overlay_clip_key

BATCH_SIZE = 1000


def expire_media(session_factory: SessionFactory, store: ObjectStore, retention_days: float) -> None:
    """Delete the media of the assessments that were created more than `retention_days` ago.

    Reviewed and rated assessments are exempt, as is the one that an active case leads with. So are failed ones, whose
    upload is their only evidence.
    """
    is_rated = exists().where(Rating.assessment_id == Assessment.id)
    leads_active_case = exists().where(Case.assessment_id == Assessment.id, Case.closed_at.is_(None))
    cutoff = get_current_time() - timedelta(days=retention_days)
    conditions = text(EXPIRABLE_SQL), Assessment.created_at < cutoff, ~is_rated, ~leads_active_case
    while True:
        with session_factory() as session:
            assessment_ids = session.scalars(select(Assessment.id).where(*conditions).limit(BATCH_SIZE)).all()
        if not assessment_ids:
            return
        for assessment_id in assessment_ids:
            statement = update(Assessment).where(Assessment.id == assessment_id, *conditions)
            # The row stays locked while its objects are deleted, which serializes this with a concurrent review.
            with release_ballast(get_sqlite_path(session_factory)), session_factory.begin() as session:
                if session.scalar(statement.values(media_expired_at=get_current_time()).returning(Assessment.id)):
                    release_stored_bytes(session, assessment_id)
                    store.delete_object(get_media_key(assessment_id))
                    store.delete_object(get_overlay_clip_key(assessment_id))
