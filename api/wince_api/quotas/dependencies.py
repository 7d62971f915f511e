"""Applies the disk's limit to every REST request that writes a record."""

from typing import Annotated

from fastapi import Request

from wince_api.http.dependencies import inject_service
from wince_api.quotas.service import QuotaService

QuotaServiceDep = Annotated[QuotaService, inject_service(QuotaService)]
# The first stores nothing. The second can delete an upload, and counts the bytes that it appends.
EXEMPT_ENDPOINTS = ("sign_links", "override_method")


async def check_record_space(request: Request, quotas: QuotaServiceDep) -> None:
    if request.method in ("POST", "PUT", "PATCH") and request.scope["endpoint"].__name__ not in EXEMPT_ENDPOINTS:
        quotas.check_record_space()
