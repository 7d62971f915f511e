"""Serves stored files, with support for ETags and ranges."""

import re

from fastapi import Request, Response
from fastapi.responses import FileResponse, RedirectResponse, StreamingResponse
from starlette.datastructures import Headers
from starlette.staticfiles import NotModifiedResponse, StaticFiles

from wince_api.redaction.service import RedactedMedia
from wince_handlers.protocol import MediaLocation, PresignedUrl

FILE_HEADERS = {"Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}
SINGLE_RANGE_PATTERN = re.compile(r"bytes=(?:(\d{1,19})-(\d{0,19})|-(\d{1,19}))", re.ASCII)


def build_file_response(request: Request, location: MediaLocation, media_type: str) -> Response:
    """Redirect to a presigned `location`, or serve a local one."""
    if isinstance(location, PresignedUrl):
        return RedirectResponse(location.url, 307, {"Cache-Control": "no-store"})
    response = FileResponse(location, media_type=media_type, headers=FILE_HEADERS, stat_result=location.stat())
    is_unmodified = StaticFiles().is_not_modified(response.headers, request.headers)
    return NotModifiedResponse(response.headers) if is_unmodified else response


def build_redacted_response(request: Request, media: RedactedMedia, media_type: str) -> Response:
    """Stream `media` through the gateway. A `Range` header with several ranges is ignored, as HTTP allows."""
    etag, size_bytes = f'"{media.key}/redacted"', media.size_bytes
    headers = FILE_HEADERS | {"ETag": etag, "Accept-Ranges": "bytes"}
    if StaticFiles().is_not_modified(Headers(headers), request.headers):
        return NotModifiedResponse(Headers(headers))
    start, end, status = 0, size_bytes, 200
    match = SINGLE_RANGE_PATTERN.fullmatch(request.headers.get("range", ""))
    if match and request.headers.get("if-range", etag) == etag:
        first_offset, last_offset, suffix_length = match.groups()
        start = max(size_bytes - int(suffix_length), 0) if suffix_length else int(first_offset)
        end, status = min(int(last_offset) + 1, size_bytes) if last_offset else size_bytes, 206
        if start >= end:
            return Response(None, 416, {"Content-Range": f"bytes */{size_bytes}"}, "text/plain")
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size_bytes}"
    headers["Content-Length"] = str(end - start)
    return StreamingResponse(media.read_range(start, end), status, headers, media_type)
