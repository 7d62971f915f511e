from typing import Annotated

from fastapi import APIRouter, Request, Response

from wince.schemas.result import Track
from wince.schemas.skeleton import RegionName
from wince_api.assessments.dependencies import RequestedAssessment
from wince_api.auth.dependencies import CurrentCaller, get_link_token
from wince_api.evidence.responses import build_file_response, build_redacted_response
from wince_api.evidence.schemas import SignedLinks
from wince_api.evidence.service import EvidenceService
from wince_api.http.dependencies import inject_service
from wince_api.http.problems import ResponseSpecs
from wince_api.redaction.service import RedactedMedia

router = APIRouter(prefix="/assessments", tags=["evidence"])
EvidenceServiceDep = Annotated[EvidenceService, inject_service(EvidenceService)]
CONDITIONAL_RESPONSES: ResponseSpecs = {
    206: {"description": "The requested `Range`."},
    304: {"description": "The ETag matches."},
    307: {"description": "The file is in an object store, at the presigned `Location`."},
    416: {"description": "The `Range` lies outside the file.", "content": {"text/plain": {}}},
}


def _build_response_specs(media_type: str) -> ResponseSpecs:
    return {200: {"content": {media_type: {}}}} | CONDITIONAL_RESPONSES


@router.post("/{id}/links")
def sign_links(row: RequestedAssessment, caller: CurrentCaller, service: EvidenceServiceDep) -> SignedLinks:
    """Create short-lived links to the evidence, for `<img>` and `<video>` elements."""
    return service.sign_links(caller, row)


@router.get("/{id}/media", response_class=Response, responses=_build_response_specs("*/*"))
def get_media(
    row: RequestedAssessment, request: Request, caller: CurrentCaller, service: EvidenceServiceDep
) -> Response:
    """Download the upload. A vet, and any signed link, gets it with its metadata blanked."""
    media = service.locate_media(caller, row, is_signed_link=bool(get_link_token(request)))
    if isinstance(media, RedactedMedia):
        return build_redacted_response(request, media, row.media_type)
    return build_file_response(request, media, row.media_type)


@router.get("/{id}/track", response_model=Track, responses=CONDITIONAL_RESPONSES)
def get_track(row: RequestedAssessment, request: Request, service: EvidenceServiceDep) -> Response:
    return build_file_response(request, service.locate_track(row), "application/json")


@router.get("/{id}/overlay.jpg", response_class=Response, responses=_build_response_specs("image/jpeg"))
def get_overlay(row: RequestedAssessment, request: Request, service: EvidenceServiceDep) -> Response:
    return build_file_response(request, service.locate_overlay_image(row), "image/jpeg")


@router.get("/{id}/thumbnail.jpg", response_class=Response, responses=_build_response_specs("image/jpeg"))
def get_thumbnail(row: RequestedAssessment, request: Request, service: EvidenceServiceDep) -> Response:
    """Download a 160-pixel square crop of the face, or the overlay if the assessment has no such crop."""
    return build_file_response(request, service.locate_thumbnail(row), "image/jpeg")


@router.get("/{id}/regions/{name}.jpg", response_class=Response, responses=_build_response_specs("image/jpeg"))
def get_region(name: RegionName, row: RequestedAssessment, request: Request, service: EvidenceServiceDep) -> Response:
    """Download a region's crop. `name` is a key of the result's `regions`."""
    return build_file_response(request, service.locate_region_crop(row, name), "image/jpeg")


@router.get("/{id}/heat/{name}.jpg", response_class=Response, responses=_build_response_specs("image/jpeg"))
async def get_heat_map(
    name: RegionName, row: RequestedAssessment, request: Request, service: EvidenceServiceDep
) -> Response:
    """Download the region's crop, orange where it raises the region's score and blue where it lowers it."""
    return build_file_response(request, await service.locate_heat_map(row, name), "image/jpeg")


@router.get(
    "/{id}/overlay.mp4",
    response_class=Response,
    responses=_build_response_specs("video/mp4") | {202: {"description": "It is being rendered. Try again."}},
)
def get_overlay_clip(row: RequestedAssessment, request: Request, service: EvidenceServiceDep) -> Response:
    if (location := service.locate_overlay_clip(row)) is None:
        return Response(status_code=202, headers={"Retry-After": "1"})
    return build_file_response(request, location, "video/mp4")
