"""The library's public entry point."""

import threading
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from wince.bundles.bundle import Bundle
from wince.bundles.discovery import list_bundles, select_bundle
from wince.geometry import RotatedCrop
from wince.media.frame import Frame, Media
from wince.media.loader import open_media
from wince.overlay.stills import draw_overlay, draw_region, draw_thumbnail
from wince.runtime.loader import load_sessions
from wince.schemas.result import LiveScore, Result, Track
from wince.schemas.skeleton import Skeleton
from wince.tasks.facial_pain.heat_map import draw_heat_map
from wince.tasks.facial_pain.live_state import LiveState
from wince.tasks.facial_pain.pipeline import FacialPainPipeline, ProgressCallback


@dataclass(frozen=True)
class Assessment:
    """A result with its evidence. Images are drawn on demand, and have none of the original's metadata."""

    result: Result
    track: Track
    captured_at: datetime | None  # naive if the file gives no offset from UTC
    _frame: Frame
    _region_crops: dict[str, list[RotatedCrop]]
    _skeleton: Skeleton

    def overlay_jpeg(self) -> bytes:
        """Return the frame of `result.face`, annotated with the parts' outlines, the scores and the verdict."""
        return draw_overlay(self._frame, self.result, self._skeleton)

    def thumbnail_jpeg(self) -> bytes | None:
        """Return a small square crop of the face in that frame, or None if there is no face."""
        return draw_thumbnail(self._frame, self.result.face.box) if self.result.face else None

    def region_jpegs(self) -> dict[str, bytes]:
        """Return the crops of each region that is visible in that frame, with its parts side by side."""
        return {name: draw_region(self._frame, crops) for name, crops in self._region_crops.items() if crops}


class Assessor:
    """Loads one bundle and assesses any number of files with it. Threads may share it.

    `model` is a bundle, a bundle's directory or a directory of bundles, and defaults to those that ship.
    `runtime` is `openvino`, `torch`, `cuda` or `cuda:N`. Raises `WinceError` if there is no valid bundle for `species`.
    """

    def __init__(
        self, species: str = "cattle", model: Bundle | Path | str | None = None, runtime: str = "openvino"
    ) -> None:
        bundles = [model] if isinstance(model, Bundle) else list_bundles(Path(model) if model else None)
        bundle = select_bundle(bundles, species)
        self.manifest = bundle.manifest
        self._pipelines = {
            allocation: FacialPainPipeline(bundle.manifest, sessions)
            for allocation, sessions in load_sessions(bundle, runtime).items()
        }
        self.aligner = self._pipelines["all"].aligner
        self._active_thread_ids: set[int] = set()

    def assess(self, path: Path | str, progress: ProgressCallback | None = None) -> Assessment:
        """Assess the photo or clip at `path`, or raise `WinceError`. `progress` gets the fraction completed."""
        return self.assess_media(open_media(Path(path)), progress)

    def assess_media(self, media: Media, progress: ProgressCallback | None = None) -> Assessment:
        """Assess `media` that is already open."""
        self._active_thread_ids.add(thread_id := threading.get_ident())
        try:
            # A clip's decoder and other threads need some of the cores.
            uses_all_cores = media.kind == "photo" and len(self._active_thread_ids) == 1
            output = self._pipelines["all" if uses_all_cores else "half"].assess_media(media, progress)
        finally:
            self._active_thread_ids.discard(thread_id)
        frame, skeleton = output.evidence_frame.frame.copy_to_host(), self.manifest.skeleton
        return Assessment(output.result, output.track, media.captured_at, frame, output.region_crops, skeleton)

    def score_live_frame(self, frame: Frame, state: LiveState) -> LiveScore:
        """Score `frame` together with the preceding frames of its stream, and update `state` in place."""
        return self._pipelines["half"].score_live_frame(frame, state)

    def heat_jpeg(self, result: Result, region: str, region_jpeg: bytes) -> bytes:
        """Return `region_jpeg`, from `region_jpegs`, orange where it raises the score and blue where it lowers it."""
        return draw_heat_map(self._pipelines["all"], result, region, region_jpeg)
