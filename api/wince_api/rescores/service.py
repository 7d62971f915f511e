"""Scores an existing assessment with the active model. Its first result and evidence are unchanged."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from wince.errors import WinceError
from wince_api.clinical.tracker import CaseTracker
from wince_api.common.errors import ApiError, get_client_error
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Assessment, Rescore, generate_id
from wince_api.inference.handlers import send_with_retries
from wince_api.jobs.queues import JobQueue
from wince_api.registry.service import ModelRegistry
from wince_api.rescores.schemas import ModelResult
from wince_api.storage.base import ObjectStore
from wince_api.storage.keys import get_media_key
from wince_handlers.protocol import Handler


class RescoreService:
    """Each `row` must come from `AssessmentService.get_assessment_row`, which checks the caller's access."""

    def __init__(
        self, session_factory: SessionFactory, store: ObjectStore, job_queue: JobQueue, registry: ModelRegistry
    ) -> None:
        self._session_factory, self._store = session_factory, store
        self._job_queue, self._registry = job_queue, registry

    def list_results(self, row: Assessment) -> list[ModelResult]:
        """Return the first result and all rescores, oldest first."""
        first_results = [ModelResult.from_assessment(row)] if row.result else []
        with self._session_factory() as session:
            rescores = session.scalars(select(Rescore).filter_by(assessment_id=row.id).order_by(Rescore.created_at))
            return [*first_results, *map(ModelResult.model_validate, rescores)]

    def request_rescore(self, row: Assessment) -> ModelResult:
        """Return the active model's result, and enqueue a job for it if it is missing or has failed."""
        if row.result is None:
            raise ApiError("not_ready", f"The assessment has no first result: its status is {row.status}.")
        model = self._registry.get_active_model(row.species)
        model_fields = {"model_name": model.name, "model_version": model.version}

        def iter_model_results() -> Iterator[ModelResult]:
            results = self.list_results(row)
            return (result for result in results if result.model_dump(include=set(model_fields)) == model_fields)

        if (existing := next(iter_model_results(), None)) and existing.status != "failed":
            return existing
        if row.media_expired_at:
            message = f"The upload expired on {row.media_expired_at:%Y-%m-%d}, so it cannot be scored again."
            raise ApiError("media_expired", message)
        reset = update(Rescore).filter_by(assessment_id=row.id, status="failed", **model_fields)
        with suppress(IntegrityError), self._session_factory.begin() as session:
            if (rescore_id := session.scalar(reset.values(status="queued", error=None).returning(Rescore.id))) is None:
                digest, rescore_id = model.bundle_reference and model.bundle_reference.digest, generate_id()
                session.add(
                    Rescore(id=rescore_id, assessment_id=row.id, digest=digest, status="queued", **model_fields)
                )
            self._job_queue.enqueue_job(session, "rescores", row.farm_id, rescore_id)
        return next(iter_model_results())

    def request_species_rescore(self, species: str, since: datetime | None) -> int:
        """Request a rescore of all `species` assessments captured from `since` on. Returns the queued count."""
        statement = select(Assessment.id).filter_by(
            species=species, status="done", media_expired_at=None, deleted_at=None
        )
        with self._session_factory() as session:
            assessment_ids = session.scalars(statement.where(Assessment.captured_at >= since) if since else statement)
            rows = (session.get(Assessment, assessment_id) for assessment_id in assessment_ids.all())
            return sum(self.request_rescore(row).status == "queued" for row in rows if row)

    def run_rescore(self, rescore_id: str, handler: Handler, tracker: CaseTracker) -> None:
        """Run the job `rescore_id` on `handler`, and store the result or the `WinceError`. Idempotent."""
        with self._session_factory() as session:
            if (rescore := session.get(Rescore, rescore_id)) is None or rescore.status != "queued":
                return
            row = session.get_one(Assessment, rescore.assessment_id)
        source = self._store.get_handler_location(get_media_key(row.id))
        reference = self._registry.get_bundle_reference(rescore.digest) if rescore.digest else None
        verdict = None
        try:
            result = send_with_retries(
                handler, handler, lambda handler: handler.assess_media(source, row.species, bundle_reference=reference)
            ).result
            if (result.model.name, result.model.version) != (rescore.model_name, rescore.model_version):
                raise WinceError(
                    "bad_bundle",
                    f"Expected the model {rescore.model_name} {rescore.model_version}, "
                    f"but the handler has {result.model.name} {result.model.version}.",
                )
            verdict = result.verdict
            values = {"status": "done", "result": result.model_dump(mode="json")}
        except WinceError as error:
            values = {"status": "failed", "error": get_client_error(error)}
        statement = update(Rescore).filter_by(id=rescore_id, status="queued").values(values)
        with self._session_factory.begin() as session:
            lock_farm(session, row.farm_id)
            if session.scalar(statement.returning(Rescore.id)) and verdict:
                tracker.record_rescore(session, session.get_one(Assessment, row.id), verdict)
