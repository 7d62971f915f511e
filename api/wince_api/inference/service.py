"""Inference that bypasses the job queues: live frames and heat maps."""

import asyncio

from wince.schemas.result import Result
from wince_api.registry.service import ModelRegistry
from wince_handlers.protocol import Handler, HeatMapRequest, LiveFrameRequest, LiveFrameResponse


class InferenceService:
    """Sends one request at a time to `handler`."""

    def __init__(self, handler: Handler, registry: ModelRegistry) -> None:
        self._handler, self._registry = handler, registry
        self._lock = asyncio.Lock()  # Waiting in threads would exhaust the thread pool that all requests share.

    async def score_live_frame(
        self, image: bytes, time_s: float, species: str, state: bytes | None
    ) -> LiveFrameResponse:
        """Score the encoded `image`. `state` comes from the previous frame's response, and is None for the first."""

        def send_request() -> LiveFrameResponse:
            reference = self._registry.get_active_model(species).bundle_reference
            return self._handler.score_live_frame(
                LiveFrameRequest(image=image, time_s=time_s, species=species, state=state, bundle_reference=reference)
            )

        async with self._lock:
            return await asyncio.to_thread(send_request)

    async def render_heat_map(self, result: Result, region: str, region_jpeg: bytes) -> bytes:
        """Return `region_jpeg` with a heat map over it, as a JPEG, from the bundle that produced `result`."""

        def send_request() -> bytes:
            reference = self._registry.find_bundle_for_result(result)
            request = HeatMapRequest(result=result, region=region, region_jpeg=region_jpeg, bundle_reference=reference)
            return self._handler.render_heat_map(request).jpeg

        async with self._lock:
            return await asyncio.to_thread(send_request)
