"""Logging as JSON lines. Every line carries the id of the request that caused it, including the lines of its job."""

import json
import logging
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

logger = logging.getLogger(__name__)
REQUEST_ID = ContextVar[str | None]("request_id", default=None)
REQUEST_ID_HEADER = "x-request-id"
EXTRA_FIELDS = ("id", "status", "verdict", "seconds")
SECRET_PATTERN = re.compile(r"wince_[\w-]{43}|(?<=X-Amz-Signature=)\w+")


class JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object, with API keys and S3 signatures redacted."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "request_id": REQUEST_ID.get(),
            "message": super().format(record),
            **{name: getattr(record, name, None) for name in EXTRA_FIELDS},
        }
        line = json.dumps({name: value for name, value in fields.items() if value is not None})
        return SECRET_PATTERN.sub("[secret]", line)


def configure_logging() -> None:
    """Log to stderr. Libraries log at WARNING and above, because their lower levels include URLs with secrets."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("wince_api").setLevel(logging.INFO)
    dbos_logger = logging.getLogger("dbos")
    dbos_logger.handlers, dbos_logger.propagate = [handler], False


@contextmanager
def log_request(message: str, client_request_id: str) -> Iterator[dict[str, object]]:
    """Set `REQUEST_ID` to `client_request_id` if that is valid, and to a new id otherwise.

    On exit, log `message` with the duration and the fields that were added to the yielded dictionary.
    """
    is_valid = re.fullmatch(r"[\w.-]{1,64}", client_request_id, re.ASCII)
    REQUEST_ID.set(client_request_id if is_valid else uuid.uuid4().hex)
    start_time, log_fields = time.monotonic(), dict[str, object]()
    try:
        yield log_fields
    finally:
        logger.info("%s", message, extra=log_fields | {"seconds": round(time.monotonic() - start_time, 3)})


class RequestLoggingMiddleware:
    """Logs each HTTP request except the probes. The query string is omitted, because it can contain a signed link."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in ("/healthz", "/readyz"):
            return await self._app(scope, receive, send)

        async def send_with_request_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                log_fields["status"] = message["status"]
                MutableHeaders(scope=message)[REQUEST_ID_HEADER] = str(REQUEST_ID.get())
            await send(message)

        client_request_id = Headers(scope=scope).get(REQUEST_ID_HEADER, "")
        with log_request(f"{scope['method']} {scope['path'][:200]}", client_request_id) as log_fields:
            return await self._app(scope, receive, send_with_request_id)
