"""Limits the number of concurrent HTTP requests."""

from starlette.types import ASGIApp, Receive, Scope, Send

from wince_api.http.problems import build_problem_response


class ConcurrencyLimitMiddleware:
    """Responds with `busy` while `max_requests` requests are in progress. `/healthz` is exempt."""

    def __init__(self, app: ASGIApp, max_requests: int) -> None:
        self._app, self._free_slots = app, max_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/healthz":
            return await self._app(scope, receive, send)
        if not self._free_slots:
            response = build_problem_response("busy", "The server is busy. Keep the file and try again.")
            return await response(scope, receive, send)
        self._free_slots -= 1
        try:
            return await self._app(scope, receive, send)
        finally:
            self._free_slots += 1
