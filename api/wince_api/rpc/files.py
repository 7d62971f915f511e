"""The RPCs that receive files as a stream of headers and chunks."""

import asyncio
import math
import tempfile
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import IO, TypeVar

from wince.errors import WinceError
from wince.schemas.messages import convert_to_message, get_set_fields
from wince.v1 import service_pb2 as pb
from wince.v1.result_pb2 import Failure
from wince_api.assessments.schemas import Submission
from wince_api.common.errors import ApiError, get_client_error
from wince_api.common.fields import MAX_IDEMPOTENCY_KEY_LENGTH, validate_fields
from wince_api.quotas.transfers import QuotaCheck, Transfer
from wince_api.rpc.context import RpcContext
from wince_api.storage.base import read_chunks

T = TypeVar("T")

MAX_FILES_IN_FLIGHT = 8
MAX_MEMORY_SPOOL_BYTES = 1 << 20
QUOTA_POLL_INTERVAL_S = 0.25
BATCH_ABORTING_CODES = ("too_slow", "storage_full", "storage_limit")  # Every later file would fail in the same way.


class FileStreamReader:
    """Splits a stream of `FilePart` messages into files."""

    def __init__(self, parts: AsyncIterable[pb.FilePart], idle_timeout_s: float) -> None:
        self._parts, self._idle_timeout_s = aiter(parts), idle_timeout_s
        self._lookahead: pb.FilePart | None = None
        self._has_read_header = False

    async def read_header(self) -> pb.FileHeader | None:
        """Return the next header, or None at the end, skipping unread chunks. A batch may pause here indefinitely."""
        while (part := self._lookahead or await anext(self._parts, None)) is not None:
            self._lookahead = None
            if part.HasField("header"):
                self._has_read_header = True
                return part.header
            if not self._has_read_header:
                raise ApiError("invalid_request", "FilePart: expected a `header` first, got a `chunk`.")
        return None

    async def require_end_of_stream(self) -> None:
        if await self.apply_idle_timeout(anext(self._parts, None)) is not None:
            raise ApiError("invalid_request", "The stream continues after the header's `size` bytes.")

    async def copy_content(self, size_bytes: int, target: IO[bytes], transfer: Transfer) -> None:
        """Copy exactly `size_bytes` to `target`. Only the size distinguishes a cancelled stream from a complete one."""
        while target.tell() < size_bytes:
            part = await self.apply_idle_timeout(anext(self._parts, None))
            if part is None or part.HasField("header"):
                self._lookahead = part
                break
            with transfer.count_chunk(len(part.chunk)):
                target.write(part.chunk)
        if target.tell() != size_bytes:
            raise ApiError("invalid_request", f"size: {size_bytes} bytes were declared, and {target.tell()} sent.")

    async def apply_idle_timeout(self, read: Awaitable[T]) -> T:
        """Await `read`, or raise `too_slow` after the idle timeout."""
        try:
            return await asyncio.wait_for(read, self._idle_timeout_s)
        except TimeoutError:
            message = f"No data arrived for {self._idle_timeout_s:g} seconds. Send the file again."
            raise ApiError("too_slow", message) from None


async def assess_file(context: RpcContext, parts: AsyncIterable[pb.FilePart]) -> pb.Assessment:
    """Store one file, send its assessment's id as initial metadata, and wait for the result."""
    reader = FileStreamReader(parts, context.services.settings.idle_seconds)
    if (header := await reader.apply_idle_timeout(reader.read_header())) is None:
        raise ApiError("invalid_request", "FilePart: expected a `header`, got an empty stream.")
    assessment_id = await _submit_file(context, header, reader, is_batch=False)
    await context.grpc_context.send_initial_metadata((("wince-assessment", assessment_id),))
    return await _wait_for_assessment(context, assessment_id)


async def assess_batch(context: RpcContext, parts: AsyncIterable[pb.FilePart]) -> None:
    """Stream an outcome for each file, in order of completion. At the quota, wait instead of rejecting a file."""
    services, free_slots = context.services, asyncio.Semaphore(MAX_FILES_IN_FLIGHT)
    reader = FileStreamReader(parts, services.settings.idle_seconds)

    async def write_outcome(ref: str, id_or_error: str | ApiError | WinceError) -> None:
        try:
            if not isinstance(id_or_error, str):
                raise id_or_error
            outcome = pb.FileOutcome(ref=ref, assessment=await _wait_for_assessment(context, id_or_error))
        except (ApiError, WinceError) as error:
            outcome = pb.FileOutcome(ref=ref, refusal=Failure(**get_client_error(error)))
        await context.write_message(outcome)
        free_slots.release()

    async with asyncio.TaskGroup() as tasks:
        while await free_slots.acquire() and (header := await reader.read_header()) is not None:
            context = await context.refresh_caller()
            try:
                id_or_error: str | ApiError | WinceError = await _submit_file(context, header, reader, is_batch=True)
            except (ApiError, WinceError) as error:
                if error.code in BATCH_ABORTING_CODES:
                    raise
                id_or_error = error
            tasks.create_task(write_outcome(header.ref, id_or_error))


def _parse_header(header: pb.FileHeader) -> Submission:
    if (key_length := len(header.idempotency_key)) > MAX_IDEMPOTENCY_KEY_LENGTH:
        message = f"idempotency_key: expected at most {MAX_IDEMPOTENCY_KEY_LENGTH} characters, got {key_length}."
        raise ApiError("invalid_request", message)
    fields = {name: value for name, value in get_set_fields(header).items() if name in Submission.model_fields}
    return validate_fields(Submission, fields | {"raise_alerts": header.raise_alerts})


async def _submit_file(context: RpcContext, header: pb.FileHeader, reader: FileStreamReader, is_batch: bool) -> str:
    """Read and store the file of `header`, and return its assessment's id."""
    intake, quotas, caller = context.services.intake, context.services.quotas, context.caller
    idempotency_key, size_bytes = header.idempotency_key or None, max(header.size, 0)
    submission = await asyncio.to_thread(intake.resolve_submission, caller, _parse_header(header), size_bytes)

    def admit_file() -> QuotaCheck | None:
        if check_quota := quotas.load_quota_check(caller.person_id, idempotency_key):
            check_quota(size_bytes, size_bytes, 0)
        return check_quota

    async def call_within_quota(function: Callable[[], T]) -> T:
        """Call `function` in a thread. In a batch, repeat it while too many assessments are unfinished."""
        while True:
            try:
                return await asyncio.to_thread(function)
            except ApiError as error:
                is_waitable = is_batch and error.code == "quota_exceeded"
                if not (is_waitable and await asyncio.to_thread(quotas.can_regain_capacity, caller.person_id)):
                    raise
            await asyncio.sleep(QUOTA_POLL_INTERVAL_S)

    with (
        quotas.transfers.open_transfer(caller.person_id, await call_within_quota(admit_file)) as transfer,
        tempfile.SpooledTemporaryFile(MAX_MEMORY_SPOOL_BYTES) as spool,
    ):
        await reader.copy_content(header.size, spool, transfer)
        if not is_batch:
            await reader.require_end_of_stream()
        return await call_within_quota(
            lambda: intake.submit_media(caller, submission, read_chunks(spool), idempotency_key, is_batch)
        )


async def _wait_for_assessment(context: RpcContext, assessment_id: str) -> pb.Assessment:
    assessment = await context.services.assessments.wait_for_assessment(context.caller, assessment_id, math.inf)
    return convert_to_message(assessment, pb.Assessment)
