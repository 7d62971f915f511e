"""The jobs that send media to a handler and store its response. Each is idempotent."""

import logging
import time
from datetime import datetime

from sqlalchemy import select, update

from wince.errors import WinceError
from wince_api.assessments.capture_time import apply_metadata_time
from wince_api.assessments.notifier import CompletionNotifier
from wince_api.clinical.tracker import CaseTracker
from wince_api.common.errors import get_client_error
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Assessment, get_current_time
from wince_api.inference.handlers import send_with_retries
from wince_api.monitoring.metrics import Metrics
from wince_api.registry.service import ModelRegistry
from wince_api.storage import keys
from wince_api.storage.base import ObjectStore
from wince_handlers.protocol import AssessResponse, Handler

logger = logging.getLogger(__name__)
OVERLAY_BYTES_PER_SECOND = 1_000_000  # an allowance of 8 Mbit/s, for at most 1,280 pixels


def estimate_overlay_clip_bytes(row: Assessment) -> float:
    return OVERLAY_BYTES_PER_SECOND * (float(row.result["media"]["duration_s"]) if row.result else 0)


class AssessmentTasks:
    def __init__(
        self,
        session_factory: SessionFactory,
        store: ObjectStore,
        registry: ModelRegistry,
        tracker: CaseTracker,
        notifier: CompletionNotifier,
        metrics: Metrics,
        isolated_handler: Handler,
    ) -> None:
        self._session_factory, self._store, self._registry, self._tracker = session_factory, store, registry, tracker
        self._notifier, self._metrics, self._isolated_handler = notifier, metrics, isolated_handler

    def run_assessment(self, assessment_id: str, handler: Handler) -> None:
        """Assess the media on `handler`, and store the result or the `WinceError`."""
        if (row := self._update_unfinished(assessment_id, status="running")) is None:
            return
        queued_s = (get_current_time() - row.created_at).total_seconds()
        source = self._store.get_handler_location(keys.get_media_key(row.id))
        try:
            reference = self._registry.get_active_model(row.species).bundle_reference
            response = send_with_retries(
                handler,
                self._isolated_handler,
                lambda handler: handler.assess_media(source, row.species, bundle_reference=reference),
            )
        except WinceError as error:
            if self._update_unfinished(row.id, status="failed", error=get_client_error(error)):
                self._metrics.failures.labels(error.code).inc()
                logger.info("Failed: %s", error.code, extra={"id": row.id})
        else:
            start_time = time.monotonic()
            if self._store_response(row, response):
                self._record_metrics(response, {"queue": queued_s, "keep": time.monotonic() - start_time})
                logger.info("Assessed", extra={"id": row.id, "verdict": response.result.verdict})
        self._notifier.notify_waiters(row.id)

    def render_overlay_clip(self, assessment_id: str) -> None:
        """Render and store the overlay clip unless it exists. A `WinceError` is stored as `render_error`."""
        with self._session_factory() as session:
            row = session.get(Assessment, assessment_id)
        clip_key, render_error = keys.get_overlay_clip_key(assessment_id), None
        if row is None or row.media_expired_at:
            self._store.delete_object(clip_key)  # An earlier attempt may have written it and then been killed.
            return
        if self._store.has_object(clip_key):
            return
        if self._store.disk.get_available_bytes() < estimate_overlay_clip_bytes(row):
            return  # Earlier renders have used the space. The next request for the clip gets `storage_full`.
        source = self._store.get_handler_location(keys.get_media_key(row.id))
        track_json, handler = self._store.read_bytes(keys.get_track_key(row.id)), self._isolated_handler
        try:
            with (
                self._metrics.stage_seconds.labels("clip", "render").time(),
                self._store.open_write_location(clip_key) as target,
            ):
                send_with_retries(handler, handler, lambda handler: handler.render_overlay(source, track_json, target))
        except WinceError as error:
            render_error = get_client_error(error)
        statement = update(Assessment).filter_by(id=row.id, media_expired_at=None).values(render_error=render_error)
        with self._session_factory.begin() as session:
            if not session.scalar(statement.returning(Assessment.id)):  # It expired or was purged during the render.
                self._store.delete_object(clip_key)

    def _store_response(self, row: Assessment, response: AssessResponse) -> bool:
        """Store the evidence and then the result. Returns False if the assessment was already finished or purged."""
        self._store.write_object(keys.get_track_key(row.id), [response.track_json])
        self._store.write_object(keys.get_overlay_image_key(row.id), [response.overlay_jpeg])
        if response.thumbnail_jpeg:
            self._store.write_object(keys.get_thumbnail_key(row.id), [response.thumbnail_jpeg])
        for region, jpeg in response.region_jpegs.items():
            self._store.write_object(keys.get_region_key(row.id, region), [jpeg])
        result = response.result
        is_comparable = all(reason.code == "borderline" for reason in result.reasons)
        values = {"status": "done", "verdict": result.verdict, "score": result.score if is_comparable else None}
        return bool(
            self._update_unfinished(row.id, response.captured_at, result=result.model_dump(mode="json"), **values)
        )

    def _update_unfinished(
        self, assessment_id: str, metadata_time: datetime | None = None, **values: object
    ) -> Assessment | None:
        """Set the columns in `values` and return the row, or return None if it is already finished or purged.

        If two replicas run the same job, the first to finish therefore determines the result.
        """
        with self._session_factory.begin() as session:
            if farm_id := session.scalar(select(Assessment.farm_id).filter_by(id=assessment_id)):
                lock_farm(session, farm_id)
            row = session.get(Assessment, assessment_id, with_for_update={"of": Assessment, "key_share": True})
            if row is None:  # It was purged while its job ran.
                self._store.delete_prefix(assessment_id)
            if row is None or row.status in ("done", "failed"):
                return None
            for name, value in values.items():
                setattr(row, name, value)
            apply_metadata_time(row, metadata_time)
            if row.status != "running":
                self._tracker.record_result(session, row)
        return row

    def _record_metrics(self, response: AssessResponse, gateway_stage_seconds: dict[str, float]) -> None:
        result, metrics = response.result, self._metrics
        for stage, seconds in (gateway_stage_seconds | response.stage_seconds).items():
            metrics.stage_seconds.labels(result.media.kind, stage).observe(seconds)
        metrics.verdicts.labels(result.media.kind, result.verdict).inc()
        for reason in result.reasons:
            metrics.reasons.labels(reason.code).inc()
