"""Accepts media from any transport. An upload is acknowledged only after its object, row and job are all stored."""

import hashlib
import logging
from collections import deque
from collections.abc import Iterable
from contextlib import closing

from sqlalchemy import update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from wince.schemas.record import normalize_tag
from wince_api.animals.repository import get_or_create_animal
from wince_api.assessments.media_stream import MediaStream
from wince_api.assessments.pending_writes import complete_pending_write, reserve_assessment_id
from wince_api.assessments.schemas import Submission
from wince_api.auth.caller import Caller
from wince_api.clinical.tracker import CaseTracker
from wince_api.common.errors import ApiError
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Assessment, get_current_time
from wince_api.farms.repository import set_missing_time_zone
from wince_api.jobs.queues import JobQueue, QueueName
from wince_api.quotas.repository import add_stored_bytes, count_unfinished_assessments, has_idempotency_key
from wince_api.quotas.service import QuotaService
from wince_api.registry.service import ModelRegistry
from wince_api.storage.base import ObjectStore
from wince_api.storage.keys import get_media_key

logger = logging.getLogger(__name__)
BACKLOG_THRESHOLD = 5  # With this many unfinished assessments, a person's further uploads use the backlog queues.


class IntakeService:
    def __init__(
        self,
        session_factory: SessionFactory,
        store: ObjectStore,
        job_queue: JobQueue,
        registry: ModelRegistry,
        quotas: QuotaService,
        tracker: CaseTracker,
    ) -> None:
        self._session_factory, self._store, self._job_queue = session_factory, store, job_queue
        self._registry, self._quotas, self._tracker = registry, quotas, tracker

    def resolve_submission(self, caller: Caller, submission: Submission, size_bytes: int) -> Submission:
        """Validate `submission` and the file's size. Returns it with its farm id and normalized species."""
        farm_id, species = caller.get_farm(submission.farm).id, self._registry.resolve_species(submission.species)
        self._quotas.check_file_size(size_bytes)
        return submission.model_copy(update={"farm": farm_id, "species": species})

    def submit_media(
        self,
        caller: Caller,
        submission: Submission,
        chunks: Iterable[bytes],
        idempotency_key: str | None,
        is_batch: bool = False,
        checks_quota: bool = True,
    ) -> str:
        """Store `chunks`, enqueue their assessment, and return its id. `submission` comes from `resolve_submission`.

        If the caller has used `idempotency_key` for the same request, store nothing and return that assessment's id.
        """
        with self._session_factory() as session:
            is_retry = has_idempotency_key(session, caller.person_id, idempotency_key)
        if is_retry:
            deque(media := MediaStream(chunks), maxlen=0)
            _verify_digest(submission, media)
            return self._resolve_retry(caller, idempotency_key, _compute_fingerprint(submission, media), is_batch)
        try:
            with reserve_assessment_id(self._session_factory, self._store) as assessment_id:
                with closing(self._store.disk.claim_chunks(media := MediaStream(chunks))) as claimed_chunks:
                    self._store.write_object(get_media_key(assessment_id), claimed_chunks)
                _verify_digest(submission, media)
                row = _build_row(caller, submission, assessment_id, media)
                row.idempotency_key = idempotency_key
                self._insert_assessment(caller, row, submission.animal, is_batch, checks_quota)
        except IntegrityError:
            if idempotency_key is None:
                raise
            return self._resolve_retry(caller, idempotency_key, row.request_sha256, is_batch)
        logger.info("Accepted", extra={"id": assessment_id})
        return assessment_id

    def _insert_assessment(
        self, caller: Caller, row: Assessment, tag: str | None, is_batch: bool, checks_quota: bool
    ) -> None:
        with self._session_factory.begin() as session:
            lock_farm(session, row.farm_id)
            set_missing_time_zone(session, caller.get_farm(row.farm_id), row.time_zone)
            is_backlog = is_batch or count_unfinished_assessments(session, row.person_id) >= BACKLOG_THRESHOLD
            complete_pending_write(session, row.id)
            add_stored_bytes(session, row.person_id, row.media_bytes)
            session.add(row)
            session.flush()
            if checks_quota:  # Concurrent requests may all have passed the check on arrival.
                self._quotas.check_usage(session, row.person_id)
            row.animal_id = get_or_create_animal(session, row.farm_id, tag, row.species).id if tag else None
            if row.concern:
                self._tracker.record_concern(session, row, row.person_id)
            enqueue_assessment(session, self._job_queue, row, is_backlog)

    def _resolve_retry(self, caller: Caller, idempotency_key: str | None, request_sha256: str, is_batch: bool) -> str:
        """Return the id of the assessment with `idempotency_key`, and enqueue it again if its failure is retryable."""
        statement = caller.select_own_assessments().filter_by(idempotency_key=idempotency_key)
        with self._session_factory() as session:
            existing = session.scalar(statement.filter_by(request_sha256=request_sha256))
        if existing is None:
            raise build_idempotency_conflict(idempotency_key)
        if existing.deleted_at:
            raise ApiError("idempotency_conflict", f"This was sent before and then deleted. Restore {existing.id}.")
        if existing.is_retryable:
            reset = update(Assessment).filter_by(id=existing.id, status="failed").values(status="queued", error=None)
            with self._session_factory.begin() as session:
                if session.scalar(reset.returning(Assessment.id)):
                    enqueue_assessment(session, self._job_queue, existing, is_batch)
        return existing.id


def enqueue_assessment(session: Session, job_queue: JobQueue, row: Assessment, is_backlog: bool) -> None:
    """Enqueue the job for `row` in `session`'s transaction, on the queue for its media kind."""
    photo_queue: QueueName = "backlog-photos" if is_backlog else "photos"
    clip_queue: QueueName = "backlog-clips" if is_backlog else "clips"
    queue_name = photo_queue if row.is_photo else clip_queue
    job_queue.enqueue_job(session, queue_name, row.farm_id, row.id, is_urgent=row.raises_alerts)


def build_idempotency_conflict(idempotency_key: str | None) -> ApiError:
    return ApiError("idempotency_conflict", f"The idempotency key {idempotency_key!r} was used for a different upload.")


def _verify_digest(submission: Submission, media: MediaStream) -> None:
    if submission.sha256 and submission.sha256.lower() != media.sha256:
        message = f"sha256: expected {submission.sha256}, received {media.sha256}. Send the file again."
        raise ApiError("digest_mismatch", message)


def _compute_fingerprint(submission: Submission, media: MediaStream) -> str:
    """Return the digest by which a retry is told from another request with the same idempotency key."""
    fields_json = submission.model_dump_json(include={"farm", "species", "captured_at", "concern"})
    return hashlib.sha256(f"{media.sha256}{fields_json}{normalize_tag(submission.animal or '')}".encode()).hexdigest()


def _build_row(caller: Caller, submission: Submission, assessment_id: str, media: MediaStream) -> Assessment:
    return Assessment(
        id=assessment_id,
        farm_id=caller.get_farm(submission.farm).id,
        person_id=caller.person_id,
        species=submission.species,
        concern=submission.concern,
        captured_at=submission.captured_at or submission.file_modified_at or get_current_time(),
        captured_at_source="client" if submission.captured_at else "upload",
        time_zone=submission.time_zone,
        media_type=media.media_type,
        media_sha256=media.sha256,
        media_bytes=media.size_bytes,
        request_sha256=_compute_fingerprint(submission, media),
        raises_alerts=submission.raise_alerts,
        status="queued",
    )
