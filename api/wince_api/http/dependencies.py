"""Service injection, and request parameters that several subjects share."""

from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request

from wince_api.common.fields import MAX_IDEMPOTENCY_KEY_LENGTH

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=MAX_IDEMPOTENCY_KEY_LENGTH,
        description="A retry with the same key returns the same record.",
    ),
]
PurgeFlag = Annotated[bool, Query(description="Permanently delete the record and its media now. Requires an admin.")]


def inject_service(service_type: type) -> Any:
    """Return a FastAPI dependency that resolves to the attribute of `Services` whose type is `service_type`."""

    async def get_service(request: Request) -> object:
        return request.app.state.services_by_type[service_type]

    return Depends(get_service)
