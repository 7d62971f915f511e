"""Reads assessments."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session, defer

from wince_api.animals.repository import build_identifier_condition
from wince_api.assessments.notifier import CompletionNotifier
from wince_api.assessments.schemas import Assessment, HistoryFilters, HistoryQuery
from wince_api.auth.caller import Caller
from wince_api.common.pagination import MAX_PAGE_SIZE, Page, paginate
from wince_api.common.shutdown import ShutdownDeadline
from wince_api.database import tables
from wince_api.database.engine import SessionFactory

RECHECK_INTERVAL_S = 2  # A deletion or a shutdown sends no notification, so waiters also poll.


class AssessmentService:
    def __init__(
        self,
        session_factory: SessionFactory,
        notifier: CompletionNotifier,
        shutdown_deadline: ShutdownDeadline,
    ) -> None:
        self._session_factory = session_factory
        self._notifier, self._shutdown_deadline = notifier, shutdown_deadline

    def get_assessment_row(self, caller: Caller, assessment_id: str) -> tables.Assessment:
        with self._session_factory() as session:
            return caller.load_assessment(session, assessment_id)

    async def wait_for_assessment(self, caller: Caller, assessment_id: str, timeout_s: float) -> Assessment:
        """Return the assessment when it finishes or after `timeout_s`. A shutdown ends a finite timeout early."""
        deadline = time.monotonic() + timeout_s
        with self._notifier.watch_assessment(assessment_id) as finished_event:
            while True:
                row = await asyncio.to_thread(self.get_assessment_row, caller, assessment_id)
                assessment, remaining_s = Assessment.from_row(row), deadline - time.monotonic()
                is_interrupted = self._shutdown_deadline.has_started and math.isfinite(remaining_s)
                if assessment.is_finished or remaining_s <= 0 or is_interrupted:
                    return assessment
                with suppress(TimeoutError):
                    await asyncio.wait_for(finished_event.wait(), min(remaining_s, RECHECK_INTERVAL_S))

    def find_by_idempotency_keys(self, caller: Caller, idempotency_keys: list[str]) -> dict[str, str | None]:
        """Map each used key to its assessment's id, or to None if that is deleted. Retryable failures are omitted."""
        table = tables.Assessment
        statement = caller.select_own_assessments().where(table.idempotency_key.in_(idempotency_keys))
        statement = statement.options(defer(table.result))
        with self._session_factory() as session:
            rows = [row for row in session.scalars(statement) if row.deleted_at or not row.is_retryable]
        return {str(row.idempotency_key): None if row.deleted_at else row.id for row in rows}

    def list_assessments(
        self, caller: Caller, query: HistoryQuery, *conditions: ColumnElement[bool]
    ) -> Page[Assessment]:
        """Return a page of the assessments that match `query` and `conditions`, by descending capture time."""
        build_item = partial(Assessment.from_row, brief=query.brief)
        with self._session_factory() as session:
            partitions = _select_partitions(session, caller, query, query.deleted)
            statements = [statement.where(*conditions) for statement in partitions]
            return paginate(session, statements, tables.Assessment.captured_at, query, build_item)

    def iter_pages(self, caller: Caller, filters: HistoryFilters) -> Iterator[list[Assessment]]:
        """Yield all the assessments that match `filters`, a page at a time."""
        query = HistoryQuery(**filters.model_dump(), limit=MAX_PAGE_SIZE)
        while True:
            page = self.list_assessments(caller, query)
            yield page.items
            if page.next_cursor is None:
                return
            query.cursor = page.next_cursor

    def list_region_names(self, caller: Caller, filters: HistoryFilters) -> list[str]:
        """Return the distinct region names in the results that match `filters`. Loads one result for each model."""
        table, region_names = tables.Assessment, set[str]()
        with self._session_factory() as session:
            for statement in _select_partitions(session, caller, filters, deleted=False):
                sample_ids = statement.with_only_columns(func.min(table.id)).group_by(table.result["model"].as_string())
                results = session.scalars(select(table.result).where(table.id.in_(session.scalars(sample_ids).all())))
                region_names.update(name for result in results if result for name in result["regions"])
        return sorted(region_names)


def _select_partitions(
    session: Session, caller: Caller, filters: HistoryFilters, deleted: bool
) -> list[Select[tables.Assessment]]:
    """Return a filtered statement for each index range: one for each farm, or for each animal with the tag."""
    conditions = list(_build_conditions(filters))
    if not filters.animal and not filters.animal_id:
        farm_ids = caller.list_farm_ids(filters.farm)
        return [caller.select_assessments(farm_id, deleted).where(*conditions) for farm_id in farm_ids]
    animals = caller.select_animals(filters.farm, deleted=None)
    if filters.animal:
        animals = animals.where(build_identifier_condition(caller.list_farm_ids(filters.farm), filters.animal))
    if filters.animal_id:
        animals = animals.filter_by(id=filters.animal_id)
    return [
        caller.select_assessments(animal.farm_id, deleted).filter_by(animal_id=animal.id).where(*conditions)
        for animal in session.scalars(animals)
    ]


def _build_conditions(filters: HistoryFilters) -> Iterator[ColumnElement[bool]]:
    table = tables.Assessment
    for column, verdict in ((table.effective_verdict, filters.verdict), (table.verdict, filters.model_verdict)):
        if verdict:
            # The animal index is more selective, and `lower` keeps the planner from choosing a verdict index.
            yield (func.lower(column) if filters.animal or filters.animal_id else column) == verdict
    if filters.species:
        yield table.species == filters.species.lower()
    if filters.since:
        yield table.captured_at >= filters.since
    if filters.until:
        yield table.captured_at < filters.until
