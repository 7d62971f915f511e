"""Locates an assessment's files, and renders those that are created on demand."""

import asyncio
from datetime import timedelta
from urllib.parse import urlsplit

from sqlalchemy import update

from wince.errors import WinceError
from wince.schemas.result import Result
from wince_api.assessments.tasks import estimate_overlay_clip_bytes
from wince_api.auth.caller import Caller
from wince_api.auth.links import LinkSigner
from wince_api.auth.roles import Role
from wince_api.common.errors import ApiError, require_found
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Assessment, get_current_time
from wince_api.evidence.schemas import SignedLinks
from wince_api.inference.service import InferenceService
from wince_api.jobs.queues import JobQueue
from wince_api.redaction.service import RedactedMedia, RedactionService
from wince_api.storage import keys
from wince_api.storage.base import ObjectStore
from wince_handlers.protocol import MediaLocation, PresignedUrl


class EvidenceService:
    """Each `row` must come from `AssessmentService.get_assessment_row`, which checks the caller's access."""

    def __init__(
        self,
        session_factory: SessionFactory,
        store: ObjectStore,
        job_queue: JobQueue,
        inference: InferenceService,
        link_signer: LinkSigner,
        redaction: RedactionService,
    ) -> None:
        self._session_factory, self._store, self._job_queue = session_factory, store, job_queue
        self._inference, self._link_signer, self._redaction = inference, link_signer, redaction
        # The origin of the bucket that clients are redirected to, or None if the gateway serves files itself.
        location = store.get_client_location("any", "image/jpeg")
        self.redirect_origin = (
            "{0.scheme}://{0.netloc}".format(urlsplit(location.url)) if isinstance(location, PresignedUrl) else None
        )

    def sign_links(self, caller: Caller, row: Assessment) -> SignedLinks:
        """Sign a link to each file that is available or can be rendered."""
        signer, prefix = self._link_signer, f"/v1/assessments/{row.id}"
        links = {name: signer.sign_path(caller, f"{prefix}/{name}") for name in _list_file_names(row)}
        return SignedLinks(expires_at=get_current_time() + timedelta(seconds=signer.lifetime_s), links=links)

    def locate_media(self, caller: Caller, row: Assessment, is_signed_link: bool) -> MediaLocation | RedactedMedia:
        """Locate the upload. Its metadata goes only to a key of its uploader, or of the farm's farmers and admins."""
        _require_unexpired_media(row)
        if is_signed_link or (caller.get_farm(row.farm_id).role == Role.VET and caller.person_id != row.person_id):
            if (media := self._redaction.redact_media(row.id)) is None:
                message = (
                    "A GPS position cannot be removed from this format, so only the farm's own keys may download it."
                )
                raise ApiError("forbidden", message)
            if media.patches:
                return media
        return self._store.get_client_location(keys.get_media_key(row.id), row.media_type)

    def locate_track(self, row: Assessment) -> MediaLocation:
        key = self._require_object(row, keys.get_track_key(row.id))
        return self._store.get_client_location(key, "application/json")

    def locate_overlay_image(self, row: Assessment) -> MediaLocation:
        key = self._require_object(row, keys.get_overlay_image_key(row.id))
        return self._store.get_client_location(key, "image/jpeg")

    def locate_thumbnail(self, row: Assessment) -> MediaLocation:
        """Locate the crop of the face, or the overlay image if the assessment has none."""
        if row.status == "done" and self._store.has_object(key := keys.get_thumbnail_key(row.id)):
            return self._store.get_client_location(key, "image/jpeg")
        return self.locate_overlay_image(row)

    def locate_region_crop(self, row: Assessment, region: str) -> MediaLocation:
        _require_known_region(row, region)
        key = self._require_object(row, keys.get_region_key(row.id, region))
        return self._store.get_client_location(key, "image/jpeg")

    async def locate_heat_map(self, row: Assessment, region: str) -> MediaLocation:
        """Locate the heat map of `region`, rendering and storing it at the first request."""
        _require_known_region(row, region)
        if not await asyncio.to_thread(self._store.has_object, key := keys.get_heat_map_key(row.id, region)):
            crop_key = await asyncio.to_thread(self._require_object, row, keys.get_region_key(row.id, region))
            crop_jpeg = await asyncio.to_thread(self._store.read_bytes, crop_key)
            heat_map_jpeg = await self._inference.render_heat_map(Result.model_validate(row.result), region, crop_jpeg)
            await asyncio.to_thread(self._write_unless_purged, row.id, key, heat_map_jpeg)
        return self._store.get_client_location(key, "image/jpeg")

    def locate_overlay_clip(self, row: Assessment) -> MediaLocation | None:
        """Locate the overlay clip, or enqueue its render and return None.

        A failed render's error is raised once, and the next call enqueues the render again.
        """
        self._require_object(row, keys.get_track_key(row.id))
        if row.result and row.result["media"]["kind"] != "clip":
            raise WinceError("not_a_clip", f"Assessment {row.id} is of a photo, so it has no overlay clip.")
        _require_unexpired_media(row)
        if self._store.has_object(key := keys.get_overlay_clip_key(row.id)):
            return self._store.get_client_location(key, "video/mp4")
        if row.render_error:
            with self._session_factory.begin() as session:
                session.execute(update(Assessment).filter_by(id=row.id).values(render_error=None))
            raise WinceError(**row.render_error)
        self._store.disk.require_space(estimate_overlay_clip_bytes(row))
        self._job_queue.enqueue_unique_job("renders", row.farm_id, row.id)
        return None

    def _require_object(self, row: Assessment, key: str) -> str:
        """Return `key`, or raise unless the assessment is done and the object exists."""
        if row.status == "failed":
            raise ApiError("not_found", f"Assessment {row.id} failed, so it has no evidence.")
        if row.status != "done":
            raise ApiError("not_ready", f"Assessment {row.id} is still {row.status}.")
        if not self._store.has_object(key):
            raise ApiError("not_found", f"{key} does not exist. A region that was not in view has no image.")
        return key

    def _write_unless_purged(self, assessment_id: str, key: str, content: bytes) -> None:
        self._store.write_object(key, [content])
        with self._session_factory() as session:
            if not (row := session.get(Assessment, assessment_id)):
                self._store.delete_prefix(assessment_id)
        require_found(row, "assessment", assessment_id)


def _list_file_names(row: Assessment) -> list[str]:
    """Return the paths of the assessment's files, relative to `/v1/assessments/{id}/`."""
    if row.result is None:
        return ["media"]
    visible_regions = [name for name, region in row.result["regions"].items() if region["visible"]]
    region_files = [f"{kind}/{name}.jpg" for kind in ("regions", "heat") for name in visible_regions]
    expirable_files = ["media", "overlay.mp4"] if row.result["media"]["kind"] == "clip" else ["media"]
    return ["track", "overlay.jpg", *region_files, *([] if row.media_expired_at else expirable_files)]


def _require_unexpired_media(row: Assessment) -> None:
    if row.media_expired_at:
        message = f"The upload expired on {row.media_expired_at:%Y-%m-%d}. Its result and still images are kept."
        raise ApiError("media_expired", message)


def _require_known_region(row: Assessment, region: str) -> None:
    if row.result and region not in row.result["regions"]:
        raise ApiError("invalid_request", f"name: expected one of {', '.join(row.result['regions'])}, got {region!r}.")
