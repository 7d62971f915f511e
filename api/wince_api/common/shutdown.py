"""The deadline that HTTP requests, RPCs and jobs share during a graceful shutdown."""

import time


class ShutdownDeadline:
    """Expires `timeout_s` after the first call of `start_countdown`."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._deadline: float | None = None

    @property
    def has_started(self) -> bool:
        return self._deadline is not None

    def start_countdown(self) -> float:
        """Start the countdown unless it is running, and return the remaining seconds."""
        self._deadline = self._deadline or time.monotonic() + self._timeout_s
        return max(self._deadline - time.monotonic(), 0)
