"""The OpenAPI document may gain entries and reword its descriptions, and nothing else.

Regenerate: pytest tests/contracts/test_openapi_contract.py --update-snapshots
"""

import json

import pytest

from support.snapshots import find_differences

PROSE_KEYS = {"description", "summary"}
UNORDERED_KEYS = {"enum", "required", "tags"}


def normalise(value, key=None):
    """Drop prose, and turn unordered lists into dicts so that they may grow."""
    if isinstance(value, dict):
        return {
            name: normalise(child, name)
            for name, child in value.items()
            if not (name in PROSE_KEYS and isinstance(child, str))
        }
    if not isinstance(value, list):
        return value
    if key == "parameters":
        return {f"{parameter['in']} {parameter['name']}": normalise(parameter) for parameter in value}
    if key in UNORDERED_KEYS:
        return {item if isinstance(item, str) else json.dumps(item): True for item in value}
    return [normalise(item) for item in value]


@pytest.mark.embedded
def test_openapi_document_matches_snapshot(server, load_snapshot):
    document = normalise(server.request_anonymously("/openapi.json").json())
    entries = {
        f"{method.upper()} {path}": operation
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    } | {f"{kind}/{name}": value for kind, group in document["components"].items() for name, value in group.items()}
    assert find_differences(entries, load_snapshot("openapi", dict(sorted(entries.items())))) == []
