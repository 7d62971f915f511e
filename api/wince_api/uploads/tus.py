"""The wire format of tus 1.0.

The tus servers for FastAPI are not used, because they keep their own state and cannot scope it to farms and keys.
"""

import base64
import hashlib
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from email.utils import format_datetime
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from wince_api.assessments.schemas import Submission
from wince_api.common.errors import ApiError
from wince_api.common.fields import validate_fields
from wince_api.http.problems import EXPECTED_ERRORS, build_problem_response, convert_to_problem_response
from wince_api.quotas.transfers import Transfer
from wince_api.storage.base import read_chunks
from wince_api.uploads.service import UploadProgress, WriteLease

VERSION = "1.0.0"
CONTENT_TYPE = "application/offset+octet-stream"
CHECKSUM_ALGORITHMS = ("sha1", "sha256")
CHECKSUM_MISMATCH_STATUS = 460
IGNORED_METADATA = {"filename", "filetype", "name", "type", "relativePath"}  # tus clients add these automatically.


class TusRoute(APIRoute):
    """Adds the tus headers to every response, including errors."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                response = await handler(request)
            except EXPECTED_ERRORS as error:
                if isinstance(error, ApiError) and error.code == "digest_mismatch":
                    response = build_problem_response(error.code, error.message, CHECKSUM_MISMATCH_STATUS)
                else:
                    response = convert_to_problem_response(error)
            response.headers.update({"Tus-Resumable": VERSION, "Cache-Control": "no-store"})
            return response

        return handle_request


def parse_metadata(metadata: str) -> Submission:
    """Parse an `Upload-Metadata` header: comma-separated pairs of a name and a Base64 value."""
    pairs = (pair.strip().partition(" ") for pair in metadata.split(",") if pair.strip())
    fields = {}
    for name, _, value in pairs:
        try:
            if name not in IGNORED_METADATA:
                fields[name] = base64.b64decode(value, validate=True).decode()
        except ValueError as error:
            message = f"Upload-Metadata: expected Base64-encoded UTF-8 for {name}, got {value!r}."
            raise ApiError("invalid_request", message) from error
    return validate_fields(Submission, fields)


def build_headers(progress: UploadProgress) -> dict[str, str]:
    headers = {
        "Upload-Offset": str(progress.offset),
        "Upload-Length": str(progress.length),
        "Upload-Expires": format_datetime(progress.expires_at, usegmt=True),
        "Upload-Metadata": progress.tus_metadata,
        "Wince-Assessment": f"/v1/assessments/{progress.assessment_id}" if progress.assessment_id else "",
    }
    return {name: value for name, value in headers.items() if value}


async def verify_checksum(
    body: AsyncIterator[bytes], checksum: str, lease: WriteLease, transfer: Transfer
) -> AsyncIterator[bytes]:
    """Spool `body`, and yield it only if it matches `checksum`, the value of an `Upload-Checksum` header."""
    algorithm, _, expected = checksum.partition(" ")
    hasher = hashlib.new(algorithm)
    with tempfile.TemporaryFile() as spool:
        async for chunk in body:
            lease.check_length(spool.tell() + len(chunk))
            hasher.update(chunk)
            with transfer.count_chunk(len(chunk)):
                spool.write(chunk)
        if (actual := base64.b64encode(hasher.digest()).decode()) != expected:
            raise ApiError(
                "digest_mismatch", f"Upload-Checksum: expected {expected}, received {actual}. Send it again."
            )
        for chunk in read_chunks(spool):
            yield chunk
