from typing import Annotated

from fastapi import APIRouter, Query

from wince_api.auth.dependencies import CurrentCaller
from wince_api.http.dependencies import inject_service
from wince_api.reports.schemas import HerdReport, ReportQuery
from wince_api.reports.service import ReportService

router = APIRouter(tags=["cases"])
ReportServiceDep = Annotated[ReportService, inject_service(ReportService)]


@router.get("/farms/{farm}/report")
def get_herd_report(
    farm: str, query: Annotated[ReportQuery, Query()], caller: CurrentCaller, service: ReportServiceDep
) -> HerdReport:
    return service.build_report(caller, farm, query)
