"""The capture time and slow-motion factor of a clip."""

from datetime import UTC, datetime

import av
from av.container import InputContainer

from wince.limits import MAX_FRAME_RATE


def read_slowdown(container: InputContainer, stream: av.VideoStream) -> float:
    """Return the factor by which Android stretched slow-motion timestamps, from its capture-rate tag, or 1."""
    playback_rate = max(float(stream.average_rate or 0), MAX_FRAME_RATE)
    try:
        ratio = float(container.metadata["com.android.capture.fps"]) / playback_rate
    except (KeyError, ValueError):
        return 1.0
    return ratio if 1.5 < ratio <= 32 else 1.0


def read_capture_time(container: InputContainer) -> datetime | None:
    """Return the time of the first frame: in UTC if the file gives an offset, and otherwise as a naive local time."""
    text = container.metadata.get("com.apple.quicktime.creationdate") or container.metadata.get("creation_time", "")
    try:
        if container.format.name == "dhav" and container.start_time:  # Its timestamps are the recorder's local time.
            return datetime.fromtimestamp(container.start_time / av.time_base, UTC).replace(tzinfo=None)
        captured_at = datetime.fromisoformat(text)
        return captured_at.astimezone(UTC) if captured_at.tzinfo else captured_at
    except (ValueError, OverflowError):
        return None
