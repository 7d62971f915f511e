"""Converts `Case` rows to responses, with a number of queries that does not depend on the number of rows."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, ScalarSelect, select
from sqlalchemy.orm import InstrumentedAttribute, Session, joinedload

from wince_api.clinical import schemas
from wince_api.clinical.verdicts import CONCLUSIVE_VERDICTS
from wince_api.database.tables import Alert, Animal, Assessment, Case

CASE_LOAD_OPTIONS = [joinedload(Case.assessment).defer(Assessment.result).lazyload("*")]


def select_from_latest_assessment(
    column: InstrumentedAttribute[Any], *conditions: ColumnElement[bool]
) -> ScalarSelect[Any]:
    """Select `column` of the last captured assessment that matches `conditions`, correlated with `Animal`."""
    statement = select(column).where(
        Assessment.animal_id == Animal.id, Assessment.farm_id == Animal.farm_id, Assessment.deleted_at.is_(None)
    )
    statement = statement.where(*conditions).order_by(Assessment.captured_at.desc(), Assessment.id.desc())
    return statement.limit(1).correlate(Animal).scalar_subquery()


def select_from_latest_case(column: InstrumentedAttribute[Any]) -> ScalarSelect[Any]:
    """Select `column` of the last opened case, correlated with `Animal`."""
    statement = select(column).where(Case.animal_id == Animal.id).order_by(Case.opened_at.desc())
    return statement.limit(1).correlate(Animal).scalar_subquery()


def _load_usable_capture_times(session: Session, animal_ids: Iterable[str]) -> dict[str, datetime | None]:
    """Map each of `animal_ids` to the time of its last capture that is unfinished, comparable or conclusive."""
    is_usable = Assessment.status.in_(["queued", "running"]) | Assessment.score.is_not(None)
    is_usable |= Assessment.effective_verdict.in_(CONCLUSIVE_VERDICTS)
    statement = select(Animal.id, select_from_latest_assessment(Assessment.captured_at, is_usable))
    return dict(session.execute(statement.where(Animal.id.in_(animal_ids))).all())


def summarize_cases(session: Session, rows: Sequence[Case]) -> list[schemas.Case]:
    animal_ids = [row.animal_id for row in rows if row.animal_id]
    capture_times = _load_usable_capture_times(session, animal_ids)
    is_subject = Alert.animal_id.in_(animal_ids) | Alert.assessment_id.in_([row.assessment_id for row in rows])
    alerts = select(Alert.id, Alert.animal_id, Alert.assessment_id).where(is_subject, Alert.acknowledged_at.is_(None))
    alert_ids = {alert.animal_id or alert.assessment_id: alert.id for alert in session.execute(alerts)}
    return [
        _summarize_case(row, alert_ids.get(row.animal_id or row.assessment_id), capture_times.get(row.animal_id or ""))
        for row in rows
    ]


def _summarize_case(row: Case, alert_id: str | None, last_captured_at: datetime | None) -> schemas.Case:
    animal, assessment = row.animal, row.assessment
    is_filmed = bool(last_captured_at and row.recheck_at and last_captured_at >= row.recheck_at)
    derived_fields = {
        "farm": row.farm.name,
        "animal": animal and animal.tag,
        "animal_name": animal and animal.name,
        "pen": animal and animal.pen,
        "species": assessment.species,
        "causes": ["pain_signs"] * row.has_signs + ["concern"] * bool(row.concern),
        "needs_examination": row.has_unanswered_signs or row.has_unanswered_concern,
        "needs_filming": row.is_recheck_due and not is_filmed,
        "captured_at": assessment.captured_at,
        "effective_verdict": assessment.effective_verdict,
        "thumbnail_url": None,
        "alert_id": None if row.closed_at else alert_id,
    }
    row_fields = {name: getattr(row, name) for name in schemas.Case.model_fields if name not in derived_fields}
    return schemas.Case.model_validate(row_fields | derived_fields)
