"""What the gateway does before it parses a request."""

import pytest

from support.server import parse_problem_response
from support.tus import TUS_HEADERS

UNKNOWN_FIELDS = {f"f{index}": 0 for index in range(150_000)}


def test_body_is_not_parsed_without_a_key(server):
    options = {"content": b"{not json", "headers": {"Content-Type": "application/json"}}
    response = server.request_anonymously("/v1/animals", "POST", **options)
    assert parse_problem_response(response) == (401, "unauthenticated")
    response = server.request_anonymously("/v1/sign-ins", "POST", json=UNKNOWN_FIELDS)
    assert parse_problem_response(response) == (413, "file_too_large")


@pytest.mark.parametrize(
    ("body", "ending"), [(dict.fromkeys(map(str, range(5000)), 0), "4,990 more errors"), ({"x" * 10**6: 0}, "x...")]
)
def test_validation_error_is_bounded(server, body, ending):
    response = server.request("PATCH", "/v1/me", json={"name": "Ada"} | body)
    assert response.json()["detail"].endswith(ending)
    assert len(response.content) < 5000


@pytest.mark.parametrize("path", ["/v1/uploads", "/v1/uploads/"])
def test_tus_endpoint_answers_with_or_without_a_trailing_slash(server, farm, path):
    response = server.request_anonymously(path, "OPTIONS", follow_redirects=False)
    assert (response.status_code, response.headers["tus-version"]) == (204, "1.0.0")
    headers = TUS_HEADERS | {"Upload-Length": "9"}
    assert server.request("POST", path, farm.farmer, headers, follow_redirects=False).status_code == 201
