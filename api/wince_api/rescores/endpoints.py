from typing import Annotated

from fastapi import APIRouter, Response

from wince_api.assessments.dependencies import RequestedAssessment
from wince_api.common.pagination import Items
from wince_api.http.dependencies import inject_service
from wince_api.rescores.schemas import ModelResult
from wince_api.rescores.service import RescoreService

router = APIRouter(prefix="/assessments/{id}/results", tags=["assessments"])
RescoreServiceDep = Annotated[RescoreService, inject_service(RescoreService)]


@router.get("")
def list_results(row: RequestedAssessment, service: RescoreServiceDep) -> Items[ModelResult]:
    """List the result of each model that has scored the assessment, oldest first."""
    return Items(items=service.list_results(row))


@router.post("", name="score_again", responses={202: {"model": ModelResult, "description": "The rescore is queued."}})
def request_rescore(row: RequestedAssessment, response: Response, service: RescoreServiceDep) -> ModelResult:
    """Score the assessment with the current model. The first result remains its `result`."""
    model_result = service.request_rescore(row)
    response.status_code = 202 if model_result.status == "queued" else 200
    return model_result
