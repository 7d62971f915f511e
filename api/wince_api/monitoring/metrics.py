"""Prometheus metrics."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select, text

from wince_api.common.errors import OUTAGE_ERRORS
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import UNFINISHED_SQL, Assessment, get_current_time

BUCKETS_S = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


class Metrics:
    def __init__(self, session_factory: SessionFactory) -> None:
        self.registry = registry = CollectorRegistry()
        self.stage_seconds = Histogram(
            "wince_stage_seconds", "Duration of each stage.", ["kind", "stage"], registry=registry, buckets=BUCKETS_S
        )
        self.verdicts = Counter("wince_verdicts", "Finished assessments.", ["kind", "verdict"], registry=registry)
        self.reasons = Counter("wince_inconclusive_reasons", "Inconclusive reasons.", ["reason"], registry=registry)
        self.failures = Counter("wince_failures", "Failed assessments.", ["code"], registry=registry)
        registry.register(_QueueCollector(session_factory))
        ProcessCollector(registry=registry)


class _QueueCollector(Collector):
    """Reads the queue's depth and age from the database, so every replica reports the same values."""

    def __init__(self, session_factory: SessionFactory) -> None:
        self._session_factory = session_factory

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield nothing during a database outage, because a depth of 0 would make an autoscaler stop the workers."""
        depth = GaugeMetricFamily("wince_queue_depth", "Assessments that are queued or running.", labels=["kind"])
        age = GaugeMetricFamily("wince_queue_age_seconds", "Age of the oldest unfinished assessment.", labels=["kind"])
        statement = select(func.count(), func.min(Assessment.created_at)).where(text(UNFINISHED_SQL))
        with suppress(*OUTAGE_ERRORS), self._session_factory() as session:
            for kind, condition in (("photo", Assessment.is_photo), ("clip", ~Assessment.is_photo)):
                row_count, oldest_created_at = session.execute(statement.where(condition)).one()
                depth.add_metric([kind], row_count)
                age.add_metric([kind], (get_current_time() - oldest_created_at).total_seconds() if row_count else 0)
            yield from (depth, age)
