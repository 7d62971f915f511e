"""Send handler requests to TorchServe over its REST API."""

import json
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from wince.errors import WinceError
from wince_handlers.protocol import Handler, ProgressCallback, Request, Response, Unavailable
from wince_handlers.torchserve.contract import (
    HEARTBEAT_TIMEOUT_S,
    ISOLATED_MODEL,
    MODEL_NAMES,
    STARTUP_TIMEOUT_S,
    ResponseEnvelope,
)

SHORT_TIMEOUT_S = 5
# TorchServe queues a request even if its model has no worker. A live worker sends the first heartbeat at once.
QUEUE_TIMEOUT_S = 10
# A retry waits for the worker that its last attempt crashed to restart. Otherwise its attempts would never run out.
ISOLATED_QUEUE_TIMEOUT_S = QUEUE_TIMEOUT_S + STARTUP_TIMEOUT_S
REJECTED_TOKEN_STATUS = 400
WORKER_FAILED_MESSAGE = "The worker crashed or hung on this file."


class TorchServeClient:
    """TorchServe writes new tokens to `key_file` each time it starts, and each time one is renewed."""

    def __init__(self, inference_url: str, management_url: str, key_file: Path) -> None:
        self._urls, self._key_file = {"inference": inference_url, "management": management_url}, key_file
        self._http = httpx.Client(
            timeout=SHORT_TIMEOUT_S, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0)
        )
        self._renewal_lock = threading.Lock()

    def check_health(self) -> None:
        """Raise `Unavailable` unless every model has a worker that is ready."""
        for model_name in MODEL_NAMES:
            self._check_model(model_name)

    def run_prediction(self, model_name: str, request: Request) -> Response:
        queue_timeout_s = ISOLATED_QUEUE_TIMEOUT_S if model_name == ISOLATED_MODEL else QUEUE_TIMEOUT_S
        timeout = httpx.Timeout(queue_timeout_s, connect=SHORT_TIMEOUT_S)
        response = self._call_api(
            "inference", "POST", f"/predictions/{model_name}", content=request.model_dump_json(), timeout=timeout
        )
        if response.status_code in (404, 503):  # TorchServe is starting, or its queue is full.
            raise Unavailable(f"TorchServe cannot accept requests (HTTP status {response.status_code}).")
        if not response.is_success:
            raise WinceError("worker_failed", WORKER_FAILED_MESSAGE)
        envelope = ResponseEnvelope.model_validate_json(response.content)
        if envelope.unavailable:
            raise Unavailable(envelope.unavailable)
        if envelope.error:
            raise WinceError(*envelope.error)
        return envelope.response

    def _check_model(self, model_name: str) -> None:
        response = self._call_api("management", "GET", f"/models/{model_name}")
        workers = response.json()[0]["workers"] if response.is_success else []
        if not any(worker["status"] == "READY" for worker in workers):
            raise Unavailable(f"TorchServe has no worker ready for {model_name}.")

    def _call_api(self, api: str, method: str, path: str, **options: Any) -> httpx.Response:
        """Request the "inference" or "management" `api`, renewing its token once if it is rejected."""
        for _ in range(2):
            token = self._read_token(api)
            response = self._send_request(method, self._urls[api] + path, token, **options)
            if response.status_code != REJECTED_TOKEN_STATUS:
                return response
            with self._renewal_lock:
                if self._read_token(api) == token:
                    self._send_request("GET", f"{self._urls['management']}/token?type={api}", self._read_token("API"))
        raise Unavailable(f"TorchServe rejects the {api} token in {self._key_file}.")

    def _send_request(self, method: str, url: str, token: str, **options: Any) -> httpx.Response:
        """Raise `Unavailable` if no response starts, and `worker_failed` if a worker's response stream breaks."""
        is_accepted = False
        try:
            with self._http.stream(method, url, headers={"Authorization": f"Bearer {token}"}, **options) as response:
                is_accepted = "ts_stream_next" in response.headers
                response.request.extensions["timeout"]["read"] = HEARTBEAT_TIMEOUT_S + SHORT_TIMEOUT_S
                response.read()
                return response
        except httpx.TransportError as error:
            if is_accepted:
                raise WinceError("worker_failed", WORKER_FAILED_MESSAGE) from error
            raise Unavailable(f"TorchServe is unreachable or has no free worker ({type(error).__name__}).") from error

    def _read_token(self, token_type: str) -> str:
        try:
            return str(json.loads(self._key_file.read_bytes())[token_type]["key"])
        except (OSError, ValueError) as error:
            raise Unavailable(f"TorchServe's tokens cannot be read from {self._key_file}.") from error


@dataclass(frozen=True)
class TorchServeHandler(Handler):
    client: TorchServeClient
    model_name: str

    def run_request(self, request: Request, on_progress: ProgressCallback | None = None) -> Response:
        return self.client.run_prediction(self.model_name, request)
