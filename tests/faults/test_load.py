"""Slow clients, overload and quotas. Each gets a specific error, and the server then recovers."""

import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import httpx
import pytest

from support.polling import wait_until
from support.server import Server, build_auth_metadata, parse_problem_response
from wince.client import File, ServerError
from wince.v1 import service_pb2 as pb

TUS = {"Tus-Resumable": "1.0.0"}


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    limits = {"IDLE_SECONDS": "1", "REQUESTS_PER_MINUTE": "60", "MAX_STORED_BYTES": "100000", "MAX_REQUESTS": "20"}
    with Server(
        tmp_path_factory.mktemp("limited") / "data", **{f"WINCE_{name}": value for name, value in limits.items()}
    ) as server:
        yield server


def open_socket(server):
    return socket.create_connection(("127.0.0.1", int(server.address.rpartition(":")[2])), timeout=30)


def build_request_head(
    key, request_line="POST /v1/assessments", extra_headers="Content-Type: multipart/form-data; boundary=b\r\n"
):
    headers = f"Host: a\r\nAuthorization: Bearer {key}\r\nContent-Length: 90000\r\n{extra_headers}"
    return f"{request_line} HTTP/1.1\r\n{headers}\r\n".encode()


@pytest.mark.parametrize("stall", ["silent", "in the headers", "in the body", "a byte at a time"])
def test_slow_client_gets_408(limited_server, stall):
    start = (
        build_request_head(limited_server.create_key("Slow"))
        + b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    )
    with open_socket(limited_server) as connection:
        connection.sendall({"silent": b"", "in the headers": start[:30]}.get(stall, start))
        for _ in range(4 * (stall == "a byte at a time")):
            time.sleep(0.2)
            connection.sendall(b"x")
        response = connection.makefile("rb").read()
    assert response.startswith(b"HTTP/1.1 408")
    assert b'"code":"too_slow"' in response


def test_client_that_does_not_read_is_disconnected(limited_server, photo):
    key = limited_server.create_key("Slow")
    assessment_id = limited_server.upload(photo, key).json()["id"]
    limited_server.store.write_object(f"{assessment_id}/media", [bytes(40_000_000)])
    with open_socket(limited_server) as connection, suppress(ConnectionResetError):
        connection.sendall(
            f"GET /v1/assessments/{assessment_id}/media HTTP/1.1\r\n"
            f"Host: a\r\nAuthorization: Bearer {key}\r\n\r\n".encode()
        )
        wait_until(
            lambda: any(entry["message"].endswith(f"{assessment_id}/media") for entry in limited_server.read_log())
        )
        assert len(connection.makefile("rb").read()) < 40_000_000


def test_stalled_resumable_upload_keeps_received_bytes(limited_server):
    key = limited_server.create_key("Slow")
    url = limited_server.request("POST", "/v1/uploads", key, TUS | {"Upload-Length": "90000"}).headers["location"]
    extra_headers = "Tus-Resumable: 1.0.0\r\nUpload-Offset: 0\r\nContent-Type: application/offset+octet-stream\r\n"
    with open_socket(limited_server) as connection:
        connection.sendall(build_request_head(key, f"PATCH {url}", extra_headers) + b"12345")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")
    assert limited_server.request("HEAD", url, key, TUS).headers["upload-offset"] == "5"


@pytest.mark.parametrize("method", ["Assess", "AssessMany"])
def test_stalled_rpc_times_out(limited_server, method):
    finished = threading.Event()

    def iter_parts():
        yield from (pb.FilePart(header=pb.FileHeader(size=9)), pb.FilePart(chunk=b"x"))
        finished.wait(30)

    with limited_server.open_stub() as stub, pytest.raises(grpc.RpcError) as raised:
        list(getattr(stub, method)(iter_parts(), metadata=build_auth_metadata(limited_server.create_key("Slow"))))
    finished.set()
    assert dict(raised.value.trailing_metadata())["wince-code"] == "too_slow"


def test_requests_over_concurrency_limit_get_503(limited_server):
    key, connections = limited_server.create_key("Crowd"), [open_socket(limited_server) for _ in range(20)]
    for connection in connections:
        connection.sendall(build_request_head(key))
    busy = wait_until(
        lambda: (response := limited_server.request_anonymously("/readyz")).status_code != 200 and response
    )
    assert (parse_problem_response(busy), busy.headers["retry-after"]) == ((503, "busy"), "10")
    for connection in connections:
        connection.close()
    wait_until(lambda: limited_server.request_anonymously("/readyz").is_success)


def test_rate_limit_is_per_person(limited_server):
    key, other = limited_server.create_key("Busy"), limited_server.create_key("Busy")
    second = limited_server.request("POST", "/v1/keys", key).json()["key"]
    rejected = next(response for _ in range(200) if not (response := limited_server.get("/v1/me", key)).is_success)
    assert (parse_problem_response(rejected), rejected.headers["retry-after"]) == ((429, "rate_limited"), "5")
    with limited_server.create_client(second) as client, pytest.raises(ServerError, match="requests a minute"):
        for _ in range(30):
            client.get_farm_id()
    assert limited_server.get("/v1/me", other).is_success
    wait_until(lambda: limited_server.get("/v1/me", key).is_success)


def test_storage_quota_is_released_by_purge(limited_server, photo):
    key = limited_server.create_key("Full", role="admin")
    photo.write_bytes(photo.read_bytes().ljust(45_000, b"\0"))
    first = limited_server.upload(photo, key, headers={"Idempotency-Key": "first"}).headers["location"]
    begin = TUS | {"Upload-Length": "45000", "Idempotency-Key": "k"}
    assert [limited_server.request("POST", "/v1/uploads", key, begin).status_code for _ in range(2)] == [201, 201]
    assert parse_problem_response(limited_server.upload(photo, key)) == (413, "storage_limit")
    assert limited_server.upload(photo, key, headers={"Idempotency-Key": "first"}).headers["location"] == first
    with limited_server.create_client(key) as client, pytest.raises(ServerError, match="reached the limit"):
        client.assess(File(photo))
    limited_server.request("DELETE", f"{first}?purge=true", key)
    assert limited_server.upload(photo, key).status_code == 201


def test_two_hundred_concurrent_uploads_succeed(tmp_path, photo, choose_size):
    photo.write_bytes(photo.read_bytes() + bytes(choose_size(10_000, 5_000_000)))
    with Server(tmp_path / "data") as server:
        keys, barrier = [server.create_key(f"Farm {index % 50}") for index in range(200)], threading.Barrier(200)
        unlimited = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        with httpx.Client(timeout=200, trust_env=False, limits=unlimited) as http, ThreadPoolExecutor(200) as executor:

            def upload_as(key):
                barrier.wait(60)
                headers, files = {"Authorization": f"Bearer {key}"}, {"file": photo.read_bytes()}
                return http.post(f"{server.address}/v1/assessments?wait=150", headers=headers, files=files).status_code

            started_at = time.monotonic()
            statuses = Counter(executor.map(upload_as, keys))
        print(f"\n{dict(statuses)} in {time.monotonic() - started_at:.0f} s")
        assert statuses == {201: 200}
        assert len(server.list_items("/v1/assessments", keys[0])) == 4
