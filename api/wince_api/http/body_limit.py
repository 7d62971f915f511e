"""Enforces a size limit and an idle timeout on request bodies."""

import asyncio
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_NON_MEDIA_BYTES = 2_000_000  # for JSON bodies, herd lists and an upload's form fields
MAX_SIGN_IN_BYTES = 10_000  # for the only body that is parsed without a key
MIN_PROGRESS_BYTES = 4096  # The idle timer resets each time the received size passes a multiple of this.


class BodyLimitMiddleware:
    """Counts body bytes as they arrive. Raises 413 over the limit, and 408 after `idle_timeout_s` without progress."""

    def __init__(self, app: ASGIApp, max_upload_bytes: int, idle_timeout_s: float) -> None:
        self._app, self._max_upload_bytes, self._idle_timeout_s = app, max_upload_bytes, idle_timeout_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_upload = scope["path"] == "/v1/assessments" or scope["path"].startswith("/v1/uploads/")
        max_bytes = self._max_upload_bytes if is_upload else MAX_NON_MEDIA_BYTES
        max_bytes = MAX_SIGN_IN_BYTES if scope["path"] == "/v1/sign-ins" else max_bytes
        declared_bytes, received_bytes = int(Headers(scope=scope).get("content-length", 0)), 0
        idle_s, is_complete = 0.0, scope["method"] == "GET"

        def check_size(size_bytes: int) -> None:
            if size_bytes > max_bytes + (MAX_NON_MEDIA_BYTES if is_upload else 0):
                raise HTTPException(413, f"The request body exceeds the limit of {max_bytes / 1e6:,g} MB.")

        async def receive_within_limits() -> Message:
            nonlocal received_bytes, idle_s, is_complete
            if is_complete:  # The app is only waiting for a disconnect.
                return await receive()
            check_size(declared_bytes)
            start_time, previous_bytes = time.monotonic(), received_bytes
            try:
                message = await asyncio.wait_for(receive(), self._idle_timeout_s - idle_s)
            except TimeoutError:
                detail = f"The request body stalled for {self._idle_timeout_s:g} s. Send it again."
                raise HTTPException(408, detail) from None
            received_bytes += len(message.get("body", b""))
            is_complete = not message.get("more_body")
            has_progressed = received_bytes // MIN_PROGRESS_BYTES > previous_bytes // MIN_PROGRESS_BYTES
            idle_s = 0.0 if has_progressed else idle_s + time.monotonic() - start_time
            check_size(received_bytes)
            return message

        return await self._app(scope, receive_within_limits, send)
