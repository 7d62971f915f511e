"""The server's own URL, for links that leave it."""

from typing import Annotated

from fastapi import Depends, Request

from wince_api.settings import Settings


async def get_base_url(request: Request) -> str:
    """Return `public_url`, or else the origin that `request` addressed, which is https behind a TLS proxy."""
    settings: Settings = request.app.state.services_by_type[Settings]
    is_proxied_tls = request.headers.get("x-forwarded-proto") == "https"
    url = request.base_url.replace(scheme="https") if is_proxied_tls else request.base_url
    return settings.public_url or str(url).rstrip("/")


BaseUrl = Annotated[str, Depends(get_base_url)]
