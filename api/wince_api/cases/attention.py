"""The attention list: the cases that need a vet now, and recent warnings that open no case."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from wince_api.animals.baselines import compute_baselines
from wince_api.auth.caller import Caller
from wince_api.cases.schemas import AttentionCause, AttentionItem
from wince_api.clinical.summaries import CASE_LOAD_OPTIONS
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Assessment, Case, Review, get_current_time

WARNING_PERIOD = timedelta(days=7)
MIN_SCORE_RISE = 0.2
MIN_CONSECUTIVE_INCONCLUSIVE = 2
CAUSES_BY_URGENCY: tuple[AttentionCause, ...] = get_args(AttentionCause)


class RecentResult(NamedTuple):
    """The columns of an assessment that the warnings depend on."""

    id: str
    animal_id: str
    created_at: datetime
    effective_verdict: str | None
    review_verdict: str | None
    score: float | None


class AttentionService:
    def __init__(self, session_factory: SessionFactory) -> None:
        self._session_factory = session_factory

    def list_attention_items(self, caller: Caller, farm: str | None) -> list[AttentionItem]:
        """Return an item for each animal or untagged capture with a cause, most urgent first, in five queries."""
        active_cases = caller.select_cases(farm).where(Case.state.in_(["open", "under_treatment"]))
        with self._session_factory() as session:
            rows = session.scalars(active_cases.options(*CASE_LOAD_OPTIONS))
            cases = {case.animal_id or case.assessment_id: case for case in rows}
            # For each subject, maps a cause to the assessment that shows it.
            causes: dict[str, dict[AttentionCause, str]] = defaultdict(dict)
            for key, case in cases.items():
                for cause in _list_case_causes(case):
                    causes[key][cause] = case.assessment_id
            for cause, result in _iter_warnings(session, caller, farm):
                causes[result.animal_id][cause] = result.id
            leading_ids = {key: next(iter(ids_by_cause.values())) for key, ids_by_cause in causes.items()}
            assessments = {case.assessment_id: case.assessment for case in cases.values()}
            statement = select(Assessment).where(Assessment.id.in_(set(leading_ids.values()) - assessments.keys()))
            assessments |= {row.id: row for row in session.scalars(statement.options(defer(Assessment.result)))}
            items = [
                _build_item(assessments[assessment_id], list(causes[key]), cases.get(key))
                for key, assessment_id in leading_ids.items()
                if assessment_id in assessments  # It may have been purged since the first query.
            ]
        return sorted(items, key=_get_urgency_key)


def _list_case_causes(case: Case) -> list[AttentionCause]:
    flags: dict[AttentionCause, bool] = {
        "pain_signs": case.has_unanswered_signs and not case.is_backlog,
        "concern": case.has_unanswered_concern,
        "recheck_due": case.is_recheck_due,
    }
    return [cause for cause, is_set in flags.items() if is_set]


def _iter_warnings(session: Session, caller: Caller, farm: str | None) -> Iterator[tuple[AttentionCause, RecentResult]]:
    """Yield each warning with the result that shows it, the more urgent cause first."""
    histories = _load_unanswered_results(session, caller, farm)
    latest_scored = (next((row for row in rows if row.score is not None), None) for rows in histories)
    candidates = [
        (row, row.score)
        for row in latest_scored
        if row and row.score and row.score >= MIN_SCORE_RISE and row.review_verdict != "no_pain_signs"
    ]
    baselines = compute_baselines(session, [row.id for row, _ in candidates])
    for row, score in candidates:
        if row.id in baselines and score - baselines[row.id] >= MIN_SCORE_RISE:
            yield "rise_over_baseline", row
    for rows in histories:
        verdicts = [row.effective_verdict or "inconclusive" for row in rows[:MIN_CONSECUTIVE_INCONCLUSIVE]]
        if verdicts.count("inconclusive") == MIN_CONSECUTIVE_INCONCLUSIVE:
            yield "repeated_inconclusive", rows[0]


def _load_unanswered_results(session: Session, caller: Caller, farm: str | None) -> list[list[RecentResult]]:
    """Return each animal's finished uploads since `WARNING_PERIOD` and since its last examination, newest first."""
    since, visible = get_current_time() - WARNING_PERIOD, caller.select_assessments(farm)
    is_answer = (Review.examined | Review.outcome.is_not(None)) & Review.retracted_at.is_(None)
    answers = select(Assessment.animal_id, Review.created_at).join_from(Review, Assessment).order_by(Review.created_at)
    answers = answers.where(Review.created_at >= since, is_answer, Assessment.deleted_at.is_(None))
    # The concatenation makes the planner start from the recent reviews, not from the farms' whole history.
    answers = answers.where((Assessment.farm_id + "").in_(caller.list_farm_ids(farm)))
    answer_times = {row.animal_id: row.created_at for row in session.execute(answers)}

    columns = [getattr(Assessment, name) for name in RecentResult._fields]
    statement = visible.with_only_columns(*columns, Assessment.captured_at, Assessment.raises_alerts)
    statement = statement.where(Assessment.created_at >= since, Assessment.status.in_(["done", "failed"]))
    histories = defaultdict(list)
    for row in sorted(session.execute(statement), key=lambda row: row.captured_at, reverse=True):
        is_backlog = row.captured_at < since and not row.raises_alerts
        if row.animal_id and not is_backlog and row.created_at > answer_times.get(row.animal_id, since):
            histories[row.animal_id].append(RecentResult(*row[: len(columns)]))
    return list(histories.values())


def _build_item(row: Assessment, causes: list[AttentionCause], case: Case | None) -> AttentionItem:
    return AttentionItem(
        farm=row.farm.name,
        animal=row.animal.tag if row.animal else None,
        animal_id=row.animal_id,
        animal_name=row.animal_name,
        species=row.species,
        case_id=case.id if case else None,
        causes=causes,
        assessment_id=row.id,
        captured_at=row.captured_at,
        effective_verdict=row.effective_verdict,
        concern=case.concern if case and case.has_unanswered_concern else None,
    )


def _get_urgency_key(item: AttentionItem) -> tuple[int, int, float]:
    return CAUSES_BY_URGENCY.index(item.causes[0]), -len(item.causes), -item.captured_at.timestamp()
