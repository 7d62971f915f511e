"""Time functions, and print measurements as rows of a Markdown table."""

import subprocess
import time
from statistics import median


def time_interleaved(round_count, *functions):
    """Return the median seconds of each function. Runs are interleaved, so that background load affects all equally."""
    durations = [[] for _ in functions]
    for _ in range(round_count):
        for function, times in zip(functions, durations, strict=True):
            started_at = time.perf_counter()
            function()
            times.append(time.perf_counter() - started_at)
    return [median(times) for times in durations]


def run_command(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def print_row(function, measurement):
    print(f"| {function} | {measurement} |", flush=True)
