"""Parses an upload's multipart form. FastAPI's `File` parameter would spool the file before authentication."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, BinaryIO

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from wince_api.assessments.schemas import Submission
from wince_api.common.errors import ApiError
from wince_api.common.fields import validate_fields
from wince_api.quotas.service import QuotaService

FORM_OVERHEAD_BYTES = 65_536  # an upper bound on the valid fields and the part headers
MISSING_FILE_MESSAGE = "file: send the photo or clip as the multipart field `file`, with a file name."


class _FormParser(MultiPartParser):
    spool_max_size = 65_536  # The buffered bytes are written at once, and no disk space is claimed for them.


def build_form_spec() -> dict[str, Any]:
    """Return the form's OpenAPI `requestBody`, for a route's `openapi_extra`."""
    schema: dict[str, Any] = Submission.model_json_schema() | {"required": ["file"]}
    schema["properties"]["file"] = {"type": "string", "format": "binary", "description": "A photo or clip."}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


@asynccontextmanager
async def read_upload_form(
    request: Request, quotas: QuotaService, person_id: str, idempotency_key: str | None
) -> AsyncIterator[tuple[Submission, BinaryIO]]:
    """Yield the validated fields and the spooled file, which counts toward the quotas until the block deletes it."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise ApiError("invalid_request", MISSING_FILE_MESSAGE)
    check_quota = await asyncio.to_thread(quotas.load_quota_check, person_id, idempotency_key)
    with quotas.transfers.open_transfer(person_id, check_quota) as transfer:
        if (min_file_bytes := int(request.headers.get("content-length", 0)) - FORM_OVERHEAD_BYTES) > 0:
            quotas.check_file_size(min_file_bytes)
            transfer.check_size(min_file_bytes, min_file_bytes)
        async with aclosing(transfer.count_chunks(request.stream(), FORM_OVERHEAD_BYTES)) as chunks:
            try:
                form = await _FormParser(
                    request.headers, chunks, max_files=1, max_fields=16, max_part_size=16_384
                ).parse()
            except MultiPartException as error:
                raise HTTPException(400, error.message) from error
        try:
            fields = dict(form)
            if not isinstance(upload := fields.pop("file", None), UploadFile):
                raise ApiError("invalid_request", MISSING_FILE_MESSAGE)
            yield validate_fields(Submission, fields), upload.file
        finally:
            await form.close()
