import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response

from wince_api.auth.dependencies import CurrentCaller
from wince_api.http.dependencies import IdempotencyKey, inject_service
from wince_api.quotas.dependencies import QuotaServiceDep
from wince_api.uploads import tus
from wince_api.uploads.parts import buffer_parts
from wince_api.uploads.service import UploadService

router = APIRouter(
    prefix="/uploads", tags=["resumable uploads"], route_class=tus.TusRoute, default_response_class=Response
)
public_router = APIRouter(
    prefix=router.prefix, tags=router.tags, route_class=tus.TusRoute, default_response_class=Response
)
UploadServiceDep = Annotated[UploadService, inject_service(UploadService)]
OffsetHeader = Annotated[int | None, Header(ge=0)]
ChecksumHeader = Annotated[str | None, Header()]
BINARY_BODY_SPEC = {"requestBody": {"content": {tus.CONTENT_TYPE: {"schema": {"type": "string", "format": "binary"}}}}}


async def _require_tus_version(tus_resumable: Annotated[str | None, Header(examples=[tus.VERSION])] = None) -> None:
    if tus_resumable != tus.VERSION:
        message = f"Tus-Resumable: expected {tus.VERSION}, got {tus_resumable!r}."
        raise HTTPException(412, message, {"Tus-Version": tus.VERSION})


VERSION_CHECK = [Depends(_require_tus_version)]


@public_router.options("", name="describe_uploads", status_code=204)
async def get_tus_capabilities(quotas: QuotaServiceDep) -> Response:
    headers = {
        "Tus-Version": tus.VERSION,
        "Tus-Extension": "creation,expiration,termination,checksum",
        "Tus-Checksum-Algorithm": ",".join(tus.CHECKSUM_ALGORITHMS),
        "Tus-Max-Size": str(quotas.media_limits.file_bytes),
    }
    return Response(None, 204, headers)


@router.post("", status_code=201, dependencies=VERSION_CHECK)
def create_upload(
    caller: CurrentCaller,
    service: UploadServiceDep,
    upload_length: Annotated[int, Header(ge=0, examples=[25_000_000])],
    upload_metadata: Annotated[str, Header(description="The fields of an upload.", examples=["animal MDA0Mg=="])] = "",
    idempotency_key: IdempotencyKey = None,
) -> Response:
    submission = tus.parse_metadata(upload_metadata)
    progress = service.create_upload(caller, submission, upload_length, upload_metadata, idempotency_key)
    return Response(None, 201, tus.build_headers(progress) | {"Location": f"/v1/uploads/{progress.upload_id}"})


@router.head("/{id}", dependencies=VERSION_CHECK)
def get_offset(id: str, caller: CurrentCaller, service: UploadServiceDep) -> Response:
    return Response(None, 200, tus.build_headers(service.refresh_progress(caller, id)))


@router.patch("/{id}", status_code=204, dependencies=VERSION_CHECK, openapi_extra=BINARY_BODY_SPEC)
async def append_bytes(
    id: str,
    request: Request,
    caller: CurrentCaller,
    service: UploadServiceDep,
    quotas: QuotaServiceDep,
    upload_offset: OffsetHeader = None,
    upload_checksum: ChecksumHeader = None,
) -> Response:
    """Append to the upload. After the last byte, the header `Wince-Assessment` has the assessment's path."""
    if (content_type := request.headers.get("content-type")) != tus.CONTENT_TYPE:
        raise HTTPException(415, f"Content-Type: expected {tus.CONTENT_TYPE}, got {content_type!r}.")
    if upload_offset is None:
        raise HTTPException(400, "Upload-Offset: required.")
    if upload_checksum and (algorithm := upload_checksum.partition(" ")[0]) not in tus.CHECKSUM_ALGORITHMS:
        expected = " or ".join(tus.CHECKSUM_ALGORITHMS)
        raise HTTPException(400, f"Upload-Checksum: expected the algorithm {expected}, got {algorithm!r}.")
    lease = await asyncio.to_thread(service.acquire_lease, caller, id, upload_offset)
    try:
        with quotas.transfers.open_transfer(caller.person_id) as transfer:
            body: AsyncIterator[bytes] = request.stream()
            if upload_checksum:
                body = tus.verify_checksum(body, upload_checksum, lease, transfer)
            async for part in buffer_parts(body):
                lease = await asyncio.to_thread(service.write_part, lease, part)
    finally:
        progress = await asyncio.to_thread(service.refresh_progress, caller, id)
    return Response(None, 204, tus.build_headers(progress))


@router.delete("/{id}", status_code=204, dependencies=VERSION_CHECK)
def terminate_upload(id: str, caller: CurrentCaller, service: UploadServiceDep) -> None:
    service.terminate_upload(caller, id)


@router.post("/{id}", status_code=204, dependencies=VERSION_CHECK, openapi_extra=BINARY_BODY_SPEC)
async def override_method(
    id: str,
    request: Request,
    caller: CurrentCaller,
    service: UploadServiceDep,
    quotas: QuotaServiceDep,
    x_http_method_override: Annotated[Literal["PATCH", "HEAD", "DELETE"], Header()],
    upload_offset: OffsetHeader = None,
    upload_checksum: ChecksumHeader = None,
) -> Response:
    """For HTTP clients that cannot send PATCH, such as Android's."""
    if x_http_method_override == "PATCH":
        return await append_bytes(id, request, caller, service, quotas, upload_offset, upload_checksum)
    if x_http_method_override == "HEAD":
        return Response(None, 204, tus.build_headers(await asyncio.to_thread(service.refresh_progress, caller, id)))
    await asyncio.to_thread(service.terminate_upload, caller, id)
    return Response(None, 204)
