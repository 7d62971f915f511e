"""Exports a caller's history as ICAR ADE attention events."""

import uuid
from collections.abc import Iterator
from functools import partial

from sqlalchemy import ColumnElement, select

from wince_api.animals.repository import build_identifier_condition
from wince_api.auth.caller import Caller
from wince_api.common.pagination import Page, paginate
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Animal, Assessment
from wince_api.exports.schemas import AttentionEvent, EventQuery


class ExportService:
    def __init__(self, session_factory: SessionFactory, installation_id: str) -> None:
        self._session_factory, self._source_uri = session_factory, uuid.UUID(installation_id).urn

    def list_attention_events(self, caller: Caller, query: EventQuery) -> Page[AttentionEvent]:
        """Return an event for each assessment that has, or once had, a tag and the effective verdict `pain_signs`."""
        farm_ids = caller.list_farm_ids(query.farm)
        conditions = list(_build_conditions(query, farm_ids))
        statements = [caller.select_assessments(farm_id, deleted=None).where(*conditions) for farm_id in farm_ids]
        build_event = partial(AttentionEvent.from_row, source_uri=self._source_uri)
        with self._session_factory() as session:
            return paginate(session, statements, Assessment.captured_at, query, build_event)


def _build_conditions(query: EventQuery, farm_ids: list[str]) -> Iterator[ColumnElement[bool]]:
    yield Assessment.had_signs & (Assessment.animal_id.is_not(None) | Assessment.retagged_at.is_not(None))
    if query.animal:
        yield Assessment.animal_id.in_(select(Animal.id).where(build_identifier_condition(farm_ids, query.animal)))
    if query.since:
        yield Assessment.captured_at >= query.since
    if query.until:
        yield Assessment.captured_at < query.until
    if query.modified_from:
        yield Assessment.modified_at >= query.modified_from
    if query.modified_to:
        yield Assessment.modified_at < query.modified_to
