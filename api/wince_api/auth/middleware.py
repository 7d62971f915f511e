"""Authenticates a request before its body is read. FastAPI parses a body before it resolves any dependency."""

import asyncio
from collections.abc import Callable

from fastapi import Request
from fastapi.security import HTTPAuthorizationCredentials
from starlette.types import ASGIApp, Receive, Scope, Send

from wince_api.auth.caller import Caller
from wince_api.auth.dependencies import BEARER_SCHEME, CALLER_SCOPE_KEY
from wince_api.http.problems import EXPECTED_ERRORS, convert_to_problem_response

# Signing in needs no key. The tus routes read their bodies after authentication, and add headers to their errors.
EXEMPT_PATH_PREFIXES = ("/v1/sign-ins", "/v1/uploads")


class AuthenticationMiddleware:
    def __init__(
        self, app: ASGIApp, authenticate: Callable[[Request, HTTPAuthorizationCredentials | None], Caller]
    ) -> None:
        self._app, self._authenticate = app, authenticate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_body = scope.get("method") in ("POST", "PUT", "PATCH", "DELETE")
        if has_body and scope["path"].startswith("/v1/") and not scope["path"].startswith(EXEMPT_PATH_PREFIXES):
            request = Request(scope)
            try:
                credentials = await BEARER_SCHEME(request)
                scope[CALLER_SCOPE_KEY] = await asyncio.to_thread(self._authenticate, request, credentials)
            except EXPECTED_ERRORS as error:
                return await convert_to_problem_response(error)(scope, receive, send)
        return await self._app(scope, receive, send)
