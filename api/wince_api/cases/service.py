"""Reads cases, and changes them by adding reviews."""

from collections.abc import Sequence
from typing import get_args

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import Session

from wince_api.assessments import schemas as assessment_schemas
from wince_api.auth.caller import Caller
from wince_api.auth.roles import Permission
from wince_api.cases.schemas import CaseClosure, CaseDetail, CaseQuery, Recheck
from wince_api.clinical import schemas
from wince_api.clinical.subject import Subject
from wince_api.clinical.summaries import CASE_LOAD_OPTIONS, summarize_cases
from wince_api.common.errors import ApiError, require_found
from wince_api.common.pagination import Page, paginate
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Assessment, Case, Review
from wince_api.reviews import schemas as review_schemas
from wince_api.reviews.service import ReviewService

MAX_CASE_ASSESSMENTS = 50


class CaseService:
    def __init__(self, session_factory: SessionFactory, reviews: ReviewService) -> None:
        self._session_factory, self._reviews = session_factory, reviews

    def list_cases(self, caller: Caller, query: CaseQuery) -> Page[schemas.Case]:
        """Return a page of the cases that match `query`, by descending opening time."""
        states = [state for state in get_args(schemas.CaseState) if query.state in (None, state)]
        if query.active or query.recheck_due:
            states = [state for state in states if state != "closed"]
        conditions: list[ColumnElement[bool]] = [Case.is_recheck_due.expression] if query.recheck_due else []
        if query.animal_id:
            conditions.append(Case.animal_id == query.animal_id)
        with self._session_factory() as session:
            if query.assessment_id:
                subject = Subject.from_row(caller.load_assessment(session, query.assessment_id))
                conditions.append(subject.build_condition(Case))
            if query.animal_id or query.assessment_id:
                statements = [caller.select_cases(query.farm).where(Case.state.in_(states), *conditions)]
            else:
                statements = [
                    caller.select_cases(farm_id).where(Case.state == state, *conditions)
                    for farm_id in caller.list_farm_ids(query.farm)
                    for state in states
                ]
            page = paginate(session, statements, Case.opened_at, query, lambda row: row, load_options=CASE_LOAD_OPTIONS)
            return Page(items=summarize_cases(session, page.items), next_cursor=page.next_cursor)

    def get_case(self, caller: Caller, case_id: str) -> CaseDetail:
        with self._session_factory() as session:
            case = _load_case(session, caller, case_id)
            [summary] = summarize_cases(session, [case])
            before, after = _find_comparison(session, case)
            is_member = (Assessment.id == case.assessment_id) | (Assessment.modified_at >= case.opened_at)
            assessments = _load_assessments(session, case, is_member, limit=MAX_CASE_ASSESSMENTS)
            return CaseDetail(
                **dict(summary),
                before=assessment_schemas.Assessment.from_row(before),
                after=assessment_schemas.Assessment.from_row(after) if after else None,
                assessments=[assessment_schemas.Assessment.from_row(row, brief=True) for row in assessments],
                reviews=[review_schemas.Review.model_validate(row) for row in _load_reviews(session, case)],
            )

    def close_case(self, caller: Caller, case_id: str, closure: CaseClosure) -> CaseDetail:
        """Close the case. Any role may, because a farm may have no vet. Repeating the request has no effect."""
        with self._session_factory.begin() as session:
            case = _lock_case(session, caller, case_id)
            if case.outcome != closure.outcome:
                self._add_review(session, caller, case, closure)
        return self.get_case(caller, case_id)

    def schedule_recheck(self, caller: Caller, case_id: str, recheck: Recheck) -> CaseDetail:
        """Set the recheck date. Repeating the request has no effect."""
        with self._session_factory.begin() as session:
            case = _lock_case(session, caller, case_id)
            caller.get_farm(case.farm_id, Permission.REVIEW)
            saved_notes = [row.notes for row in _load_reviews(session, case) if row.recheck_at == recheck.recheck_at]
            if case.recheck_at != recheck.recheck_at or (recheck.notes and recheck.notes not in saved_notes):
                self._add_review(session, caller, case, recheck)
        return self.get_case(caller, case_id)

    def _add_review(self, session: Session, caller: Caller, case: Case, change: CaseClosure | Recheck) -> None:
        if case.closed_at:
            raise ApiError("conflict", f"Case {case.id} is already closed, with the outcome {case.outcome}.")
        self._reviews.insert_review(session, caller, case.assessment, review_schemas.NewReview(**change.model_dump()))


def _lock_case(session: Session, caller: Caller, case_id: str) -> Case:
    """Acquire `lock_farm` for the case's farm, and then load it."""
    statement = caller.select_cases().filter_by(id=case_id).with_only_columns(Case.farm_id)
    lock_farm(session, require_found(session.scalar(statement), "case", case_id))
    return _load_case(session, caller, case_id)


def _load_case(session: Session, caller: Caller, case_id: str) -> Case:
    return require_found(session.scalar(caller.select_cases().filter_by(id=case_id)), "case", case_id)


def _find_comparison(session: Session, case: Case) -> tuple[Assessment, Assessment | None]:
    """Return the captures before and after the treatment. Without one, compare with the case's leading capture."""
    before = case.assessment
    is_later: ColumnElement[bool] = true()
    if case.treated_at:
        is_earlier = (Assessment.created_at <= case.treated_at) & (Assessment.modified_at >= case.opened_at)
        rows = _load_assessments(session, case, is_earlier & Assessment.had_signs, limit=1)
        [before] = rows or _load_assessments(session, case, is_earlier, limit=1) or [before]
        is_later = Assessment.created_at > case.treated_at
    is_after = is_later & (Assessment.captured_at > before.captured_at) & (Assessment.status == "done")
    return before, next(iter(_load_assessments(session, case, is_after, limit=1)), None)


def _load_assessments(session: Session, case: Case, condition: ColumnElement[bool], limit: int) -> Sequence[Assessment]:
    """Load the subject's latest assessments that match `condition` and were uploaded before `case` was closed."""
    statement = select(Assessment).where(Subject.from_row(case).build_condition(Assessment), condition)
    statement = statement.filter_by(deleted_at=None).order_by(Assessment.captured_at.desc()).limit(limit)
    return session.scalars(statement.where(Assessment.created_at <= case.closed_at if case.closed_at else true())).all()


def _load_reviews(session: Session, case: Case) -> Sequence[Review]:
    """Load the reviews from the period of `case`, and all those of its leading assessment, oldest first."""
    is_in_period = Review.created_at >= case.opened_at
    if case.closed_at:
        is_in_period &= Review.created_at <= case.closed_at
    statement = select(Review).join(Assessment).where(Subject.from_row(case).build_condition(Assessment))
    statement = statement.where(Assessment.deleted_at.is_(None), is_in_period | (Assessment.id == case.assessment_id))
    return session.scalars(statement.order_by(Review.created_at)).all()
