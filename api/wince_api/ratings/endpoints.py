from typing import Annotated

from fastapi import APIRouter, Query

from wince.scales import Scale
from wince_api.auth.dependencies import CurrentCaller
from wince_api.common.pagination import Items, Page
from wince_api.http.dependencies import inject_service
from wince_api.ratings.schemas import (
    NewAnimalRating,
    NewAssessmentRating,
    Rating,
    RatingList,
    RatingSheet,
    UnratedAssessment,
    UnratedQuery,
)
from wince_api.ratings.service import RatingService

router = APIRouter(tags=["grimace scores"])
RatingServiceDep = Annotated[RatingService, inject_service(RatingService)]


@router.get("/scales")
def list_scales(service: RatingServiceDep) -> Items[Scale]:
    return Items(items=service.list_scales())


@router.get("/scoring-queue", name="list_unscored")
def list_unrated_assessments(
    query: Annotated[UnratedQuery, Query()], caller: CurrentCaller, service: RatingServiceDep
) -> Page[UnratedAssessment]:
    """List the assessments that the calling vet has not scored, without their results."""
    return service.list_unrated_assessments(caller, query)


@router.get("/assessments/{id}/scores", name="get_score_sheet")
def get_rating_sheet(id: str, caller: CurrentCaller, service: RatingServiceDep) -> RatingSheet:
    return service.get_rating_sheet(caller, id)


@router.post("/assessments/{id}/scores", name="score_assessment", status_code=201)
def rate_assessment(id: str, body: NewAssessmentRating, caller: CurrentCaller, service: RatingServiceDep) -> Rating:
    """Score an assessment, once for each scale. Requires a vet of the farm."""
    return service.rate_assessment(caller, id, body)


@router.get("/animals/{id}/scores", name="list_animal_scores")
def list_animal_ratings(id: str, caller: CurrentCaller, service: RatingServiceDep) -> RatingList:
    """List the scores that were given to the animal directly, without an assessment."""
    return service.list_animal_ratings(caller, id)


@router.post("/animals/{id}/scores", name="score_animal", status_code=201)
def rate_animal(id: str, body: NewAnimalRating, caller: CurrentCaller, service: RatingServiceDep) -> Rating:
    """Score an animal, once for each scale and occasion. Requires a vet of the farm."""
    return service.rate_animal(caller, id, body)
