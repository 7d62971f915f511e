"""DBOS polls rarely, so a job that no wake-up announces depends on `QueuePoller`."""

from sqlalchemy import create_engine, event

from support.polling import wait_until
from wince_api.jobs.poller import QueuePoller
from wince_api.jobs.queues import JobQueue


def test_one_query_wakes_only_queues_with_a_waiting_job_and_a_free_slot(server, monkeypatch):
    woken_queues, statements = [], []
    monkeypatch.setattr("wince_api.jobs.poller.wake_queue", woken_queues.append)
    monkeypatch.setattr("wince_api.jobs.poller.SLOT_RELEASE_DELAY_S", 0)
    for queue_name in ("test-waiting", "test-full"):  # The server consumes neither.
        JobQueue(server.engine).enqueue_unique_job(queue_name, "farm", queue_name)
    poller = QueuePoller(server.engine, {"test-waiting": 1, "test-full": 1, "test-idle": 1})
    event.listen(poller._engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    with poller.occupy_slot("test-full"):
        poller.wake_waiting_queues()
        assert (woken_queues, len(statements)) == (["test-waiting"], 1)
    wait_until(lambda: woken_queues == ["test-waiting", "test-full"])


def test_process_without_consumers_sends_no_query():
    statements = []
    event.listen(engine := create_engine("sqlite://"), "before_cursor_execute", lambda *_: statements.append(1))
    QueuePoller(engine, {}).wake_waiting_queues()
    assert not statements
