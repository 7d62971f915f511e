"""The handler that TorchServe loads. `wince bundle archive` copies this file into the archive, beside the bundles."""

import logging
import os
from pathlib import Path
from typing import Any

from wince.bundles.discovery import list_bundles
from wince_handlers.operations import Operations
from wince_handlers.protocol import LoadModelRequest, SelfTestRequest
from wince_handlers.torchserve.batch import ContinuousBatch
from wince_handlers.torchserve.contract import HEARTBEAT


class Host:
    """TorchServe requires the method names `initialize` and `handle`."""

    def initialize(self, context: Any) -> None:
        """Load the models and run the self-test. If either fails, TorchServe gives this worker no request."""
        logging.getLogger().setLevel(logging.WARNING)  # TorchServe logs every call of `handle` at level INFO.
        model_directory, gpu_index = Path(context.system_properties["model_dir"]), context.system_properties["gpu_id"]
        runtime = os.environ.get("WINCE_RUNTIME") or "torch"
        if runtime in ("torch", "cuda") and gpu_index is not None:
            runtime = f"cuda:{gpu_index}"
        operations = Operations(model_directory, runtime)
        for bundle in list_bundles(model_directory):
            operations.run_request(LoadModelRequest(species=bundle.manifest.species), lambda _: None)
        operations.run_request(SelfTestRequest(), lambda _: None)
        self._batch = ContinuousBatch(operations, context.system_properties["batch_size"])

    def handle(self, requests: list[dict[str, bytes]], context: Any) -> list[bytes]:
        """Return the next chunk of each response. TorchServe passes a request again until its stop criterion holds."""
        context.stopping_criteria = [lambda chunk: chunk != HEARTBEAT] * len(requests)
        bodies = {context.request_ids[index]: request.get("body", b"") for index, request in enumerate(requests)}
        return self._batch.poll_requests(bodies)
