"""Lists a person's inbox, updates its read state, and waits for it to change."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from sqlalchemy import ColumnElement, update

from wince_api.auth.caller import Caller
from wince_api.common.pagination import Page, paginate
from wince_api.common.shutdown import ShutdownDeadline
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import InboxItem, get_current_time
from wince_api.notifications.inbox import schemas
from wince_api.notifications.inbox.repository import LOAD_OPTIONS, build_item, load_statuses, select_visible_items
from wince_api.notifications.inbox.watcher import InboxWatcher

SHUTDOWN_CHECK_INTERVAL_S = 1


class InboxService:
    def __init__(
        self, session_factory: SessionFactory, watcher: InboxWatcher, shutdown_deadline: ShutdownDeadline
    ) -> None:
        self._session_factory, self._watcher, self._shutdown_deadline = session_factory, watcher, shutdown_deadline

    def list_items(self, caller: Caller, query: schemas.InboxQuery) -> Page[schemas.InboxItem]:
        """Return a page of the caller's items, newest first."""
        statement = select_visible_items(caller.person_id)
        if query.farm:
            statement = statement.filter_by(farm_id=caller.get_farm(query.farm).id)
        if query.unread:
            statement = statement.filter_by(read_at=None)
        with self._session_factory() as session:
            convert_row = partial(build_item, session)
            return paginate(session, [statement], InboxItem.created_at, query, convert_row, load_options=LOAD_OPTIONS)

    def get_status(self, caller: Caller) -> schemas.InboxStatus:
        with self._session_factory() as session:
            return load_statuses(session, [caller.person_id])[caller.person_id]

    async def wait_for_change(self, caller: Caller, version: str | None, timeout_s: float) -> schemas.InboxStatus:
        """Return the status when its version differs from `version`, after `timeout_s`, or at shutdown."""
        deadline = time.monotonic() + timeout_s
        status = await asyncio.to_thread(self.get_status, caller)
        if status.version != version:
            return status
        with self._watcher.watch_inbox(caller.person_id, version) as changed_event:
            while (remaining_s := deadline - time.monotonic()) > 0 and not self._shutdown_deadline.has_started:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed_event.wait(), min(remaining_s, SHUTDOWN_CHECK_INTERVAL_S))
                    return await asyncio.to_thread(self.get_status, caller)
        return status

    def set_read_state(self, caller: Caller, body: schemas.ReadStateUpdate) -> schemas.InboxStatus:
        """Update the caller's items that `body` selects. An unknown id is ignored, because items can be purged."""
        needs_update = InboxItem.read_at.is_(None) if body.read else InboxItem.read_at.is_not(None)
        statement = update(InboxItem).filter_by(person_id=caller.person_id, summary_id=None)
        statement = statement.where(needs_update, _build_selection(body))
        with self._session_factory.begin() as session:
            session.execute(statement.values(read_at=get_current_time() if body.read else None))
        return self.get_status(caller)


def _build_selection(body: schemas.ReadStateUpdate) -> ColumnElement[bool]:
    if body.ids is not None:
        return InboxItem.id.in_(body.ids)
    return InboxItem.created_at <= body.until if body.until else InboxItem.assessment_id == body.assessment_id
