"""The HTTP and gRPC status of each error code."""

from typing import NamedTuple

from wince_api.common.errors import ClientErrorCode


class ErrorStatus(NamedTuple):
    http: int
    grpc: str  # a member name of `grpc.StatusCode`


STATUS_BY_CODE: dict[ClientErrorCode, ErrorStatus] = {
    "unauthenticated": ErrorStatus(401, "UNAUTHENTICATED"),
    "forbidden": ErrorStatus(403, "PERMISSION_DENIED"),
    "not_found": ErrorStatus(404, "NOT_FOUND"),
    "not_a_clip": ErrorStatus(404, "NOT_FOUND"),
    "method_not_allowed": ErrorStatus(405, "UNIMPLEMENTED"),
    "too_slow": ErrorStatus(408, "DEADLINE_EXCEEDED"),
    "not_ready": ErrorStatus(409, "FAILED_PRECONDITION"),
    "not_configured": ErrorStatus(409, "FAILED_PRECONDITION"),
    "conflict": ErrorStatus(409, "FAILED_PRECONDITION"),
    "offset_mismatch": ErrorStatus(409, "FAILED_PRECONDITION"),
    "media_expired": ErrorStatus(410, "NOT_FOUND"),
    "model_gone": ErrorStatus(410, "NOT_FOUND"),
    "file_too_large": ErrorStatus(413, "OUT_OF_RANGE"),
    "storage_limit": ErrorStatus(413, "RESOURCE_EXHAUSTED"),
    "idempotency_conflict": ErrorStatus(422, "ALREADY_EXISTS"),
    "digest_mismatch": ErrorStatus(422, "DATA_LOSS"),
    "rate_limited": ErrorStatus(429, "RESOURCE_EXHAUSTED"),
    "quota_exceeded": ErrorStatus(429, "RESOURCE_EXHAUSTED"),
    "worker_failed": ErrorStatus(500, "INTERNAL"),
    "internal_error": ErrorStatus(500, "INTERNAL"),
    "busy": ErrorStatus(503, "UNAVAILABLE"),
    "storage_full": ErrorStatus(503, "UNAVAILABLE"),
    "unavailable": ErrorStatus(503, "UNAVAILABLE"),
}


def get_error_status(code: ClientErrorCode) -> ErrorStatus:
    """Return the statuses of `code`. A code that is not in `STATUS_BY_CODE` denotes invalid input."""
    return STATUS_BY_CODE.get(code, ErrorStatus(422, "INVALID_ARGUMENT"))
