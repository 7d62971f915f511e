"""Each person's limits on stored bytes and unfinished work."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from support.server import Server, parse_problem_response
from support.tus import PATCH_HEADERS, TUS_HEADERS
from wince.client import File, ServerError
from wince_api.database.tables import Upload, get_current_time

STORAGE_LIMIT, QUOTA_EXCEEDED = (413, "storage_limit"), (429, "quota_exceeded")


@pytest.fixture(scope="module")
def server(tmp_path_factory, create_installation):
    limits = {"WINCE_MAX_STORED_BYTES": "100000", "WINCE_MAX_UNFINISHED": "3"}
    with Server(tmp_path_factory.mktemp("quotas") / "data", **create_installation(), **limits) as server:
        yield server


@pytest.fixture
def large_file(tmp_path):
    """Two of these fit in the quota."""
    (tmp_path / "large").write_bytes(bytes(45_000))
    return tmp_path / "large"


def create_upload(server, key, length, idempotency_key=None):
    headers = {"Upload-Length": str(length)} | ({"Idempotency-Key": idempotency_key} if idempotency_key else {})
    return server.request("POST", "/v1/uploads", key, TUS_HEADERS | headers)


def test_reused_idempotency_key_does_not_skip_the_quota(server, farm, large_file):
    first_path = server.upload(large_file, farm.farmer, headers={"Idempotency-Key": "plain"}).headers["location"]
    upload_path = create_upload(server, farm.farmer, 20_000, "tus").headers["location"]
    assert parse_problem_response(create_upload(server, farm.farmer, 45_000, "plain")) == STORAGE_LIMIT
    response = server.upload(large_file, farm.farmer, headers={"Idempotency-Key": "tus"})
    assert parse_problem_response(response) == STORAGE_LIMIT

    assert create_upload(server, farm.farmer, 35_000).status_code == 201  # True retries succeed at the limit.
    assert create_upload(server, farm.farmer, 20_000, "tus").headers["location"] == upload_path
    assert (
        server.upload(large_file, farm.farmer, headers={"Idempotency-Key": "plain"}).headers["location"] == first_path
    )


def test_concurrent_requests_share_one_quota(server, farm, large_file):
    with ThreadPoolExecutor(8) as executor:
        uploads = list(executor.map(lambda _: server.upload(large_file, farm.farmer, wait=0), range(8)))
        creations = list(executor.map(lambda _: create_upload(server, farm.vet, 45_000), range(8)))
    assert sum(response.is_success for response in uploads) in (1, 2)
    assert sum(response.is_success for response in creations) == 2


def test_incomplete_uploads_count_as_unfinished(server, farm, photo):
    upload_paths = [create_upload(server, farm.farmer, 1).headers["location"] for _ in range(3)]
    assert parse_problem_response(create_upload(server, farm.farmer, 1)) == QUOTA_EXCEEDED
    assert parse_problem_response(server.upload(photo, farm.farmer)) == QUOTA_EXCEEDED
    with server.create_client(farm.farmer) as client, pytest.raises(ServerError, match="uploads incomplete"):
        client.assess(File(photo))
    response = server.request(
        "PATCH", upload_paths[0], farm.farmer, PATCH_HEADERS | {"Upload-Offset": "0"}, content=b"x"
    )
    server.get(response.headers["wince-assessment"], farm.farmer, wait=60)
    assert create_upload(server, farm.farmer, 1).status_code == 201


def test_removed_member_is_not_charged_for_an_upload_and_can_delete_it(server, farm):
    key = server.create_key(farm.name, role="vet")
    upload_path, person_id = (
        create_upload(server, key, 90_000).headers["location"],
        server.get("/v1/me", key).json()["id"],
    )
    server.request("DELETE", f"/v1/farms/{farm.name}/members/{person_id}", farm.admin)
    other_farm = server.create_farm()
    server.request("PUT", f"/v1/farms/{other_farm.name}/members/{person_id}", other_farm.admin, json={"role": "vet"})
    assert create_upload(server, key, 90_000).status_code == 201
    assert server.request("DELETE", upload_path, farm.admin, TUS_HEADERS).status_code == 404
    assert server.request("DELETE", upload_path, key, TUS_HEADERS).status_code == 204


def test_key_of_an_expired_upload_starts_a_new_one(server, farm):
    expired_path = create_upload(server, farm.farmer, 9, "k").headers["location"]
    server.update_row(Upload, expired_path.split("/")[-1], expires_at=get_current_time() - timedelta(seconds=1))
    assert create_upload(server, farm.farmer, 9, "k").headers["location"] != expired_path


@pytest.mark.parametrize(("idempotency_key", "is_duplicate"), [(str(uuid.UUID(int=1)), True), ("1", False)])
def test_upload_repeated_by_another_member_is_stored_once(server, farm, idempotency_key, is_duplicate):
    upload_path = create_upload(server, farm.farmer, 1, idempotency_key).headers["location"]
    response = server.request("PATCH", upload_path, farm.farmer, PATCH_HEADERS | {"Upload-Offset": "0"}, content=b"x")
    expected = response.headers["wince-assessment"] if is_duplicate else None
    assert create_upload(server, farm.admin, 1, idempotency_key).headers.get("wince-assessment") == expected
    assert "wince-assessment" not in create_upload(server, server.create_farm().admin, 1, idempotency_key).headers
