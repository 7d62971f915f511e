"""Reading the settings, and a server with TLS and low limits."""

import ssl
import time

import pytest
import trustme
from PIL import Image

from support.commands import run_wince
from support.media import create_test_image, write_clip
from support.server import Server, parse_problem_response
from wince.client import Client, File, ServerError
from wince_api.common.errors import ApiError
from wince_api.settings import load_settings

MAX_UPLOAD_BYTES = 3_000_000


@pytest.fixture(scope="module")
def tls_directory(tmp_path_factory):
    directory, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    return directory


@pytest.fixture(scope="module")
def server(tls_directory, create_installation):
    variables = {
        "WINCE_TLS_CERT": tls_directory / "server.pem",
        "WINCE_TLS_KEY": tls_directory / "server.pem",
        "WINCE_MAX_UPLOAD_BYTES": str(MAX_UPLOAD_BYTES),
        "WINCE_MAX_UNFINISHED": "1",
        "WINCE_LINK_SECONDS": "1",
    }
    ssl_context = ssl.create_default_context(cafile=tls_directory / "ca.pem")
    with Server(tls_directory / "data", ssl_context, **variables, **create_installation()) as server:
        yield server


def test_override_precedes_variable_which_precedes_default(monkeypatch):
    variables = {"WINCE_PORT": "1", "WINCE_GRPC_PORT": "2", "WINCE_PHOTOS_AT_ONCE": "7", "WINCE_CLIPS_AT_ONCE": "8"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = load_settings(port=3, grpc_port=None, host=None)
    assert (settings.port, settings.grpc_port, settings.host) == (3, 2, "127.0.0.1")
    assert (settings.photo_concurrency, settings.clip_concurrency) == (7, 8)


@pytest.mark.parametrize("name", ["WINCE_MAX_UNFINISHED", "WINCE_PHOTOS_AT_ONCE", "WINCE_DATABASE_URL"])
def test_invalid_variable_is_named_without_its_value(monkeypatch, name):
    monkeypatch.setenv(name, "hunter2")
    with pytest.raises(ApiError, match=name) as error_info:
        load_settings()
    assert "hunter2" not in error_info.value.message


@pytest.mark.embedded
def test_tls_covers_rest_and_grpc(server, tls_directory, photo):
    assert server.address.startswith("https://")
    with Client(server.grpc_address, server.key, tls_directory / "ca.pem") as client:
        assessment_id = client.assess(File(photo)).id
    assert server.get(f"/v1/assessments/{assessment_id}").json()["status"] == "done"
    for address in (server.grpc_address, f"grpcs://{server.grpc_address}"):  # plaintext, and TLS without the CA
        with Client(address, server.key) as client, pytest.raises(ServerError) as error_info:
            client.get_assessment(assessment_id)
        assert error_info.value.code == "unavailable"


def test_missing_empty_and_oversized_files_are_rejected(server, tmp_path):
    response = server.request("POST", "/v1/assessments", data={"animal": "7"})
    assert parse_problem_response(response) == (422, "invalid_request")
    assert server.get("/v1/limits").json()["file_bytes"] == MAX_UPLOAD_BYTES
    for size_bytes, expected in ((0, (422, "empty_file")), (MAX_UPLOAD_BYTES + 1, (413, "file_too_large"))):
        (path := tmp_path / "a").write_bytes(bytes(size_bytes))
        assert parse_problem_response(server.upload(path)) == expected

    body = iter([b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n', bytes(5_000_100)])
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    response = server.request("POST", "/v1/assessments", headers=headers, content=body)
    assert parse_problem_response(response) == (413, "file_too_large")
    assert not list(server.data_dir.glob("media/.partial/*"))


def test_quota_rejects_an_upload_and_throttles_a_batch(server, farm, tls_directory, photo, tmp_path):
    server.upload(write_clip(tmp_path / ".slow.mp4", [create_test_image(96, 96)] * 100, rate=2), farm.farmer, wait=0)
    response = server.upload(photo, farm.farmer)
    assert (parse_problem_response(response), response.headers["retry-after"]) == ((429, "quota_exceeded"), "5")
    for index in range(3):
        Image.fromarray(create_test_image(100 + index)).save(tmp_path / f"{index}.jpg")
    options = "--server", server.grpc_address, "--ca-file", tls_directory / "ca.pem"
    process = run_wince("batch", ".", *options, cwd=tmp_path, WINCE_KEY=farm.farmer)
    assert (process.returncode, process.stdout[:6]) == (0, "4 sent")


def test_signed_link_expires(server, farm, photo):
    path = server.upload(photo, farm.farmer).headers["location"]
    link = server.request("POST", f"{path}/links", farm.farmer).json()["links"]["media"]
    time.sleep(2.1)
    assert parse_problem_response(server.request_anonymously(link)) == (401, "unauthenticated")


@pytest.mark.embedded
def test_port_conflict_names_the_option(server, tmp_path):
    process = run_wince("serve", "--data-dir", tmp_path, "--port", 0, "--grpc-port", server.grpc_address.split(":")[1])
    assert (process.returncode, "--grpc-port" in process.stderr, "wince_" in process.stdout) == (2, True, False)
