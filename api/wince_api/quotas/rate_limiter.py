"""Limits each person's request rate."""

import math
import threading
import time

from cachetools import TTLCache

from wince_api.common.errors import ApiError

REFILL_PERIOD_S = 60


class RateLimiter:
    """A token bucket for each person, with a capacity of `requests_per_minute`. Replicas do not share buckets."""

    def __init__(self, requests_per_minute: int) -> None:
        self._capacity = requests_per_minute
        # Maps a person's id to (token_count, updated_at). An expired bucket would have been full again.
        self._buckets: TTLCache[str, tuple[float, float]] = TTLCache(maxsize=math.inf, ttl=REFILL_PERIOD_S)
        self._lock = threading.Lock()

    def consume_token(self, person_id: str) -> None:
        """Count one request by `person_id`, or raise `rate_limited`."""
        with self._lock:
            current_time = time.monotonic()
            token_count, updated_at = self._buckets.get(person_id, (self._capacity, current_time))
            refill_count = (current_time - updated_at) / REFILL_PERIOD_S * self._capacity
            if (token_count := min(token_count + refill_count, self._capacity)) < 1:
                message = f"You exceeded the limit of {self._capacity} requests a minute. Try again shortly."
                raise ApiError("rate_limited", message)
            self._buckets[person_id] = token_count - 1, current_time
