"""Enqueues jobs. Waiting jobs store the queue names, the workflow name and the argument order, so these are fixed."""

from contextlib import suppress
from typing import Literal

from dbos import DBOS, DBOSClient, EnqueueOptions, error
from sqlalchemy import Engine, event
from sqlalchemy.orm import Session

from wince_api.monitoring.logs import REQUEST_ID

# Each queue has its own concurrency slots, so a photo never waits for a clip, nor an interactive upload for a backlog.
# A queue is partitioned by farm, and its partitions are interleaved.
QueueName = Literal["photos", "clips", "backlog-photos", "backlog-clips", "renders", "rescores", "deliveries", "emails"]
WORKFLOW_NAME = "job"
# DBOS recovers only jobs of the same application version, so this is independent of the package version.
APPLICATION_VERSION = "1"


class JobQueue:
    """Enqueues jobs. A job's `record_id` identifies the assessment, rescore or delivery that it processes."""

    def __init__(self, engine: Engine) -> None:
        self._client = DBOSClient(system_database_engine=engine, lazy=True, retry_connection_errors=False)

    def enqueue_job(
        self,
        session: Session,
        queue_name: QueueName,
        farm_id: str,
        record_id: str,
        delay_s: float = 0,
        is_urgent: bool = True,
    ) -> None:
        """Enqueue a job in `session`'s transaction. Within a farm, urgent jobs run before the others."""
        options = _build_options(queue_name, farm_id)
        options["priority"] = 1 if is_urgent else 2
        if delay_s:
            options["delay_seconds"] = delay_s
        self._client.enqueue_in_transaction(session, options, queue_name, farm_id, record_id, REQUEST_ID.get())
        event.listen(session, "after_commit", lambda _: wake_queue(queue_name))

    def enqueue_unique_job(self, queue_name: QueueName, farm_id: str, record_id: str) -> None:
        """Enqueue a job unless one for `record_id` is already queued or running."""
        options = _build_options(queue_name, farm_id)
        options["deduplication_id"], options["duplication_policy"] = record_id, "return-existing"
        self._client.enqueue(options, queue_name, farm_id, record_id, REQUEST_ID.get())
        wake_queue(queue_name)


def wake_queue(queue_name: QueueName) -> None:
    """Make this process poll `queue_name` now, if it consumes that queue."""
    with suppress(error.DBOSException):
        DBOS.wake_queue(queue_name)


def _build_options(queue_name: QueueName, farm_id: str) -> EnqueueOptions:
    return {
        "workflow_name": WORKFLOW_NAME,
        "queue_name": queue_name,
        "queue_partition_key": farm_id,
        "app_version": APPLICATION_VERSION,
    }
