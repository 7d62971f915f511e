"""An animal's baseline: the median of its earlier scores in which neither a model nor a vet saw signs of pain."""

from statistics import median

from sqlalchemy import select
from sqlalchemy.orm import Session, aliased

from wince_api.database.functions import subtract_day
from wince_api.database.tables import Assessment

MIN_BASELINE_SCORES, MAX_BASELINE_SCORES = 3, 10


def compute_baselines(session: Session, assessment_ids: list[str]) -> dict[str, float]:
    """Map each of `assessment_ids` to its animal's baseline a day before its capture, if it has one. One query."""
    earlier = aliased(Assessment)
    scores = select(earlier.score).where(
        earlier.animal_id == Assessment.animal_id,
        earlier.farm_id == Assessment.farm_id,
        earlier.captured_at <= subtract_day(Assessment.captured_at),
        earlier.deleted_at.is_(None),
        earlier.score.is_not(None),
        earlier.verdict != "pain_signs",
        earlier.effective_verdict != "pain_signs",
    )
    scores = scores.order_by(earlier.captured_at.desc(), earlier.id.desc()).limit(1)
    # SQLite has no lateral join, so each score is a scalar subquery.
    columns = [scores.offset(index).scalar_subquery() for index in range(MAX_BASELINE_SCORES)]
    baselines = {}
    for row in session.execute(select(Assessment.id, *columns).where(Assessment.id.in_(assessment_ids))):
        if len(values := [score for score in row[1:] if score is not None]) >= MIN_BASELINE_SCORES:
            baselines[row.id] = round(median(values), 3)
    return baselines
