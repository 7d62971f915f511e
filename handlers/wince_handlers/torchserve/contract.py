"""What the client and the handler inside TorchServe must agree on.

The archive uses TorchServe's continuous batching. A request joins its worker's batch at once and leaves it when it has
finished, whatever the other requests do. Its response is streamed: `HEARTBEAT` until then, and a `ResponseEnvelope`.
"""

from wince.errors import ErrorCode
from wince.limits import LIMITS
from wince_handlers.protocol import Message, Response

# One archive is registered under each name, with one worker. `infra/torchserve/config.properties` has the batch sizes.
PHOTO_MODEL, CLIP_MODEL, ISOLATED_MODEL = MODEL_NAMES = "wince-photos", "wince-clips", "wince-isolated"
HEARTBEAT = b" "  # JSON allows leading whitespace.
HEARTBEAT_TIMEOUT_S = 60  # TorchServe replaces a worker that sends no heartbeat for this long.
STARTUP_TIMEOUT_S = 120
# The time to download the largest file at 5 MB/s, and to process the longest clip at 25 frames/s.
REQUEST_TIMEOUT_S = round(LIMITS.file_bytes / 5e6 + LIMITS.clip_frames / 25)


class ResponseEnvelope(Message):
    """Always sent with HTTP status 200, so that any other status is known to come from TorchServe itself."""

    response: Response = None
    error: tuple[ErrorCode, str] | None = None
    unavailable: str | None = None
