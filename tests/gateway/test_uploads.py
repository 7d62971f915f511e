import base64
import hashlib
import random
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from tusclient.client import TusClient

from support.server import Server, parse_problem_response
from support.tus import PATCH_HEADERS, TUS_HEADERS, create_upload, open_stalled_patch, patch_upload
from wince_api.database.tables import Upload, get_current_time


def test_official_client_resumes_100_mb_after_three_interruptions(tmp_path, photo, monkeypatch, create_installation):
    monkeypatch.setenv("no_proxy", "*")
    content = (photo.read_bytes() + random.Random(0).randbytes(100_000_000))[:100_000_000]
    (path := tmp_path / "large.jpg").write_bytes(content)
    with Server(tmp_path / "data", **create_installation()) as server:
        client = TusClient(f"{server.address}/v1/uploads", {"Authorization": f"Bearer {server.key}"})
        metadata = {"filename": path.name, "animal": "0042", "sha256": hashlib.sha256(content).hexdigest()}
        uploader = client.uploader(str(path), chunk_size=10_000_000, metadata=metadata)
        for interruption_index in range(3):
            uploader.upload_chunk()
            upload_path, offset = urlsplit(uploader.url).path, uploader.offset
            with open_stalled_patch(server, upload_path, offset, content[offset : offset + 3_000_001]):
                if interruption_index == 1:
                    server.crash_and_restart()
            uploader = client.uploader(str(path), url=uploader.url, chunk_size=10_000_000)
            assert uploader.offset == offset + 3_000_001
        uploader.upload()

        assessment_path = server.request("HEAD", upload_path, headers=TUS_HEADERS).headers["wince-assessment"]
        record = server.get(assessment_path, wait=60).json()
        assert (record["status"], record["animal"]) == ("done", "0042")
        assert hashlib.sha256(server.get(f"{assessment_path}/media").content).hexdigest() == metadata["sha256"]
        assert not server.list_stored_keys("uploads")


def test_new_request_takes_the_lease_from_a_stalled_one(server):
    upload_path = create_upload(server, 20).headers["location"]
    with open_stalled_patch(server, upload_path, 0, b"0123456789") as stalled_connection:
        assert parse_problem_response(patch_upload(server, upload_path, 0, b"stale")) == (409, "offset_mismatch")
        assert patch_upload(server, upload_path, 10, b"abcde").headers["upload-offset"] == "15"
        stalled_connection.sendall(b"WRONG")
        assert stalled_connection.recv(100).startswith(b"HTTP/1.1 409")
    headers = PATCH_HEADERS | {"Upload-Offset": "15", "X-HTTP-Method-Override": "PATCH"}
    assessment_path = server.request("POST", upload_path, headers=headers, content=b"fghij").headers["wince-assessment"]
    assert server.get(f"{assessment_path}/media").content == b"0123456789abcdefghij"
    assert patch_upload(server, upload_path, 20, b"").headers["wince-assessment"] == assessment_path


def test_file_digest_and_part_checksums_are_verified(server, photo):
    wrong_digest = hashlib.sha256(b"other").hexdigest()
    assert parse_problem_response(server.upload(photo, sha256=wrong_digest)) == (422, "digest_mismatch")
    upload_path = create_upload(server, 4, sha256=wrong_digest).headers["location"]
    checksum = {"Upload-Checksum": "sha1 " + base64.b64encode(hashlib.sha1(b"ab").digest()).decode()}
    assert parse_problem_response(patch_upload(server, upload_path, 0, b"aX", **checksum)) == (460, "digest_mismatch")
    assert patch_upload(server, upload_path, 0, b"ab", **checksum).headers["upload-offset"] == "2"
    assert parse_problem_response(patch_upload(server, upload_path, 2, b"cd")) == (460, "digest_mismatch")
    assert server.request("HEAD", upload_path, headers=TUS_HEADERS).status_code == 404


def test_terminated_and_expired_uploads_are_not_found(server):
    terminated_path, expired_path = (create_upload(server, 9).headers["location"] for _ in range(2))
    assert patch_upload(server, terminated_path, 0, b"abc").headers["upload-expires"].endswith("GMT")
    assert server.request("DELETE", terminated_path, headers=TUS_HEADERS).status_code == 204
    server.update_row(Upload, expired_path.split("/")[-1], expires_at=get_current_time() - timedelta(seconds=1))
    for upload_path in (terminated_path, expired_path):
        assert parse_problem_response(patch_upload(server, upload_path, 0, b"a")) == (404, "not_found")
    assert not server.list_stored_keys(terminated_path.removeprefix("/v1/"))


def test_creation_is_idempotent(server):
    first, retry, conflicting = (create_upload(server, 9, {"Idempotency-Key": "tus"}, animal=tag) for tag in "112")
    assert first.headers["location"] == retry.headers["location"]
    assert parse_problem_response(conflicting) == (422, "idempotency_conflict")


@pytest.mark.parametrize(
    ("length", "headers", "expected"),
    [
        (0, {}, (422, "empty_file")),
        (10**13, {}, (413, "file_too_large")),
        (9, {"Tus-Resumable": "0.2.2"}, (412, "invalid_request")),
        (9, {"Upload-Metadata": "animal not base64"}, (422, "invalid_request")),
    ],
)
def test_invalid_creation_is_rejected(server, length, headers, expected):
    response = create_upload(server, length, headers)
    assert (parse_problem_response(response), response.headers["tus-resumable"]) == (expected, "1.0.0")


def test_bytes_beyond_the_declared_length_are_rejected(server):
    upload_path = create_upload(server, 3).headers["location"]
    assert parse_problem_response(patch_upload(server, upload_path, 0, b"abcd")) == (413, "file_too_large")
