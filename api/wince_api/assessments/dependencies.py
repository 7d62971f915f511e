"""Dependencies for the routes under `/assessments/{id}`."""

from typing import Annotated

from fastapi import Depends

from wince_api.assessments.service import AssessmentService
from wince_api.auth.dependencies import CurrentCaller
from wince_api.database.tables import Assessment
from wince_api.http.dependencies import inject_service

AssessmentServiceDep = Annotated[AssessmentService, inject_service(AssessmentService)]


def load_requested_assessment(id: str, caller: CurrentCaller, service: AssessmentServiceDep) -> Assessment:
    """Load the assessment in the path parameter `id`. Raises `not_found` unless the caller may access it."""
    return service.get_assessment_row(caller, id)


RequestedAssessment = Annotated[Assessment, Depends(load_requested_assessment)]
