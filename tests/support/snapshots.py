"""Compare JSON values with stored snapshots, allowing additions."""

import hashlib
import json
import math

from support.paths import REPOSITORY_ROOT

SNAPSHOT_DIRECTORY = REPOSITORY_ROOT / "tests/contracts/snapshots"


def read_snapshot(name):
    return json.loads((SNAPSHOT_DIRECTORY / f"{name}.json").read_text())


def write_snapshot(name, value):
    """Write the dict `value` with one line for each entry, so that a diff shows which entries changed."""
    lines = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in value.items())
    (SNAPSHOT_DIRECTORY / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def summarise_response(response):
    """Return the JSON body of a successful response, or the SHA-256 of any other body."""
    is_json = response.raise_for_status().headers["content-type"] == "application/json"
    return response.json() if is_json else hashlib.sha256(response.content).hexdigest()


def find_differences(actual, expected, get_tolerance=lambda path: 0, path=""):
    """List where `actual` differs from `expected`. A dict in `actual` may have additional keys.

    `get_tolerance` maps a path such as "/face/box/0" to the absolute tolerance of the float there.
    """
    if isinstance(expected, dict) and isinstance(actual, dict):
        missing = [f"{path}/{key} is missing" for key in expected if key not in actual]
        children = [(key, actual[key], value) for key, value in expected.items() if key in actual]
    elif isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        missing, children = [], zip(range(len(actual)), actual, expected, strict=True)
    else:
        is_numeric = isinstance(expected, float) and isinstance(actual, int | float)
        is_equal = math.isclose(actual, expected, abs_tol=get_tolerance(path)) if is_numeric else actual == expected
        return [] if is_equal else [f"{path} is {actual!r}, expected {expected!r}"]
    return missing + [
        difference
        for key, *values in children
        for difference in find_differences(*values, get_tolerance, f"{path}/{key}")
    ]
