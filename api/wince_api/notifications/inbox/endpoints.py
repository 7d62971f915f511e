from typing import Annotated

from fastapi import APIRouter, Query

from wince_api.auth.dependencies import CurrentCaller
from wince_api.common.pagination import Page
from wince_api.http.dependencies import inject_service
from wince_api.notifications.inbox.schemas import InboxItem, InboxQuery, InboxStatus, ReadStateUpdate
from wince_api.notifications.inbox.service import InboxService

MAX_WAIT_S = 60

router = APIRouter(prefix="/inbox", tags=["inbox"])
InboxServiceDep = Annotated[InboxService, inject_service(InboxService)]


@router.get("")
def list_inbox_items(
    query: Annotated[InboxQuery, Query()], caller: CurrentCaller, service: InboxServiceDep
) -> Page[InboxItem]:
    """List the caller's own items, newest first."""
    return service.list_items(caller, query)


@router.get("/status")
async def get_inbox_status(
    caller: CurrentCaller,
    service: InboxServiceDep,
    version: Annotated[str | None, Query(max_length=100, description="The `version` of the last response.")] = None,
    wait: Annotated[float, Query(ge=0, description=f"Seconds to wait for a change, capped at {MAX_WAIT_S}.")] = 0,
) -> InboxStatus:
    """Return the unread count as soon as the inbox differs from `version`, or after `wait` seconds."""
    return await service.wait_for_change(caller, version, min(wait, MAX_WAIT_S))


@router.post("/read")
def set_inbox_read_state(body: ReadStateUpdate, caller: CurrentCaller, service: InboxServiceDep) -> InboxStatus:
    return service.set_read_state(caller, body)
