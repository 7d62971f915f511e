"""Adds, retracts and lists reviews. No review is ever removed or rewritten, and lists are oldest first."""

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from wince_api.auth.caller import Caller
from wince_api.auth.roles import Permission
from wince_api.clinical.tracker import CaseTracker
from wince_api.common.errors import ApiError, require_found
from wince_api.database import tables
from wince_api.database.engine import SessionFactory
from wince_api.notifications.events import CaseEvents
from wince_api.reviews.schemas import NewReview, Review


class ReviewService:
    def __init__(self, session_factory: SessionFactory, tracker: CaseTracker, events: CaseEvents) -> None:
        self._session_factory, self._tracker, self._events = session_factory, tracker, events

    def add_review(
        self, caller: Caller, assessment_id: str, review: NewReview, idempotency_key: str | None = None
    ) -> Review:
        """Store `review`. If the caller has used `idempotency_key` for the same request, return that review."""
        fields = review.model_dump() | {"assessment_id": assessment_id}
        with self._session_factory.begin() as session:
            assessment = caller.lock_assessment(session, assessment_id)
            caller.get_farm(assessment.farm_id, Permission.REVIEW)
            author = {"person_id": caller.person_id, "idempotency_key": idempotency_key}
            if idempotency_key and (row := session.scalar(select(tables.Review).filter_by(**author))):
                if any(getattr(row, name) != value for name, value in fields.items()):
                    message = f"The idempotency key {idempotency_key!r} was used for a different review."
                    raise ApiError("idempotency_conflict", message)
                return Review.model_validate(row)
            row = self.insert_review(session, caller, assessment, review, idempotency_key)
        return Review.model_validate(row)

    def insert_review(
        self,
        session: Session,
        caller: Caller,
        assessment: tables.Assessment,
        review: NewReview,
        idempotency_key: str | None = None,
    ) -> tables.Review:
        """Store, apply and announce `review`. `session` must hold `lock_farm`. No permission is checked."""
        row = tables.Review(**review.model_dump(), assessment_id=assessment.id, model_verdict=assessment.verdict)
        row.person_id, row.person_name, row.idempotency_key = caller.person_id, caller.name, idempotency_key
        session.add(row)
        self._tracker.record_changes(session, assessment)
        self._events.handle_review_added(session, row, assessment)
        return row

    def retract_review(self, caller: Caller, review_id: str, reason: str | None) -> Review:
        """Mark the review as retracted, which undoes its effects. Requires its author or a vet. Idempotent."""
        is_visible = caller.select_assessments().where(tables.Assessment.id == tables.Review.assessment_id).exists()
        with self._session_factory.begin() as session:
            statement = select(tables.Review).where(tables.Review.id == review_id, is_visible)
            row = require_found(session.scalar(statement), "review", review_id)
            assessment = caller.lock_assessment(session, row.assessment_id)
            if row.person_id != caller.person_id:
                caller.get_farm(assessment.farm_id, Permission.REVIEW)
            session.refresh(row)
            if row.retracted_at is None:
                row.retracted_at, row.retracted_by_name = tables.get_current_time(), caller.name
                row.retraction_reason = reason
                self._tracker.record_changes(session, assessment)
                self._events.handle_review_retracted(session, row, assessment, caller.person_id)
        return Review.model_validate(row)

    def list_reviews(self, caller: Caller, assessment_ids: list[str]) -> list[Review]:
        """Return the reviews of those `assessment_ids` that the caller may access."""
        return self._load_reviews(caller, tables.Assessment.id.in_(assessment_ids))

    def list_assessment_reviews(self, caller: Caller, assessment_id: str) -> list[Review]:
        with self._session_factory() as session:
            caller.load_assessment(session, assessment_id)
        return self.list_reviews(caller, [assessment_id])

    def list_animal_reviews(self, caller: Caller, animal_id: str) -> list[Review]:
        with self._session_factory() as session:
            caller.load_animal(session, animal_id)
        return self._load_reviews(caller, tables.Assessment.animal_id == animal_id)

    def _load_reviews(self, caller: Caller, assessment_condition: ColumnElement[bool]) -> list[Review]:
        assessment_ids = caller.select_assessments().where(assessment_condition).with_only_columns(tables.Assessment.id)
        statement = select(tables.Review).where(tables.Review.assessment_id.in_(assessment_ids))
        with self._session_factory() as session:
            return [Review.model_validate(row) for row in session.scalars(statement.order_by(tables.Review.created_at))]
