"""The gateway's error codes, and the conversion of any exception to the code and message that a client receives."""

import errno
from typing import Literal, TypedDict, TypeVar

from sqlalchemy import exc

from wince.errors import ErrorCode, WinceError
from wince_handlers.protocol import Unavailable

T = TypeVar("T")
ApiErrorCode = Literal[
    "unauthenticated",
    "forbidden",
    "not_found",
    "not_ready",
    "not_configured",
    "conflict",
    "invalid_request",
    "farm_required",
    "idempotency_conflict",
    "digest_mismatch",
    "offset_mismatch",
    "private_target",
    "quota_exceeded",
    "media_expired",
    "model_gone",
    "rate_limited",
    "storage_limit",
    "too_slow",
    "busy",
    "storage_full",
]
ClientErrorCode = ApiErrorCode | ErrorCode | Literal["method_not_allowed", "unavailable", "internal_error"]
DISK_FULL_MESSAGE = "The server's disk is full. Keep the file and try again later."
# Raised while the database, the object store or a handler is unreachable. The operation can be retried.
OUTAGE_ERRORS = (Unavailable, exc.OperationalError, exc.InterfaceError, exc.TimeoutError)


class ApiError(Exception):
    """A request that a service rejects. `common.statuses` maps `code` to an HTTP and a gRPC status."""

    def __init__(self, code: ApiErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class ClientError(TypedDict):
    """An error as it is sent to clients and stored with a failed job."""

    code: ClientErrorCode
    message: str


def get_client_error(error: BaseException) -> ClientError:
    """Convert `error` to a code and message. A server-side error gets a generic message that omits its cause."""
    if isinstance(error, ApiError | WinceError):
        return ClientError(code=error.code, message=error.message)
    if _is_disk_full(error):
        return ClientError(code="storage_full", message=DISK_FULL_MESSAGE)
    if isinstance(error, OUTAGE_ERRORS):
        message = "A backend service is unavailable. Keep the file and try again shortly."
        return ClientError(code="unavailable", message=message)
    if isinstance(error, exc.DataError):  # PostgreSQL rejects a NUL character even in a query parameter.
        message = "The request contains a character or a number that cannot be stored."
        return ClientError(code="invalid_request", message=message)
    return ClientError(code="internal_error", message="Internal server error. Keep the file and try again.")


def require_found(record: T | None, record_type: str, identifier: str | None) -> T:
    """Return `record`, or raise `not_found` naming `record_type` and the `identifier` that was looked up."""
    if record is None:
        raise ApiError("not_found", f"There is no such {record_type}: {identifier!r}.")
    return record


def _is_disk_full(error: BaseException) -> bool:
    if isinstance(error, exc.OperationalError):
        return getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL"
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
