"""Wait for asynchronous effects."""

import time

POLL_INTERVAL_S = 0.05


def wait_until(predicate, max_attempts=1200, interval_s=POLL_INTERVAL_S):
    """Poll `predicate` and return its first truthy value."""
    for _ in range(max_attempts):
        if value := predicate():
            return value
        time.sleep(interval_s)
    raise AssertionError(f"{predicate} was still falsy after {max_attempts} attempts, {interval_s} s apart.")
