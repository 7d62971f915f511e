"""Serves the web app. Its files contain no farm data, so they require no API key."""

import gzip
import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from wince_api.common.errors import require_found
from wince_api.evidence.endpoints import EvidenceServiceDep

router = APIRouter(tags=["web app"], default_response_class=Response)

APP_DIRECTORY = Path(__file__).with_name("app")
MEDIA_TYPE_BY_SUFFIX = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}
SERVICE_WORKER_FILE = "worker.js"


class StaticFile(NamedTuple):
    content: bytes
    gzipped_content: bytes
    digest: str


@router.get("/", name="get_page", responses={200: {"content": {"text/html": {}}}, 304: {}})
def get_index_page(request: Request, evidence: EvidenceServiceDep) -> Response:
    return get_static_file("index.html", request, evidence)


@router.get("/app/{name:path}", name="get_page_file", responses={200: {"content": {"*/*": {}}}, 304: {}})
def get_static_file(name: str, request: Request, evidence: EvidenceServiceDep) -> Response:
    content, gzipped_content, digest = require_found(_load_static_files().get(name), "file", name)
    headers = {
        "Content-Security-Policy": _build_content_security_policy(evidence.redirect_origin or ""),
        "ETag": f'W/"{digest}"',
        "Cache-Control": "no-cache",
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Service-Worker-Allowed": "/",
    }
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["Content-Encoding"] = gzipped_content, "gzip"
    return Response(content, 200, headers, MEDIA_TYPE_BY_SUFFIX[Path(name).suffix])


@cache
def _load_static_files() -> dict[str, StaticFile]:
    """Read the app's files, keyed by their path relative to `APP_DIRECTORY`.

    The service worker is prefixed with all URLs and their combined hash, so that a browser updates them atomically.
    """
    paths = [path for path in sorted(APP_DIRECTORY.rglob("*")) if path.suffix in MEDIA_TYPE_BY_SUFFIX]
    contents = {path.relative_to(APP_DIRECTORY).as_posix(): path.read_bytes() for path in paths}
    version = _compute_digest(b"".join(contents.values()))
    urls = ["/", *(f"/app/{name}" for name in contents if name not in (SERVICE_WORKER_FILE, "index.html"))]
    preamble = f"const VERSION = {version!r}, FILES = {urls!r};\n".encode()
    contents[SERVICE_WORKER_FILE] = preamble + contents[SERVICE_WORKER_FILE]
    return {
        name: StaticFile(content, gzip.compress(content), _compute_digest(content))
        for name, content in contents.items()
    }


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _build_content_security_policy(bucket_origin: str) -> str:
    """Allow only the gateway's own origin, and for images and video also `bucket_origin`."""
    return (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; manifest-src 'self'; "
        f"img-src 'self' data: {bucket_origin}; media-src 'self' {bucket_origin}; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
