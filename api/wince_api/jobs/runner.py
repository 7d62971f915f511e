"""Consumes the queues and runs their jobs. DBOS is a singleton, so a process has at most one runner."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from dbos import DBOS
from sqlalchemy import Engine

from wince_api.common.errors import OUTAGE_ERRORS
from wince_api.common.shutdown import ShutdownDeadline
from wince_api.database.engine import create_session_factory
from wince_api.database.tables import get_current_time
from wince_api.jobs.periodic import run_periodically
from wince_api.jobs.poller import POLL_INTERVAL_S, QueuePoller
from wince_api.jobs.queues import APPLICATION_VERSION, WORKFLOW_NAME, JobQueue, QueueName
from wince_api.monitoring.logs import REQUEST_ID

logger = logging.getLogger(__name__)
DBOS_POLL_INTERVAL_S = 30  # `QueuePoller` wakes a queue when it has work.
MAX_BACKOFF_S = 10
REQUEUE_BACKOFF_S = 3  # The slot stays occupied for this long, so that another replica dequeues a requeued job.


@dataclass(frozen=True)
class QueueConsumer:
    """Runs up to `concurrency` jobs of a queue at a time.

    `process_record` takes a record id, and must be idempotent. It stores errors that are specific to the record, such
    as an invalid file. Any exception that it raises is retried.
    """

    process_record: Callable[[str], None]
    concurrency: int


class JobInterrupted(BaseException):
    """Ends a job at shutdown. Like `CancelledError` it is no `Exception`, so DBOS leaves the job recoverable."""


@contextmanager
def run_job_workers(
    engine: Engine,
    replica_id: str,
    consumers: Mapping[QueueName, QueueConsumer],
    shutdown_deadline: ShutdownDeadline,
    requeue_timeout_s: float,
) -> Iterator[None]:
    """Run the jobs of `consumers`' queues until the block exits, then wait for them until `shutdown_deadline`."""
    stop_event = threading.Event()
    poller = QueuePoller(engine, {queue_name: consumer.concurrency for queue_name, consumer in consumers.items()})
    DBOS(
        config={
            "name": "wince",
            "application_version": APPLICATION_VERSION,
            "executor_id": replica_id,
            "system_database_url": str(engine.url),
            "system_database_engine": engine,
            "use_listen_notify": False,
            "log_level": "WARNING",
        }
    )
    job_queue = JobQueue(engine)

    def requeue_job(queue_name: QueueName, farm_id: str, record_id: str) -> None:
        with create_session_factory(engine).begin() as session:
            job_queue.enqueue_job(session, queue_name, farm_id, record_id, delay_s=1)

    @DBOS.step(name="run")  # DBOS lets a workflow enqueue further jobs only from inside a step.
    def run_job(queue_name: QueueName, farm_id: str, record_id: str, request_id: str | None) -> None:
        """Process `record_id`, retrying exceptions with exponential backoff.

        After `requeue_timeout_s`, enqueue the job again so that another replica can run it.
        """
        REQUEST_ID.set(request_id)
        with poller.occupy_slot(queue_name):
            for elapsed_s in _iter_attempts(stop_event):
                if _try_action(consumers[queue_name].process_record, record_id):
                    return
                if elapsed_s > requeue_timeout_s and _try_action(partial(requeue_job, queue_name, farm_id), record_id):
                    stop_event.wait(REQUEUE_BACKOFF_S)
                    return

    # Recovery is unlimited: this process decodes no media, so no file can crash it.
    @DBOS.workflow(name=WORKFLOW_NAME, max_recovery_attempts=None)
    def run_workflow(queue_name: QueueName, farm_id: str, record_id: str, request_id: str | None) -> None:
        run_job(queue_name, farm_id, record_id, request_id)

    DBOS.listen_queues(list(consumers))
    try:
        DBOS.launch()
        for queue_name, consumer in consumers.items():
            DBOS.register_queue(
                queue_name,
                worker_concurrency=consumer.concurrency,
                partition_worker_concurrency=consumer.concurrency,
                polling_interval_sec=DBOS_POLL_INTERVAL_S,
            )
        with run_periodically(POLL_INTERVAL_S, poller.wake_waiting_queues):
            yield
    finally:
        stop_event.set()
        remaining_s = math.floor(shutdown_deadline.start_countdown()) if poller.has_running_jobs else 0
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=remaining_s)


def delete_finished_jobs() -> None:
    """Delete the jobs that succeeded more than a day ago."""
    end_time = (get_current_time() - timedelta(days=1)).isoformat()
    while jobs := DBOS.list_workflows(
        status="SUCCESS", end_time=end_time, limit=500, load_input=False, load_output=False
    ):
        DBOS.delete_workflows([job.workflow_id for job in jobs])


def _iter_attempts(stop_event: threading.Event) -> Iterator[float]:
    """Yield the seconds since the first attempt, with a backoff that doubles from 0.25 s to `MAX_BACKOFF_S`."""
    start_time, backoff_s = time.monotonic(), 0.25
    while True:
        yield time.monotonic() - start_time
        if stop_event.wait(backoff_s):
            raise JobInterrupted
        backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)


def _try_action(action: Callable[[str], None], record_id: str) -> bool:
    """Return whether `action(record_id)` succeeded. An exception is logged."""
    try:
        action(record_id)
    except Exception as error:
        is_unexpected = not isinstance(error, OUTAGE_ERRORS)
        logger.warning("The job will be retried: %s", error, exc_info=is_unexpected, extra={"id": record_id})
        return False
    return True
