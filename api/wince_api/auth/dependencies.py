"""Authenticates REST requests."""

from typing import Annotated, cast

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from wince_api.auth.caller import Caller
from wince_api.auth.links import LinkSigner
from wince_api.auth.service import ApiKeyService
from wince_api.http.dependencies import inject_service
from wince_api.quotas.rate_limiter import RateLimiter

CALLER_SCOPE_KEY = "wince.caller"  # set by `AuthenticationMiddleware`
BEARER_SCHEME = HTTPBearer(auto_error=False)
ApiKeyServiceDep = Annotated[ApiKeyService, inject_service(ApiKeyService)]
LinkSignerDep = Annotated[LinkSigner, inject_service(LinkSigner)]


def get_link_token(request: Request) -> str | None:
    return request.query_params.get("link") if request.method == "GET" else None


def authenticate_request(
    request: Request,
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(BEARER_SCHEME)],
    api_keys: ApiKeyServiceDep,
    link_signer: LinkSignerDep,
    rate_limiter: Annotated[RateLimiter, inject_service(RateLimiter)],
) -> Caller:
    """Authenticate by the signed `link` parameter of a GET, or else by the bearer key, and apply the rate limit."""
    if caller := request.scope.get(CALLER_SCOPE_KEY):
        return cast(Caller, caller)
    if token := get_link_token(request):
        caller = link_signer.authenticate_link(token, request.scope["path"])
    else:
        caller = api_keys.authenticate_key(credentials.credentials if credentials else None)
    rate_limiter.consume_token(caller.person_id)
    return caller


CurrentCaller = Annotated[Caller, Depends(authenticate_request)]
