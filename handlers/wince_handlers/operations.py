"""Run handler requests in the calling process. Threads share one instance of each model."""

import errno
import io
import logging
import os
import time
from dataclasses import replace
from pathlib import Path

from PIL import Image

from wince.assessor import Assessor
from wince.bundles.discovery import list_bundles
from wince.errors import WinceError
from wince.limits import LIMITS, Limits
from wince.media.photo import read_photo
from wince.overlay.video import render_clip
from wince.runtime.session import DeviceError
from wince.schemas.result import Track
from wince.tasks.facial_pain.live_state import LiveState
from wince_handlers import protocol
from wince_handlers.model_cache import ModelCache
from wince_handlers.protocol import BundleReference, ProgressCallback, Request, Response, Unavailable
from wince_handlers.transfer import create_anonymous_file, download_source, upload_target

logger = logging.getLogger(__name__)
LIVE_FRAME_LIMITS = Limits(photo_pixels=LIMITS.frame_pixels)


class Operations:
    """An operation calls `on_progress` before it opens its input, which lets the host attribute a crash to it."""

    def __init__(self, model_path: Path | None, runtime: str) -> None:
        self._model_path, self._model_cache = model_path, ModelCache(model_path, runtime)

    def run_request(self, request: Request, on_progress: ProgressCallback) -> Response:
        """Run `request`. Exits the process if the device is faulty, and raises `Unavailable` if the disk is full.

        Neither is reported as an error of the input, or one broken worker would fail every queued job.
        """
        try:
            return self._dispatch_request(request, on_progress)
        except (WinceError, Unavailable):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise Unavailable("The worker's disk is full.") from error
            if isinstance(error, DeviceError) or not self._passes_self_test():
                logger.exception("Exiting after a device error, so that the host starts a new worker")
                os._exit(1)
            raise

    def _passes_self_test(self) -> bool:
        try:
            self._run_self_test()
        except Exception:
            return False
        return True

    def _dispatch_request(self, request: Request, on_progress: ProgressCallback) -> Response:
        match request:
            case protocol.LoadModelRequest():
                self._model_cache.load_assessor(request.species)
            case protocol.SelfTestRequest():
                self._run_self_test()
            case protocol.AssessRequest():
                return self._assess_media(request, on_progress)
            case protocol.RenderOverlayRequest():
                _render_overlay(request, on_progress)
            case protocol.LiveFrameRequest():
                return self._score_live_frame(request, on_progress)
            case protocol.HeatMapRequest():
                assessor = self._require_assessor(request.result.species, request.bundle_reference)
                jpeg = assessor.heat_jpeg(request.result, request.region, request.region_jpeg)
                return protocol.HeatMapResponse(jpeg=jpeg)
        return None

    def _require_assessor(self, species: str, reference: BundleReference | None) -> Assessor:
        """Report any failure to load the model, except an unknown `species` or a device error, as `Unavailable`."""
        try:
            return self._model_cache.load_assessor(species, reference)
        except DeviceError:
            raise
        except Exception as error:
            code = error.code if isinstance(error, WinceError) else None
            if code == "unknown_species":
                raise
            error_type = protocol.RuntimeUnavailable if code == "bad_runtime" else Unavailable
            raise error_type(f"The worker cannot load its model: {error}") from error

    def _run_self_test(self) -> None:
        assessor = self._require_assessor(list_bundles(self._model_path)[0].manifest.species, None)
        with create_anonymous_file() as path:
            Image.radial_gradient("L").convert("RGB").save(path, "JPEG")
            assessor.assess(path)

    def _assess_media(self, request: protocol.AssessRequest, on_progress: ProgressCallback) -> protocol.AssessResponse:
        assessor, started_at = self._require_assessor(request.species, request.bundle_reference), time.monotonic()
        on_progress(0)
        with download_source(request.source, on_progress) as source:
            downloaded_at = time.monotonic()
            assessment = assessor.assess(source, on_progress)
        assessed_at = time.monotonic()
        return protocol.AssessResponse(
            result=assessment.result,
            captured_at=assessment.captured_at,
            track_json=assessment.track.model_dump_json().encode(),
            overlay_jpeg=assessment.overlay_jpeg(),
            thumbnail_jpeg=assessment.thumbnail_jpeg(),
            region_jpegs=assessment.region_jpegs(),
            # The keys are values of the `stage` label of the metric wince_stage_seconds.
            stage_seconds={
                "fetch": downloaded_at - started_at,
                "chain": assessed_at - downloaded_at,
                "draw": time.monotonic() - assessed_at,
            },
        )

    def _score_live_frame(
        self, request: protocol.LiveFrameRequest, on_progress: ProgressCallback
    ) -> protocol.LiveFrameResponse:
        on_progress(0)
        if (photo := read_photo(io.BytesIO(request.image), LIVE_FRAME_LIMITS)) is None:
            raise WinceError("unsupported_media", "The frame is not a JPEG, or another photo format that Wince reads.")
        state = LiveState.from_bytes(request.state)
        assessor = self._require_assessor(request.species, request.bundle_reference)
        score = assessor.score_live_frame(replace(photo.frame, time_s=request.time_s), state)
        return protocol.LiveFrameResponse(score=score, state=state.to_bytes())


def _render_overlay(request: protocol.RenderOverlayRequest, on_progress: ProgressCallback) -> None:
    on_progress(0)
    with download_source(request.source, on_progress) as source, upload_target(request.target, on_progress) as target:
        render_clip(source, Track.model_validate_json(request.track_json), target, on_progress)
