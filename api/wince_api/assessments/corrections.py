"""Corrects an assessment's tag, species and concern."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from wince_api.animals.repository import clear_inferred_species, delete_unused_animal, get_or_create_animal
from wince_api.assessments.intake import enqueue_assessment
from wince_api.assessments.schemas import Correction
from wince_api.auth.caller import Caller
from wince_api.clinical.subject import Subject
from wince_api.clinical.tracker import CaseTracker
from wince_api.clinical.verdicts import update_verdict
from wince_api.common.errors import ApiError
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Assessment, Rescore, get_current_time
from wince_api.jobs.queues import JobQueue
from wince_api.registry.service import ModelRegistry
from wince_api.storage.base import ObjectStore
from wince_api.storage.keys import get_heat_map_key, get_overlay_clip_key, get_region_key


class CorrectionService:
    def __init__(
        self,
        session_factory: SessionFactory,
        store: ObjectStore,
        job_queue: JobQueue,
        registry: ModelRegistry,
        tracker: CaseTracker,
    ) -> None:
        self._session_factory, self._store, self._job_queue = session_factory, store, job_queue
        self._registry, self._tracker = registry, tracker

    def correct_assessment(self, caller: Caller, assessment_id: str, correction: Correction) -> None:
        """Apply the explicitly set fields of `correction`, atomically. A new species is assessed again."""
        species = self._registry.resolve_species(correction.species) if correction.species else None
        with self._session_factory.begin() as session:
            row = caller.lock_assessment(session, assessment_id)
            current_tag = row.animal.tag if row.animal else None
            if species and species != row.species:
                self._change_species(session, row, species)
            self._assign_animal(
                session, row, correction.animal if "animal" in correction.model_fields_set else current_tag
            )
            if "concern" in correction.model_fields_set and (correction.concern or None) != row.concern:
                row.concern = correction.concern or None
                self._tracker.record_concern(session, row, caller.person_id)

    def _change_species(self, session: Session, row: Assessment, species: str) -> None:
        """Discard the results of the wrong model, and enqueue the assessment again. Reviews are kept."""
        if row.status == "running":
            raise ApiError("not_ready", f"species: assessment {row.id} is running. Try again when it has finished.")
        if row.media_expired_at:
            message = f"The upload expired on {row.media_expired_at:%Y-%m-%d}, so it cannot be assessed again."
            raise ApiError("media_expired", message)
        # The new result overwrites the other evidence.
        self._store.delete_object(get_overlay_clip_key(row.id))
        for region in row.result["regions"] if row.result else []:
            self._store.delete_object(get_region_key(row.id, region))
            self._store.delete_object(get_heat_map_key(row.id, region))
        session.execute(delete(Rescore).filter_by(assessment_id=row.id))
        if row.status != "queued":
            enqueue_assessment(session, self._job_queue, row, is_backlog=False)
        row.species, row.status = species, "queued"
        row.result = row.error = row.render_error = row.verdict = row.score = row.model_signs_at = None
        update_verdict(row, [])  # If it has reviews, refreshing its subject applies them.

    def _assign_animal(self, session: Session, row: Assessment, tag: str | None) -> None:
        """Move `row`, with its reviews, to the animal with `tag` and its species, or to none."""
        previous_subject, previous_animal = Subject.from_row(row), row.animal
        if previous_animal:
            row.animal = None
            clear_inferred_species(session, previous_animal)
        row.animal = get_or_create_animal(session, row.farm_id, tag, row.species) if tag else None
        session.flush()
        if row.animal is not previous_animal:
            row.retagged_at = get_current_time()
            self._tracker.refresh_subject(session, previous_subject)
            if previous_animal:
                delete_unused_animal(session, previous_animal.id)
        self._tracker.record_changes(session, row)
