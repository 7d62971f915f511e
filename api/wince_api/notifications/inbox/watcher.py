"""Wakes the requests that wait for an inbox to change."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wince_api.database.engine import SessionFactory
from wince_api.notifications.inbox.repository import load_statuses

INBOX_POLL_INTERVAL_S = 0.5


class InboxWatcher:
    """Learns of changes from the database, so it also sees those that other replicas make."""

    def __init__(self, session_factory: SessionFactory) -> None:
        self._session_factory = session_factory
        self._waiters: dict[asyncio.Event, tuple[str, str | None, asyncio.AbstractEventLoop]] = {}

    @contextmanager
    def watch_inbox(self, person_id: str, version: str | None) -> Iterator[asyncio.Event]:
        """Yield an event that is set when the inbox of `person_id` differs from `version`. Requires a running loop."""
        self._waiters[event := asyncio.Event()] = person_id, version, asyncio.get_running_loop()
        try:
            yield event
        finally:
            del self._waiters[event]

    def poll_database(self) -> None:
        """Set the events of the inboxes that have changed, with one query for all waiters."""
        if waiters := self._waiters.copy():
            with self._session_factory() as session:
                statuses = load_statuses(session, {person_id for person_id, _, _ in waiters.values()})
            for event, (person_id, version, loop) in waiters.items():
                if statuses[person_id].version != version:
                    with suppress(RuntimeError):  # The loop has closed.
                        loop.call_soon_threadsafe(event.set)
