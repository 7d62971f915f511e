"""Finds waiting jobs with one query for all queues. DBOS's own polling costs a transaction of two queries per queue."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import Engine, column, exists, select, table, text

from wince_api.jobs.queues import QueueName, wake_queue

POLL_INTERVAL_S = 0.1
SLOT_RELEASE_DELAY_S = 0.03  # DBOS releases a job's slot shortly after its workflow returns.
# SQLite uses DBOS's partial index only if a query repeats the index's predicate.
IS_WAITING_SQL = "status = 'ENQUEUED' AND status IN ('ENQUEUED', 'PENDING')"


class QueuePoller:
    """Wakes a queue when it has a waiting job, and this process uses fewer than its `slot_counts`."""

    def __init__(self, engine: Engine, slot_counts: Mapping[QueueName, int]) -> None:
        self._engine, self._slot_counts = engine, slot_counts
        self._job_counts, self._lock = dict.fromkeys(slot_counts, 0), threading.Lock()
        jobs = table("workflow_status", column("queue_name"), schema="dbos" if engine.name == "postgresql" else None)
        self._statement = select(
            *(exists().where(jobs.c.queue_name == name, text(IS_WAITING_SQL)).label(name) for name in slot_counts)
        )

    @property
    def has_running_jobs(self) -> bool:
        return any(self._job_counts.values())

    def wake_waiting_queues(self) -> None:
        if not self._slot_counts:
            return
        with self._engine.begin() as connection:
            has_waiting_job = connection.execute(self._statement).mappings().one()
        for queue_name, slot_count in self._slot_counts.items():
            if has_waiting_job[queue_name] and self._job_counts[queue_name] < slot_count:
                wake_queue(queue_name)

    @contextmanager
    def occupy_slot(self, queue_name: QueueName) -> Iterator[None]:
        """Count a running job. If its queue was full, wake the queue afterwards without waiting for the next poll."""
        with self._lock:
            self._job_counts[queue_name] += 1
        try:
            yield
        finally:
            with self._lock:
                was_full = self._job_counts[queue_name] >= self._slot_counts[queue_name]
                self._job_counts[queue_name] -= 1
            if was_full:
                threading.Timer(SLOT_RELEASE_DELAY_S, wake_queue, [queue_name]).start()
