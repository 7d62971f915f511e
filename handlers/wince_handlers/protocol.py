"""The requests and responses that every handler supports. This module imports no decoder and no runtime."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, cast

from pydantic import BaseModel, ConfigDict, Field

from wince.schemas.result import LiveScore, Result

PROGRESS_TIMEOUT_S = 180.0  # An operation that reports no progress for this long is treated as hung.
ProgressCallback = Callable[[float], None]  # Receives the completed fraction, 0 to 1.


class Unavailable(Exception):
    """A service is down or overloaded. The input is not at fault, so the caller should retry later."""


class RuntimeUnavailable(Unavailable):
    """The inference runtime did not start. CUDA does not recover from that within a process."""


class Message(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class PresignedUrl(Message):
    """`url` is a credential, so it must not appear in logs or errors."""

    url: str = Field(repr=False)


MediaLocation = Path | PresignedUrl


class BundleReference(Message):
    """A promoted bundle's zip file, which replaces the handler's own bundle for one request."""

    digest: str
    source: MediaLocation


class LoadModelRequest(Message):
    operation: Literal["load"] = "load"
    species: str


class SelfTestRequest(Message):
    """Assess a generated photo, which succeeds unless the worker or its device is faulty."""

    operation: Literal["self_test"] = "self_test"


class AssessRequest(Message):
    operation: Literal["assess"] = "assess"
    source: MediaLocation
    species: str
    bundle_reference: BundleReference | None = None


class RenderOverlayRequest(Message):
    operation: Literal["render"] = "render"
    source: MediaLocation
    track_json: bytes
    target: MediaLocation


class LiveFrameRequest(Message):
    operation: Literal["step"] = "step"
    image: bytes
    time_s: float
    species: str
    state: bytes | None  # From the previous frame's response, so that any worker can score the next frame.
    bundle_reference: BundleReference | None = None


class HeatMapRequest(Message):
    operation: Literal["heat"] = "heat"
    result: Result
    region: str
    region_jpeg: bytes
    bundle_reference: BundleReference | None = None


Request = Annotated[
    LoadModelRequest | SelfTestRequest | AssessRequest | RenderOverlayRequest | LiveFrameRequest | HeatMapRequest,
    Field(discriminator="operation"),
]


class AssessResponse(Message):
    result: Result
    captured_at: datetime | None  # naive if the file gives no offset from UTC
    track_json: bytes
    overlay_jpeg: bytes
    thumbnail_jpeg: bytes | None = None
    region_jpegs: dict[str, bytes]
    stage_seconds: dict[str, float]


class LiveFrameResponse(Message):
    score: LiveScore
    state: bytes


class HeatMapResponse(Message):
    jpeg: bytes


Response = AssessResponse | LiveFrameResponse | HeatMapResponse | None


class Handler(ABC):
    @abstractmethod
    def run_request(self, request: Request, on_progress: ProgressCallback | None = None) -> Response:
        """Run `request` and block until it finishes.

        Raises `Unavailable`, or `WinceError`, whose code is `worker_failed` if the input may not be the cause.
        """

    def assess_media(
        self,
        source: MediaLocation,
        species: str,
        on_progress: ProgressCallback | None = None,
        bundle_reference: BundleReference | None = None,
    ) -> AssessResponse:
        request = AssessRequest(source=source, species=species, bundle_reference=bundle_reference)
        return cast(AssessResponse, self.run_request(request, on_progress))

    def render_overlay(
        self,
        source: MediaLocation,
        track_json: bytes,
        target: MediaLocation,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        self.run_request(RenderOverlayRequest(source=source, track_json=track_json, target=target), on_progress)

    def score_live_frame(self, request: LiveFrameRequest) -> LiveFrameResponse:
        return cast(LiveFrameResponse, self.run_request(request))

    def render_heat_map(self, request: HeatMapRequest) -> HeatMapResponse:
        return cast(HeatMapResponse, self.run_request(request))
