"""Enforces upload limits. Quotas apply to a person, not a key, because anyone can create more keys."""

from contextlib import AbstractContextManager, nullcontext

from sqlalchemy.orm import Session

from wince.errors import WinceError
from wince.limits import Limits
from wince_api.common.errors import ApiError
from wince_api.database.engine import SQLITE_FILE
from wince_api.quotas.repository import Usage, has_idempotency_key, load_usage
from wince_api.quotas.schemas import PublishedLimits
from wince_api.quotas.transfers import QuotaCheck, TransferRegistry
from wince_api.settings import Settings
from wince_api.storage.installation import Storage

DEFAULT_MAX_STORED_BYTES = 10**12


class QuotaService:
    """Without `max_stored_bytes`, a person's uploads may also be no larger than the space that they leave available.

    So one person gets at most half of the disk, the next at most half of the rest, and so on.
    """

    def __init__(self, storage: Storage, settings: Settings) -> None:
        self._session_factory, self._settings = storage.session_factory, settings
        self._data_disk, self._media_disk = storage.disk, storage.store.disk
        self._max_stored_bytes = settings.max_stored_bytes or DEFAULT_MAX_STORED_BYTES
        self.media_limits = Limits(file_bytes=settings.max_upload_bytes)
        self.transfers = TransferRegistry(storage.disk)

    def get_published_limits(self, species: list[str]) -> PublishedLimits:
        default_bytes = int(min(DEFAULT_MAX_STORED_BYTES, self._media_disk.get_total_bytes() / 2))
        return PublishedLimits(
            **self.media_limits.model_dump(),
            unfinished_assessments=self._settings.max_unfinished,
            stored_bytes=self._settings.max_stored_bytes or default_bytes,
            requests_per_minute=self._settings.requests_per_minute,
            species=species,
        )

    def can_regain_capacity(self, person_id: str) -> bool:
        """Return whether `person_id` will be under `max_unfinished` once their queued assessments have finished."""
        with self._session_factory() as session:
            return load_usage(session, person_id).incomplete_count < self._settings.max_unfinished

    def check_file_size(self, size_bytes: int) -> None:
        if size_bytes == 0:
            raise WinceError("empty_file", "The file is empty.")
        self.media_limits.check_file_size(size_bytes)

    def load_quota_check(self, person_id: str, idempotency_key: str | None) -> QuotaCheck | None:
        """Return a check of one more file against the current usage of `person_id`.

        Returns None if an assessment has `idempotency_key`, because a retry stores nothing.
        """
        with self._session_factory() as session:
            usage = load_usage(session, person_id)  # First, so that it cannot include a concurrent original request.
            if has_idempotency_key(session, person_id, idempotency_key):
                return None

        def check_quota(file_bytes: int, unspooled_bytes: int, concurrent_bytes: int) -> None:
            required_bytes = file_bytes + (unspooled_bytes if self._media_disk is self._data_disk else 0)
            self._check_limits(usage.add_assessment(file_bytes + concurrent_bytes), required_bytes)

        return check_quota

    def check_usage(self, session: Session, person_id: str) -> None:
        """Raise if the rows in `session`, which must hold the lock of `lock_usage`, exceed a quota of `person_id`."""
        self._check_limits(load_usage(session, person_id), required_bytes=0)

    def check_record_space(self) -> None:
        """Raise `storage_full` unless the database has room for a small write."""
        if not self._settings.database_dsn:
            self._data_disk.require_min_free_space()

    def claim_record_space(self, size_bytes: int) -> AbstractContextManager[None]:
        """Claim `size_bytes` for a bulk write to the database, or raise `storage_full`.

        The SQLite file may grow no larger than the space that it leaves available.
        """
        if self._settings.database_dsn:
            return nullcontext()
        self._data_disk.require_space((self._settings.data_dir / SQLITE_FILE).stat().st_size + 2 * size_bytes)
        return self._data_disk.claim_space(size_bytes)

    def _check_limits(self, usage: Usage, required_bytes: int) -> None:
        """`usage` includes the new file, of which `required_bytes` have yet to be written to the media's disk."""
        if usage.unfinished_count + usage.incomplete_count > (max_unfinished := self._settings.max_unfinished):
            message = f"You have {max_unfinished} assessments waiting or uploads incomplete. Try again shortly."
            raise ApiError("quota_exceeded", message)
        if usage.stored_bytes > self._max_stored_bytes:
            raise _build_limit_error(f"{self._max_stored_bytes / 1e9:,g} GB")
        self._media_disk.require_space(required_bytes := required_bytes + usage.committed_bytes)
        remaining_bytes = self._media_disk.get_available_bytes() - required_bytes
        if not self._settings.max_stored_bytes and usage.stored_bytes > remaining_bytes:
            raise _build_limit_error("one person's share of the server's disk")


def _build_limit_error(limit: str) -> ApiError:
    return ApiError(
        "storage_limit",
        f"Your uploads have reached the limit of {limit}. "
        "Keep the file, and ask an admin to purge old ones or to raise WINCE_MAX_STORED_BYTES.",
    )
