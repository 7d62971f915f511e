"""Detects dead replicas by their heartbeats, and requeues their jobs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from dbos import DBOS
from sqlalchemy import delete, select

from wince_api.common.errors import OUTAGE_ERRORS
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Replica, generate_id, get_current_time
from wince_api.jobs.periodic import run_periodically

logger = logging.getLogger(__name__)
HEARTBEATS_PER_LEASE = 5


class ReplicaMonitor:
    """Treats a replica as dead after `lease_s` without a heartbeat.

    A false positive only wastes work: a job that runs twice still stores one result.
    """

    def __init__(self, session_factory: SessionFactory, lease_s: float) -> None:
        self._session_factory, self._lease = session_factory, timedelta(seconds=lease_s)
        self.replica_id, self.heartbeat_interval_s = generate_id(), lease_s / HEARTBEATS_PER_LEASE

    def delete_all_leases(self) -> None:
        """Mark every replica as dead. Only the sole process of an installation may call this."""
        with self._session_factory.begin() as session:
            session.execute(delete(Replica))

    @contextmanager
    def hold_lease(self) -> Iterator[None]:
        """Send heartbeats until the block exits, then delete this replica's lease and all expired ones."""
        self._send_heartbeat()
        try:
            with run_periodically(self.heartbeat_interval_s, self._send_heartbeat):
                yield
        finally:
            is_expired = Replica.alive_until < get_current_time()
            with suppress(*OUTAGE_ERRORS), self._session_factory.begin() as session:
                session.execute(delete(Replica).where((Replica.id == self.replica_id) | is_expired))

    def recover_orphaned_jobs(self) -> None:
        """Requeue the running jobs of replicas that hold no lease."""
        running_jobs = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self._session_factory() as session:
            live_ids = session.scalars(select(Replica.id).where(Replica.alive_until >= get_current_time())).all()
        if dead_ids := {job.executor_id for job in running_jobs if job.executor_id} - {self.replica_id, *live_ids}:
            logger.warning("Recovered %d jobs of dead replicas.", len(DBOS.recover_workflows(list(dead_ids))))

    def _send_heartbeat(self) -> None:
        with self._session_factory.begin() as session:
            session.merge(Replica(id=self.replica_id, alive_until=get_current_time() + self._lease))
