import asyncio
import os
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import AfterValidator

from wince.limits import MAX_WAIT_S
from wince_api.assessments.corrections import CorrectionService
from wince_api.assessments.dependencies import AssessmentServiceDep
from wince_api.assessments.intake import IntakeService
from wince_api.assessments.schemas import Assessment, Correction, HistoryQuery
from wince_api.assessments.upload_form import build_form_spec, read_upload_form
from wince_api.auth.dependencies import CurrentCaller, LinkSignerDep
from wince_api.common.pagination import Page
from wince_api.database import tables
from wince_api.http.dependencies import IdempotencyKey, PurgeFlag, inject_service
from wince_api.quotas.dependencies import QuotaServiceDep
from wince_api.retention.deletion import DeletionService
from wince_api.storage.base import read_chunks

router = APIRouter(prefix="/assessments", tags=["assessments"])
IntakeServiceDep = Annotated[IntakeService, inject_service(IntakeService)]
CorrectionServiceDep = Annotated[CorrectionService, inject_service(CorrectionService)]
DeletionServiceDep = Annotated[DeletionService, inject_service(DeletionService)]
WaitSeconds = Annotated[
    float,
    Query(ge=0, description=f"Seconds to wait for the result. Larger values are capped at {MAX_WAIT_S}."),
    AfterValidator(lambda seconds: min(seconds, MAX_WAIT_S)),
]


@router.post(
    "",
    status_code=201,
    responses={202: {"model": Assessment, "description": "Stored, but not finished within `wait` seconds."}},
    openapi_extra=build_form_spec(),
)
async def create_assessment(
    request: Request,
    response: Response,
    caller: CurrentCaller,
    intake: IntakeServiceDep,
    quotas: QuotaServiceDep,
    service: AssessmentServiceDep,
    wait: WaitSeconds = 0,
    idempotency_key: IdempotencyKey = None,
) -> Assessment:
    """Upload a photo or clip. Any 2xx status means that it is stored and will be assessed."""
    async with read_upload_form(request, quotas, caller.person_id, idempotency_key) as (submission, file):
        submission = await asyncio.to_thread(intake.resolve_submission, caller, submission, file.seek(0, os.SEEK_END))
        assessment_id = await asyncio.to_thread(
            intake.submit_media, caller, submission, read_chunks(file), idempotency_key
        )
    assessment = await service.wait_for_assessment(caller, assessment_id, wait)
    response.status_code = 201 if assessment.is_finished else 202
    response.headers["Location"] = f"{request.url.path}/{assessment_id}"
    return assessment


@router.get("")
def list_assessments(
    query: Annotated[HistoryQuery, Query()], caller: CurrentCaller, service: AssessmentServiceDep, signer: LinkSignerDep
) -> Page[Assessment]:
    """List assessments across the caller's farms, by descending capture time."""
    page = service.list_assessments(caller, query)
    if query.thumbnails:
        signer.add_thumbnail_urls(caller, page.items, id_field="id")
    return page


@router.get("/{id}")
async def get_assessment(
    id: str, caller: CurrentCaller, service: AssessmentServiceDep, wait: WaitSeconds = 0
) -> Assessment:
    return await service.wait_for_assessment(caller, id, wait)


@router.patch("/{id}", name="correct_tag")
def correct_assessment(
    id: str, body: Correction, caller: CurrentCaller, corrections: CorrectionServiceDep, service: AssessmentServiceDep
) -> Assessment:
    """Correct the tag or the species, or set the concern."""
    corrections.correct_assessment(caller, id, body)
    return Assessment.from_row(service.get_assessment_row(caller, id))


@router.delete("/{id}", status_code=204)
def delete_assessment(id: str, caller: CurrentCaller, deletion: DeletionServiceDep, purge: PurgeFlag = False) -> None:
    deletion.delete_record(caller, tables.Assessment, id, purge)


@router.post("/{id}/restore")
def restore_assessment(
    id: str, caller: CurrentCaller, deletion: DeletionServiceDep, service: AssessmentServiceDep
) -> Assessment:
    deletion.restore_record(caller, tables.Assessment, id)
    return Assessment.from_row(service.get_assessment_row(caller, id))
