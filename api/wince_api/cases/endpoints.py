from typing import Annotated

from fastapi import APIRouter, Query

from wince_api.auth.dependencies import CurrentCaller, LinkSignerDep
from wince_api.cases.attention import AttentionService
from wince_api.cases.schemas import AttentionItem, CaseClosure, CaseDetail, CaseQuery, Recheck
from wince_api.cases.service import CaseService
from wince_api.clinical.schemas import Case
from wince_api.common.fields import ThumbnailParams
from wince_api.common.pagination import Items, Page
from wince_api.http.dependencies import inject_service

router = APIRouter()
CaseServiceDep = Annotated[CaseService, inject_service(CaseService)]
AttentionServiceDep = Annotated[AttentionService, inject_service(AttentionService)]


@router.get("/cases", tags=["cases"])
def list_cases(
    query: Annotated[CaseQuery, Query()], caller: CurrentCaller, service: CaseServiceDep, signer: LinkSignerDep
) -> Page[Case]:
    """List cases across the caller's farms, the latest opened first."""
    page = service.list_cases(caller, query)
    if query.thumbnails:
        signer.add_thumbnail_urls(caller, page.items)
    return page


@router.get("/cases/{id}", tags=["cases"])
def get_case(
    id: str, caller: CurrentCaller, service: CaseServiceDep, signer: LinkSignerDep, thumbnails: bool = False
) -> CaseDetail:
    case = service.get_case(caller, id)
    if thumbnails:
        signer.add_thumbnail_urls(caller, [case])
        signer.add_thumbnail_urls(caller, filter(None, [case.before, case.after, *case.assessments]), id_field="id")
    return case


@router.post("/cases/{id}/close", tags=["cases"])
def close_case(id: str, body: CaseClosure, caller: CurrentCaller, service: CaseServiceDep) -> CaseDetail:
    """Close the case by adding a review with an `outcome`. Retracting that review reopens it."""
    return service.close_case(caller, id, body)


@router.post("/cases/{id}/recheck", tags=["cases"])
def schedule_recheck(id: str, body: Recheck, caller: CurrentCaller, service: CaseServiceDep) -> CaseDetail:
    """Set the recheck date by adding a review. Requires a vet of the farm."""
    return service.schedule_recheck(caller, id, body)


@router.get("/attention", name="list_attention", tags=["animals"])
def list_attention_items(
    query: Annotated[ThumbnailParams, Query()],
    caller: CurrentCaller,
    service: AttentionServiceDep,
    signer: LinkSignerDep,
) -> Items[AttentionItem]:
    """List the animals that should be checked today, across the caller's farms, most urgent first."""
    items = service.list_attention_items(caller, query.farm)
    if query.thumbnails:
        signer.add_thumbnail_urls(caller, items)
    return Items(items=items)
