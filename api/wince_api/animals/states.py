"""The leading state of an animal: its case if it has a current one, and otherwise its latest verdict."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session, defer, lazyload

from wince_api.animals.schemas import AnimalState
from wince_api.clinical import schemas
from wince_api.clinical.summaries import (
    CASE_LOAD_OPTIONS,
    select_from_latest_assessment,
    select_from_latest_case,
    summarize_cases,
)
from wince_api.database.tables import Animal, Assessment, Case


def load_animal_states(session: Session, animal_ids: list[str]) -> dict[str, AnimalState]:
    """Map each of `animal_ids` to its state. The number of queries is constant."""
    statement = select(
        Animal.id,
        select_from_latest_assessment(Assessment.captured_at).label("last_captured_at"),
        select_from_latest_assessment(Assessment.id, Assessment.effective_verdict.is_not(None)).label("assessment_id"),
        select_from_latest_case(Case.id).label("case_id"),
    )
    animals = session.execute(statement.where(Animal.id.in_(animal_ids))).all()
    case_query = select(Case).where(Case.id.in_([row.case_id for row in animals])).options(*CASE_LOAD_OPTIONS)
    cases = {case.id: case for case in summarize_cases(session, session.scalars(case_query).all())}
    positive_ids = _load_positive_ids(session, cases.values())
    assessment_ids = [row.assessment_id for row in animals] + [case.assessment_id for case in cases.values()]
    assessment_ids += positive_ids.values()
    assessment_query = select(Assessment).where(Assessment.id.in_(assessment_ids))
    assessment_rows = session.scalars(assessment_query.options(defer(Assessment.result), lazyload("*")))
    assessments = {row.id: row for row in assessment_rows}

    states = {}
    for animal in animals:
        case, leading = cases.get(animal.case_id), assessments.get(animal.assessment_id)
        if case and not case.closed_at:
            leading = assessments.get(positive_ids.get(animal.id, case.assessment_id))
        elif case and case.closed_at and leading and leading.captured_at > case.closed_at:
            case = None
        states[animal.id] = AnimalState.model_validate(
            {"case": case, "last_captured_at": animal.last_captured_at, "assessment_id": leading and leading.id}
            | {name: getattr(leading, name, None) for name in ("effective_verdict", "verdict_source", "captured_at")}
        )
    return states


def _load_positive_ids(session: Session, cases: Iterable[schemas.Case]) -> dict[str, str]:
    """Map an animal to its latest assessment with signs, if its active case has signs but leads with a concern."""
    animal_ids = [
        case.animal_id
        for case in cases
        if not case.closed_at and "pain_signs" in case.causes and case.effective_verdict != "pain_signs"
    ]
    positive_id = select_from_latest_assessment(Assessment.id, Assessment.effective_verdict == "pain_signs")
    return dict(session.execute(select(Animal.id, positive_id).where(Animal.id.in_(animal_ids))).all())
