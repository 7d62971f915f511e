"""Builds a farm's herd report from the effective verdicts and the cases. The number of queries is constant."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from statistics import median
from typing import Any

from sqlalchemy import Row
from sqlalchemy.orm import Session

from wince_api.auth.caller import Caller
from wince_api.clinical.episode import DEPARTURE_OUTCOMES
from wince_api.clinical.summaries import select_from_latest_assessment, select_from_latest_case
from wince_api.clinical.verdicts import CONCLUSIVE_VERDICTS
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Animal, Assessment, Case, Farm, get_current_time
from wince_api.reports import schemas

MAX_UNFILMED_ANIMALS = 200
AnimalRow = Row[*tuple[Any, ...]]  # the columns that `_load_animals` selects


class ReportService:
    def __init__(self, session_factory: SessionFactory) -> None:
        self._session_factory = session_factory

    def build_report(self, caller: Caller, farm: str, query: schemas.ReportQuery) -> schemas.HerdReport:
        with self._session_factory() as session:
            farm_row = session.get_one(Farm, caller.get_farm(farm).id)
            week_starts = _list_week_starts(farm_row, query.weeks)
            animals = _load_animals(session, caller, farm_row.id)
            weeks, pens = _compute_prevalence(session, caller, farm_row.id, week_starts, animals)
            case_counts, first_review = _summarize_cases(session, caller, farm_row.id, week_starts[0])
        herd = [animal for animal in animals if not _has_departed(animal)]
        return schemas.HerdReport(
            farm=farm_row.name,
            time_zone=farm_row.zone.key,
            since=week_starts[0],
            herd_size=len(herd),
            weeks=weeks,
            pens=pens,
            cases=case_counts,
            first_review=first_review,
            not_filmed=_find_unfilmed(herd, get_current_time() - timedelta(days=query.not_filmed_days)),
        )


def _list_week_starts(farm: Farm, week_count: int) -> list[datetime]:
    """Return the farm's local midnight on each of the last `week_count` Mondays, oldest first."""
    today = get_current_time().astimezone(farm.zone).date()
    mondays = (today - timedelta(days=today.weekday(), weeks=index) for index in reversed(range(week_count)))
    return [datetime.combine(monday, time(), farm.zone) for monday in mondays]


def _load_animals(session: Session, caller: Caller, farm_id: str) -> Sequence[AnimalRow]:
    statement = caller.select_animals(farm_id).with_only_columns(
        *(Animal.id, Animal.tag, Animal.name, Animal.species, Animal.pen),
        select_from_latest_assessment(Assessment.captured_at).label("last_captured_at"),
        select_from_latest_case(Case.outcome).label("outcome"),
        select_from_latest_case(Case.closed_at).label("closed_at"),
    )
    return session.execute(statement.order_by(Animal.tag_key)).all()


def _has_departed(animal: AnimalRow) -> bool:
    """Whether the animal's last case says that it left the herd, and it has not been filmed since."""
    return bool(animal.outcome in DEPARTURE_OUTCOMES and animal.last_captured_at <= animal.closed_at)


def _compute_prevalence(
    session: Session, caller: Caller, farm_id: str, week_starts: list[datetime], animals: Sequence[AnimalRow]
) -> tuple[list[schemas.WeekPrevalence], list[schemas.PenPrevalence]]:
    """Count each animal once for a week or pen, as with signs if any of its captures there has them."""
    statement = caller.select_assessments(farm_id).where(
        Assessment.effective_verdict.in_(CONCLUSIVE_VERDICTS), Assessment.captured_at >= week_starts[0]
    )
    columns = Assessment.id, Assessment.animal_id, Assessment.captured_at, Assessment.effective_verdict
    pens_by_animal = {animal.id: animal.pen for animal in animals}
    # Each group maps an animal to whether it had signs.
    weeks: list[dict[str, bool]] = [{} for _ in week_starts]
    pens: dict[str | None, dict[str, bool]] = defaultdict(dict)
    for row_id, animal_id, captured_at, verdict in session.execute(statement.with_only_columns(*columns)):
        key = animal_id or row_id
        for group in (weeks[bisect_right(week_starts, captured_at) - 1], pens[pens_by_animal.get(animal_id)]):
            group[key] = group.get(key, False) or verdict == "pain_signs"
    return [
        schemas.WeekPrevalence(week_start=start.date(), **_count_animals(group))
        for start, group in zip(week_starts, weeks, strict=True)
    ], [
        schemas.PenPrevalence(pen=pen, **_count_animals(pens[pen]))
        for pen in sorted(pens, key=lambda pen: (pen is None, pen))
    ]


def _count_animals(group: dict[str, bool]) -> dict[str, int]:
    return {"animal_count": len(group), "with_signs_count": sum(group.values())}


def _summarize_cases(
    session: Session, caller: Caller, farm_id: str, since: datetime
) -> tuple[schemas.CaseCounts, schemas.FirstReviewTimes]:
    columns = Case.state, Case.opened_at, Case.first_reviewed_at, Case.is_recheck_due.label("is_recheck_due")
    statement = caller.select_cases(farm_id).with_only_columns(*columns)
    active = session.execute(statement.where(Case.closed_at.is_(None))).all()
    closed = session.execute(statement.where(Case.closed_at >= since)).all()
    delays_h = [
        (case.first_reviewed_at - case.opened_at) / timedelta(hours=1)
        for case in (*active, *closed)
        if case.first_reviewed_at and since <= case.opened_at < case.first_reviewed_at
    ]
    counts = schemas.CaseCounts(
        open=sum(case.state == "open" for case in active),
        under_treatment=sum(case.state == "under_treatment" for case in active),
        recheck_due=sum(case.is_recheck_due for case in active),
        closed=len(closed),
    )
    return counts, schemas.FirstReviewTimes(
        median_hours=round(median(delays_h), 1) if delays_h else None,
        reviewed_count=len(delays_h),
        waiting_count=sum(case.first_reviewed_at is None for case in active),
    )


def _find_unfilmed(herd: Sequence[AnimalRow], cutoff: datetime) -> schemas.UnfilmedAnimals:
    """Return the animals without a capture since `cutoff`. Those that were never filmed come first."""
    never_filmed = [animal for animal in herd if animal.last_captured_at is None]
    overdue = [animal for animal in herd if animal.last_captured_at and animal.last_captured_at < cutoff]
    rows = never_filmed + sorted(overdue, key=lambda animal: animal.last_captured_at)
    animals = [schemas.UnfilmedAnimal.model_validate(row) for row in rows[:MAX_UNFILMED_ANIMALS]]
    return schemas.UnfilmedAnimals(count=len(rows), animals=animals)
