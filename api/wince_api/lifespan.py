"""Starts and stops the storage, handlers, job workers and periodic tasks behind the services."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial

from wince.bundles.discovery import list_bundles
from wince_api.assessments.notifier import COMPLETION_POLL_INTERVAL_S, FALLBACK_POLL_INTERVAL_S
from wince_api.assessments.pending_writes import delete_stale_writes
from wince_api.clinical.tracker import REFRESH_INTERVAL_S
from wince_api.common.directories import create_private_directory
from wince_api.database.engine import SQLITE_FILE
from wince_api.database.erasure import compact_database, release_ballast
from wince_api.inference.handlers import Handlers, open_handlers
from wince_api.jobs.periodic import run_periodically
from wince_api.jobs.queues import QueueName
from wince_api.jobs.replicas import ReplicaMonitor
from wince_api.jobs.runner import QueueConsumer, delete_finished_jobs, run_job_workers
from wince_api.notifications.inbox.watcher import INBOX_POLL_INTERVAL_S
from wince_api.retention.media_expiry import expire_media
from wince_api.services import Services
from wince_api.settings import Settings
from wince_api.storage.installation import Storage, lock_data_directory, open_storage

CLEANUP_INTERVAL_S = 3600
DELIVERY_CONCURRENCY = 4


@contextmanager
def open_services(settings: Settings, serves_api: bool, runs_inference: bool) -> Iterator[Services]:
    """Yield the services, with their background work running until the block exits.

    With `serves_api`, the process delivers alerts and runs the cleanup tasks. With `runs_inference`, it consumes the
    queues whose jobs need a handler.
    """
    is_embedded = not settings.database_dsn
    with ExitStack() as stack:
        if is_embedded:
            stack.enter_context(lock_data_directory(settings.data_dir))
        with release_ballast(settings.data_dir / SQLITE_FILE if is_embedded else None):
            storage = open_storage(settings)
        _configure_process(settings)
        bundles = list_bundles(settings.model)
        preloaded_species = [bundle.manifest.species for bundle in bundles] if runs_inference else []
        handlers = stack.enter_context(open_handlers(settings, preloaded_species))
        services = Services(settings, storage, handlers, bundles)
        services.case_tracker.refresh_due_cases()  # After a migration, this derives the cases of existing records.

        consumers = _create_inference_consumers(services, handlers) if runs_inference else {}
        if serves_api:
            delivery_consumer = QueueConsumer(services.delivery_tasks.attempt_delivery, DELIVERY_CONCURRENCY)
            consumers["deliveries"] = consumers["emails"] = delivery_consumer
        monitor = ReplicaMonitor(storage.session_factory, settings.takeover_seconds)
        if is_embedded:  # No other process is running, so every lease and pending write is stale.
            monitor.delete_all_leases()
            delete_stale_writes(storage.session_factory, storage.store, min_age=timedelta(0))
        stack.enter_context(monitor.hold_lease())
        stack.enter_context(
            run_job_workers(
                storage.engine, monitor.replica_id, consumers, services.shutdown_deadline, settings.takeover_seconds
            )
        )
        stack.enter_context(run_periodically(monitor.heartbeat_interval_s, monitor.recover_orphaned_jobs))
        if serves_api:
            stack.enter_context(run_periodically(CLEANUP_INTERVAL_S, *_list_cleanup_tasks(services, storage)))
            stack.enter_context(run_periodically(INBOX_POLL_INTERVAL_S, services.inbox_watcher.poll_database))
            stack.enter_context(run_periodically(REFRESH_INTERVAL_S, services.case_tracker.refresh_due_cases))
        if serves_api and not is_embedded:
            interval_s = FALLBACK_POLL_INTERVAL_S if runs_inference else COMPLETION_POLL_INTERVAL_S
            stack.enter_context(run_periodically(interval_s, services.notifier.poll_database))
        yield services


def _create_inference_consumers(services: Services, handlers: Handlers) -> dict[QueueName, QueueConsumer]:
    tasks, settings = services.assessment_tasks, services.settings
    photos = QueueConsumer(partial(tasks.run_assessment, handler=handlers.photo_handler), settings.photo_concurrency)
    clips = QueueConsumer(partial(tasks.run_assessment, handler=handlers.clip_handler), settings.clip_concurrency)
    run_rescore = partial(
        services.rescores.run_rescore, handler=handlers.isolated_handler, tracker=services.case_tracker
    )
    return {
        "photos": photos,
        "backlog-photos": photos,
        "clips": clips,
        "backlog-clips": clips,
        "renders": QueueConsumer(tasks.render_overlay_clip, 1),
        "rescores": QueueConsumer(run_rescore, 1),
    }


def _list_cleanup_tasks(services: Services, storage: Storage) -> list[Callable[[], None]]:
    def delete_expired_media() -> None:
        if retention_days := services.settings.keep_media_days:
            expire_media(storage.session_factory, storage.store, retention_days)

    def delete_timed_out_writes() -> None:
        delete_stale_writes(storage.session_factory, storage.store)

    def compact_sqlite_file() -> None:
        compact_database(storage.session_factory)

    return [
        services.deletion.purge_expired_records,
        services.uploads.delete_abandoned_uploads,
        services.subscriptions.delete_revoked_push_subscriptions,
        delete_expired_media,
        delete_timed_out_writes,
        delete_finished_jobs,
        compact_sqlite_file,
    ]


def _configure_process(settings: Settings) -> None:
    # Uploads and downloads are spooled in the data directory, because /tmp is often small or backed by memory.
    os.environ["TMPDIR"] = tempfile.tempdir = str(create_private_directory(settings.data_dir))
    # gRPC reads this when it initializes. Workers are spawned, and its fork handlers would stall or log at each spawn.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
