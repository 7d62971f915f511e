from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse

from wince_api.assessments.schemas import HistoryFilters
from wince_api.auth.dependencies import CurrentCaller
from wince_api.exports.history_csv import HistoryCsvService
from wince_api.exports.schemas import AttentionEvents, EventQuery, View
from wince_api.exports.service import ExportService
from wince_api.http.base_url import BaseUrl
from wince_api.http.dependencies import inject_service

router = APIRouter(prefix="/exports", tags=["exports"])
HistoryCsvServiceDep = Annotated[HistoryCsvService, inject_service(HistoryCsvService)]
ExportServiceDep = Annotated[ExportService, inject_service(ExportService)]


@router.get("/assessments.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_csv(
    filters: Annotated[HistoryFilters, Query()], caller: CurrentCaller, service: HistoryCsvServiceDep
) -> StreamingResponse:
    headers = {"Content-Disposition": 'attachment; filename="assessments.csv"'}
    return StreamingResponse(service.stream_csv(caller, filters), media_type="text/csv", headers=headers)


@router.get("/attention-events", response_model_exclude_none=True)
def export_attention_events(
    request: Request,
    base_url: BaseUrl,
    query: Annotated[EventQuery, Query()],
    caller: CurrentCaller,
    service: ExportServiceDep,
) -> AttentionEvents:
    """Export each `pain_signs` verdict on a tagged animal as an ICAR ADE attention event, withdrawn ones too."""
    page, url = service.list_attention_events(caller, query), request.url
    next_url = page.next_cursor and f"{base_url}{url.path}?{url.include_query_params(cursor=page.next_cursor).query}"
    return AttentionEvents(view=View(next=next_url), member=page.items)
