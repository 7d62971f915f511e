"""Converts errors to RFC 9457 problem responses."""

import logging
from http.client import responses as reason_phrases
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy.exc import DataError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from wince.errors import WinceError
from wince_api.common.errors import OUTAGE_ERRORS, ApiError, ClientErrorCode, get_client_error
from wince_api.common.fields import format_validation_errors
from wince_api.common.statuses import get_error_status

logger = logging.getLogger(__name__)
ResponseSpecs = dict[int | str, dict[str, Any]]

MAX_DETAIL_LENGTH = 4000
PROBLEM_MEDIA_TYPE = "application/problem+json"
EXPECTED_ERRORS: tuple[type[Exception], ...] = (
    ApiError,
    WinceError,
    RequestValidationError,
    HTTPException,
    ClientDisconnect,
    DataError,
    OSError,
    *OUTAGE_ERRORS,
)
# An `HTTPException` with the status of one of these codes gets that code. Any other is an `invalid_request`.
HTTP_EXCEPTION_CODES: tuple[ClientErrorCode, ...] = ("not_found", "method_not_allowed", "too_slow", "file_too_large")
HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "10"},
}
PROBLEM_CONTENT = {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
PROBLEM_RESPONSES: ResponseSpecs = {
    "4XX": {"description": "The request was rejected. `code` gives the reason.", "content": PROBLEM_CONTENT},
    "5XX": {"description": "The server failed. Keep the file and try again.", "content": PROBLEM_CONTENT},
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    detail: str = Field(examples=["There is no such assessment."])
    code: ClientErrorCode = Field(examples=["not_found"], description="Stable. Branch on this, and show `detail`.")


def build_problem_response(code: ClientErrorCode, message: str, status: int | None = None) -> JSONResponse:
    """Build the response for an error. `status` overrides the HTTP status of `code`."""
    status = status or get_error_status(code).http
    # `message` can quote client input of any length, with unpaired surrogates.
    detail = message[:MAX_DETAIL_LENGTH].encode(errors="replace").decode() + "..." * (len(message) > MAX_DETAIL_LENGTH)
    problem = Problem(title=reason_phrases.get(status, "Refused"), status=status, detail=detail, code=code)
    return JSONResponse(problem.model_dump(), status, HEADERS_BY_STATUS.get(status), PROBLEM_MEDIA_TYPE)


def convert_to_problem_response(error: Exception) -> JSONResponse:
    """Build the response for `error`, and log it if it is an outage or an `OSError`."""
    match error:
        case RequestValidationError():
            return build_problem_response("invalid_request", format_validation_errors(error.errors()))
        case HTTPException():
            code_by_status = {get_error_status(code).http: code for code in HTTP_EXCEPTION_CODES}
            code = code_by_status.get(error.status_code, "invalid_request")
            response = build_problem_response(code, error.detail, error.status_code)
            response.headers.update(error.headers or {})
            return response
        case ClientDisconnect():
            return build_problem_response("invalid_request", "The client disconnected during the upload.", 400)
        case _:
            client_error = get_client_error(error)
            if isinstance(error, (*OUTAGE_ERRORS, OSError)):
                logger.warning("%s", error, exc_info=error if client_error["code"] == "internal_error" else None)
            return build_problem_response(**client_error)


def install_error_handlers(app: FastAPI) -> None:
    """Convert every exception to a problem response. This freezes the OpenAPI document, so add all routes first."""
    app.openapi()["components"]["schemas"]["Problem"] = Problem.model_json_schema()

    async def handle_error(_: Request, error: Exception) -> JSONResponse:
        return convert_to_problem_response(error)

    for error_type in (*EXPECTED_ERRORS, Exception):
        app.add_exception_handler(error_type, handle_error)
