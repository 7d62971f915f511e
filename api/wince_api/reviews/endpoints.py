from typing import Annotated

from fastapi import APIRouter

from wince_api.auth.dependencies import CurrentCaller
from wince_api.common.pagination import Items
from wince_api.http.dependencies import IdempotencyKey, inject_service
from wince_api.reviews.schemas import NewReview, Retraction, Review
from wince_api.reviews.service import ReviewService

router = APIRouter(tags=["reviews"])
ReviewServiceDep = Annotated[ReviewService, inject_service(ReviewService)]


@router.post("/assessments/{id}/reviews", status_code=201)
def add_review(
    id: str, body: NewReview, caller: CurrentCaller, service: ReviewServiceDep, idempotency_key: IdempotencyKey = None
) -> Review:
    """Add a review. Earlier reviews are kept. Requires a vet of the farm."""
    return service.add_review(caller, id, body, idempotency_key)


@router.post("/reviews/{id}/retract")
def retract_review(id: str, caller: CurrentCaller, service: ReviewServiceDep, body: Retraction | None = None) -> Review:
    """Undo a review's effects. It stays in the record. Requires its author or a vet of the farm."""
    return service.retract_review(caller, id, body.reason if body else None)


@router.get("/assessments/{id}/reviews")
def list_reviews(id: str, caller: CurrentCaller, service: ReviewServiceDep) -> Items[Review]:
    return Items(items=service.list_assessment_reviews(caller, id))


@router.get("/animals/{id}/reviews")
def list_animal_reviews(id: str, caller: CurrentCaller, service: ReviewServiceDep) -> Items[Review]:
    """List the reviews of all the animal's assessments, oldest first."""
    return Items(items=service.list_animal_reviews(caller, id))
