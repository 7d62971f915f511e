"""A server whose data directory is a small file system of its own."""

import base64
import hashlib
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from support.commands import require_program
from support.media import create_test_image, write_clip
from support.server import Process, Server, parse_problem_response
from support.tus import PATCH_HEADERS, TUS_HEADERS
from wince.client import Client, File, ServerError
from wince_api.storage.disk import RESERVED_BYTES

MB = 1_000_000
FORM_HEADERS = {"Content-Type": "multipart/form-data; boundary=b"}
FIRST_PATCH_HEADERS = PATCH_HEADERS | {"Upload-Offset": "0"}
STORAGE_FULL, STORAGE_LIMIT = (503, "storage_full"), (413, "storage_limit")


class SmallDiskServer(Process):
    arguments = Server.arguments

    def start(self):
        self.data_dir.mkdir()
        script = 'mount -t tmpfs -o size=130m disk "$0" && exec "$@"'
        self.launcher = (require_program("unshare"), "-rm", "sh", "-c", script, self.data_dir)
        if subprocess.run([*self.launcher, "true"], capture_output=True).returncode:
            pytest.skip("the kernel forbids a mount of our own")
        super().start()
        self.key = re.search(r"wince_[\w-]{43}", self.startup_output)[0]
        self.mount_path = Path(f"/proc/{self.process.pid}/root{self.data_dir}")

    def get_free_bytes(self):
        return shutil.disk_usage(self.mount_path).free

    def leave_free(self, free_bytes):
        """Fill the disk until `free_bytes` are left."""
        with suppress(OSError), (self.mount_path / "filler").open("wb", buffering=0) as file:
            while (excess_bytes := self.get_free_bytes() - free_bytes) > 0:
                file.write(bytes(min(excess_bytes, MB)))

    @contextmanager
    def sample_free_bytes(self):
        """Yield a list that receives the free space every millisecond."""
        samples, stop_event = [self.get_free_bytes()], threading.Event()

        def collect_samples():
            while not stop_event.wait(0.001):
                samples.append(self.get_free_bytes())

        (thread := threading.Thread(target=collect_samples)).start()
        try:
            yield samples
        finally:
            stop_event.set()
            thread.join()


@pytest.fixture(scope="module")
def disk_server(tmp_path_factory):
    with SmallDiskServer(tmp_path_factory.mktemp("disk") / "data") as server:
        yield server


@pytest.fixture
def http(disk_server):
    """The admin's client, with 30 MB available. The test's assessments are purged afterwards."""
    disk_server.leave_free(RESERVED_BYTES + 30 * MB)
    headers = {"Authorization": f"Bearer {disk_server.key}"}
    with httpx.Client(base_url=disk_server.address, headers=headers, trust_env=False, timeout=100) as http:
        yield http
        (disk_server.mount_path / "filler").unlink(missing_ok=True)
        for record in http.get("/v1/assessments").json()["items"]:
            http.delete(f"/v1/assessments/{record['id']}?purge=true").raise_for_status()


def invite_person(http):
    """Return the headers of a new member."""
    link = http.post("/v1/farms/My farm/invitations", json={"role": "farmer", "origin": "https://wince.invalid"})
    key = http.post("/v1/sign-ins", json={"code": link.json()["url"].rpartition("=")[2]}).json()["key"]
    return {"Authorization": f"Bearer {key}"}


def upload_file(http, content, headers=None):
    return http.post("/v1/assessments?wait=60", files={"file": content}, headers=headers)


def create_upload(http, length, headers=None):
    return http.post("/v1/uploads", headers=TUS_HEADERS | {"Upload-Length": str(length)} | (headers or {}))


def iter_form_chunks(size_mb):
    yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    yield from [bytes(MB)] * size_mb
    yield b"\r\n--b--\r\n"


@pytest.mark.parametrize("free_bytes", [10 * MB, 0])
def test_full_disk_rejects_uploads_and_allows_purging(disk_server, http, photo, free_bytes):
    kept_path, purged_path = (upload_file(http, photo.read_bytes()).headers["location"] for _ in range(2))
    upload_path, terminated_path = (create_upload(http, 9).headers["location"] for _ in range(2))
    disk_server.leave_free(free_bytes)
    for response in (
        upload_file(http, photo.read_bytes()),
        upload_file(http, bytes(20 * MB)),
        http.patch(upload_path, headers=FIRST_PATCH_HEADERS, content=b"123456789"),
        http.post("/v1/farms/My farm/herd-list", content=b"tag\n1\n"),
    ):
        assert (parse_problem_response(response), response.headers["retry-after"]) == (STORAGE_FULL, "10")
    assert (http.get("/readyz").status_code, "disk" in http.get("/readyz").text) == (503, True)
    assert http.get(f"{kept_path}/media").content == photo.read_bytes()
    assert http.delete(f"{purged_path}?purge=true").status_code == 204
    assert http.get(purged_path).status_code == 404
    disk_server.leave_free(free_bytes)
    assert http.delete(terminated_path, headers=TUS_HEADERS).status_code == 204

    (disk_server.mount_path / "filler").unlink()
    assert http.get("/readyz").status_code == 200
    assert upload_file(http, photo.read_bytes()).json()["status"] == "done"
    assert http.patch(upload_path, headers=FIRST_PATCH_HEADERS, content=b"123456789").status_code == 204


