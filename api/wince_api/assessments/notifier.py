"""Wakes the coroutines that wait for an assessment to finish."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import select

from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Assessment

COMPLETION_POLL_INTERVAL_S = 0.025
FALLBACK_POLL_INTERVAL_S = 0.25  # For a process that runs most of its own jobs, which notify it directly.


class CompletionNotifier:
    def __init__(self, session_factory: SessionFactory) -> None:
        self._session_factory = session_factory
        self._waiters: dict[asyncio.Event, tuple[str, asyncio.AbstractEventLoop]] = {}

    @contextmanager
    def watch_assessment(self, assessment_id: str) -> Iterator[asyncio.Event]:
        """Yield an event that is set when `assessment_id` finishes. Requires a running event loop."""
        self._waiters[event := asyncio.Event()] = assessment_id, asyncio.get_running_loop()
        try:
            yield event
        finally:
            del self._waiters[event]

    def notify_waiters(self, assessment_id: str) -> None:
        """Set the events that watch `assessment_id`. Thread-safe."""
        for event, (watched_id, loop) in self._waiters.copy().items():
            if watched_id == assessment_id:
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(event.set)

    def poll_database(self) -> None:
        """Notify the waiters of assessments that other replicas have finished, with one query for all of them."""
        if watched_ids := {assessment_id for assessment_id, _ in self._waiters.copy().values()}:
            conditions = Assessment.id.in_(watched_ids), Assessment.status.in_(["done", "failed"])
            with self._session_factory() as session:
                for assessment_id in session.scalars(select(Assessment.id).where(*conditions)):
                    self.notify_waiters(assessment_id)
