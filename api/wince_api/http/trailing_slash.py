"""Makes a trailing slash in an API path insignificant."""

from starlette.types import ASGIApp, Receive, Scope, Send


class TrailingSlashMiddleware:
    """Routes `/v1/path/` as `/v1/path`. tus clients follow no redirect, and behind a proxy it would name `http://`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].startswith("/v1/"):
            scope["path"] = scope["path"].rstrip("/")
        await self._app(scope, receive, send)
