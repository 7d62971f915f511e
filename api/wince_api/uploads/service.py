"""Resumable uploads. Parts are stored as they arrive, so any replica can resume an interrupted request."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from weakref import WeakValueDictionary

from sqlalchemy import ColumnElement, delete, select, update

from wince.errors import WinceError
from wince_api.assessments.intake import IntakeService
from wince_api.assessments.schemas import Submission
from wince_api.auth.caller import Caller
from wince_api.common.errors import ApiError, require_found
from wince_api.database.engine import SessionFactory
from wince_api.database.erasure import get_sqlite_path, release_ballast
from wince_api.database.tables import Upload, UploadPart, generate_id, get_current_time
from wince_api.quotas.repository import lock_usage
from wince_api.quotas.service import QuotaService
from wince_api.storage.base import ObjectStore
from wince_api.uploads.parts import get_part_key, get_upload_prefix, read_parts
from wince_api.uploads.repository import build_abandoned_condition, find_earlier_upload, link_duplicate_assessment

UPLOAD_LIFETIME = timedelta(days=7)  # Each append request restarts it.


@dataclass(frozen=True)
class UploadProgress:
    upload_id: str
    offset: int
    length: int
    expires_at: datetime
    tus_metadata: str
    assessment_id: str | None


@dataclass(frozen=True)
class WriteLease:
    """One request's exclusive right to append at `offset`. A newer request's lease invalidates it."""

    upload_id: str
    lease_id: str
    offset: int
    length: int

    def check_length(self, size_bytes: int) -> None:
        """Raise `file_too_large` if appending `size_bytes` would exceed `length`."""
        if (end_offset := self.offset + size_bytes) > self.length:
            raise WinceError("file_too_large", f"Received {end_offset} bytes, but Upload-Length is {self.length}.")


class UploadService:
    def __init__(
        self, session_factory: SessionFactory, store: ObjectStore, intake: IntakeService, quotas: QuotaService
    ) -> None:
        self._session_factory, self._store, self._intake, self._quotas = session_factory, store, intake, quotas
        self._completion_locks = WeakValueDictionary[str, threading.Semaphore]()

    def create_upload(
        self, caller: Caller, submission: Submission, length: int, tus_metadata: str, idempotency_key: str | None
    ) -> UploadProgress:
        """Create an upload of `length` bytes. A retry with the same `idempotency_key` returns the existing one."""
        submission = self._intake.resolve_submission(caller, submission, length)
        row = Upload(
            id=generate_id(),
            farm_id=submission.farm,
            person_id=caller.person_id,
            length=length,
            submission=submission.model_dump(mode="json"),
            tus_metadata=tus_metadata,
            idempotency_key=idempotency_key,
            expires_at=get_current_time() + UPLOAD_LIFETIME,
        )
        if idempotency_key:  # An abandoned upload may still have the key.
            self._delete_uploads(build_abandoned_condition(), Upload.person_id == caller.person_id)
        with self._session_factory.begin() as session:
            lock_usage(session, caller.person_id)
            if existing := find_earlier_upload(session, row):
                row = existing
            else:
                link_duplicate_assessment(session, row)
                session.add(row)
                session.flush()
                if row.assessment_id is None:
                    self._quotas.check_usage(session, caller.person_id)
        return self.refresh_progress(caller, row.id)

    def refresh_progress(self, caller: Caller, upload_id: str) -> UploadProgress:
        """Return the progress, first creating the assessment if every byte has arrived.

        Doing that here, not in `write_part`, also completes an upload whose last request was ended by a crash.
        """
        row = self._load_upload(caller, upload_id)
        if row.assessment_id is None and row.received == row.length:
            # A client that times out and retries must not start a second copy of a large file.
            with self._completion_locks.setdefault(upload_id, threading.Semaphore()):
                if (row := self._load_upload(caller, upload_id)).assessment_id is None:
                    self._store.disk.require_space(row.length)
                    self._complete_upload(caller, row)
            row = self._load_upload(caller, upload_id)
        return UploadProgress(upload_id, row.received, row.length, row.expires_at, row.tus_metadata, row.assessment_id)

    def acquire_lease(self, caller: Caller, upload_id: str, offset: int) -> WriteLease:
        """Acquire the lease, invalidating earlier ones. Raises `offset_mismatch` unless `offset` bytes have arrived."""
        lease = WriteLease(upload_id, generate_id(), offset, self._load_upload(caller, upload_id).length)
        statement = update(Upload).filter_by(id=upload_id, received=offset)
        statement = statement.values(lease_id=lease.lease_id, expires_at=get_current_time() + UPLOAD_LIFETIME)
        with self._session_factory.begin() as session:
            if offset <= lease.length and session.scalar(statement.returning(Upload.id)):
                return lease
        received_bytes = self._load_upload(caller, upload_id).received
        raise ApiError("offset_mismatch", f"Upload-Offset: expected {received_bytes}, got {offset}.")

    def write_part(self, lease: WriteLease, content: bytes) -> WriteLease:
        """Append `content`, and return `lease` at the new offset. Raises `offset_mismatch` if `lease` is invalid."""
        lease.check_length(len(content))
        end_offset = lease.offset + len(content)
        part = UploadPart(upload_id=lease.upload_id, start=lease.offset, lease_id=lease.lease_id)
        with self._store.disk.claim_space(len(content)):
            self._store.write_object(get_part_key(part), [content])
        statement = update(Upload).filter_by(id=lease.upload_id, lease_id=lease.lease_id).values(received=end_offset)
        with self._session_factory.begin() as session:
            if session.scalar(statement.returning(Upload.id)):
                session.add(part)
                return replace(lease, offset=end_offset)
        self._store.delete_object(get_part_key(part))
        raise ApiError("offset_mismatch", f"A newer request has taken over upload {lease.upload_id}.")

    def terminate_upload(self, caller: Caller, upload_id: str) -> None:
        """Delete the upload, even on a farm that the caller has left. An assessment created from it is kept."""
        upload_ids = self._delete_uploads(Upload.id == upload_id, Upload.person_id == caller.person_id)
        require_found(upload_ids or None, "upload", upload_id)

    def delete_abandoned_uploads(self) -> None:
        self._delete_uploads(build_abandoned_condition())

    def _load_upload(self, caller: Caller, upload_id: str) -> Upload:
        statement = caller.select_uploads().where(Upload.id == upload_id, Upload.expires_at > get_current_time())
        with self._session_factory() as session:
            return require_found(session.scalar(statement), "upload", upload_id)

    def _complete_upload(self, caller: Caller, row: Upload) -> None:
        """Submit the parts as an assessment. Concurrent replicas use one idempotency key, so they create only one."""
        submission = Submission.model_validate(row.submission)
        idempotency_key = row.idempotency_key or f"upload:{row.id}"
        try:
            chunks = read_parts(self._store, self._list_parts(row.id), row.length)
            assessment_id = self._intake.submit_media(caller, submission, chunks, idempotency_key, checks_quota=False)
        except FileNotFoundError:
            # Either the assessment exists already, or a restored backup lacks the parts and the client must restart.
            statement = caller.select_own_assessments().filter_by(idempotency_key=idempotency_key)
            with self._session_factory() as session:
                if (existing := session.scalar(statement)) is None:
                    return self._delete_upload(row.id)
            assessment_id = existing.id
        except ApiError as error:
            if error.code != "storage_full":
                self._delete_upload(row.id)
            raise
        self._store.delete_prefix(get_upload_prefix(row.id))  # Before the update, so that a crash orphans no parts.
        with self._session_factory.begin() as session:
            session.execute(update(Upload).filter_by(id=row.id).values(assessment_id=assessment_id))
        return None

    def _list_parts(self, upload_id: str) -> Sequence[UploadPart]:
        with self._session_factory() as session:
            parts = session.scalars(select(UploadPart).filter_by(upload_id=upload_id).order_by(UploadPart.start)).all()
        return require_found(parts or None, "upload", upload_id)

    def _delete_uploads(self, *conditions: ColumnElement[bool]) -> Sequence[str]:
        """Delete the uploads that meet `conditions`, and return their ids."""
        with self._session_factory() as session:
            upload_ids = session.scalars(select(Upload.id).where(*conditions)).all()
        for upload_id in upload_ids:
            with release_ballast(get_sqlite_path(self._session_factory)):
                self._delete_upload(upload_id)
        return upload_ids

    def _delete_upload(self, upload_id: str) -> None:
        """Expire the upload before deleting its parts, so that no request can resume it in between."""
        with self._session_factory.begin() as session:
            session.execute(update(Upload).filter_by(id=upload_id).values(lease_id=None, expires_at=get_current_time()))
        self._store.delete_prefix(get_upload_prefix(upload_id))
        with self._session_factory.begin() as session:
            session.execute(delete(Upload).filter_by(id=upload_id))
