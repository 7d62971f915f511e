"""The live RPC. Its frames bypass the job queues."""

import asyncio
import math
import time
from collections.abc import AsyncIterable

from wince.errors import WinceError
from wince.schemas.messages import convert_to_message
from wince.v1 import service_pb2 as pb
from wince.v1.result_pb2 import Failure
from wince_api.common.errors import ApiError, get_client_error
from wince_api.common.fields import DEFAULT_SPECIES
from wince_api.rpc.context import RpcContext


async def score_live_frames(context: RpcContext, frames: AsyncIterable[pb.LiveFrame]) -> None:
    """Score the newest frame whenever the handler is free, and drop older ones. The first frame sets the species."""
    latest_frame: asyncio.Queue[pb.LiveFrame | None] = asyncio.Queue(1)
    services, start_time, dropped_count, species = context.services, time.monotonic(), 0, ""

    async def receive_frames() -> None:
        nonlocal dropped_count, species
        async for frame in frames:
            if not species:
                species = await asyncio.to_thread(services.registry.resolve_species, frame.species or DEFAULT_SPECIES)
            if not frame.HasField("time_s"):
                frame.time_s = time.monotonic() - start_time
            if not math.isfinite(frame.time_s):
                raise ApiError("invalid_request", f"time_s: expected a finite number, got {frame.time_s}.")
            if latest_frame.full():
                latest_frame.get_nowait()
                dropped_count += 1
            latest_frame.put_nowait(frame)
        await latest_frame.put(None)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(receive_frames())
        state = None
        while (frame := await latest_frame.get()) is not None:
            context = await context.refresh_caller()
            try:
                response = await services.inference.score_live_frame(frame.image, frame.time_s, species, state)
                state, reply = response.state, pb.LiveReply(score=convert_to_message(response.score, pb.LiveScore))
            except WinceError as error:
                reply = pb.LiveReply(error=Failure(**get_client_error(error)))
            reply.dropped = dropped_count
            await context.write_message(reply)