def test_small_writes_stop_at_half_of_the_reserve(disk_server, http, photo):
    path = upload_file(http, photo.read_bytes()).headers["location"]
    disk_server.leave_free(40 * MB)
    assert http.post("/v1/animals", json={"tag": "1"}).status_code == 201
    disk_server.leave_free(30 * MB)
    for response in (
        http.post("/v1/animals", json={"tag": "2"}),
        http.post("/v1/keys"),
        http.patch("/v1/me", json={"name": "Ada"}),
    ):
        assert parse_problem_response(response) == STORAGE_FULL
    assert http.get(http.post(f"{path}/links").json()["links"]["overlay.jpg"]).status_code == 200
    assert http.delete(f"{path}?purge=true").status_code == 204


def test_overlay_clip_is_not_rendered_into_the_reserve(disk_server, http, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [create_test_image(64, 64)] * 3)
    path = upload_file(http, clip.read_bytes()).headers["location"]
    disk_server.leave_free(RESERVED_BYTES)
    assert parse_problem_response(http.get(f"{path}/overlay.mp4")) == STORAGE_FULL


def test_checksummed_patch_stops_at_the_declared_length(disk_server, http):
    upload_path = create_upload(http, 10).headers["location"]
    headers = FIRST_PATCH_HEADERS | {"Upload-Checksum": "sha1 " + base64.b64encode(hashlib.sha1().digest()).decode()}
    with disk_server.sample_free_bytes() as samples:
        response = http.patch(upload_path, headers=headers, content=iter([bytes(MB)] * 40))
    assert parse_problem_response(response) == (413, "file_too_large")
    assert samples[0] - min(samples) < MB
    http.delete(upload_path, headers=TUS_HEADERS)


def test_concurrent_chunked_uploads_of_several_people_leave_the_reserve(disk_server, http):
    def post_form(headers):
        return http.post("/v1/assessments", headers=FORM_HEADERS | headers, content=iter_form_chunks(35))

    people = [invite_person(http) for _ in range(3)]
    with disk_server.sample_free_bytes() as samples, ThreadPoolExecutor(6) as executor:
        responses = list(executor.map(post_form, people * 2))
    assert set(map(parse_problem_response, responses)) <= {STORAGE_FULL, STORAGE_LIMIT}
    assert min(samples) >= RESERVED_BYTES


def test_rpc_that_does_not_fit_is_rejected_before_it_is_spooled(disk_server, http, tmp_path):
    (tmp_path / "large").write_bytes(bytes(20 * MB))
    with (
        disk_server.sample_free_bytes() as samples,
        Client(disk_server.grpc_address, disk_server.key) as client,
        pytest.raises(ServerError, match="disk is full"),
    ):
        client.assess(File(tmp_path / "large"))
    assert samples[0] - min(samples) < MB


def test_one_person_cannot_fill_the_disk_for_the_others(http):
    responses = [upload_file(http, bytes(3 * MB)) for _ in range(6)]
    assert [response.status_code for response in responses[:3]] == [201] * 3
    assert parse_problem_response(responses[-1]) == parse_problem_response(create_upload(http, 3 * MB)) == STORAGE_LIMIT
    assert upload_file(http, bytes(3 * MB), invite_person(http)).status_code == 201
    assert http.get("/v1/limits").json()["stored_bytes"] == (130 << 20) // 2


def test_accepted_resumable_upload_keeps_the_space_to_finish(http):
    assert parse_problem_response(create_upload(http, 20 * MB)) == STORAGE_FULL
    upload_path = create_upload(http, 9 * MB).headers["location"]
    statuses = [upload_file(http, bytes(2 * MB), invite_person(http)).status_code for _ in range(7)]
    assert (statuses[0], statuses[-1] in (413, 503)) == (201, True)
    assert "wince-assessment" in http.patch(upload_path, headers=FIRST_PATCH_HEADERS, content=bytes(9 * MB)).headers


def test_upload_survives_a_disk_that_fills_before_its_last_byte(disk_server, http):
    upload_path = create_upload(http, 5 * MB).headers["location"]
    disk_server.leave_free(RESERVED_BYTES + 8 * MB)
    response = http.patch(upload_path, headers=FIRST_PATCH_HEADERS, content=bytes(5 * MB))
    assert parse_problem_response(response) == STORAGE_FULL
    (disk_server.mount_path / "filler").unlink()
    assert "wince-assessment" in http.head(upload_path, headers=TUS_HEADERS).headers
