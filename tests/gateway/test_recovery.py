import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from support.media import create_test_image, write_clip
from support.paths import WINCE_EXECUTABLE
from support.polling import wait_until
from support.server import Server
from wince import WinceError
from wince_api.storage.s3 import S3Store
from wince_handlers.local.worker import LocalWorker
from wince_handlers.protocol import Unavailable


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clips") / "a.mp4", [create_test_image(96, 96)] * 2, rate=2)


@pytest.fixture
def blocking_clip(faults, clip):
    return faults.mark_file(clip, "block")


@pytest.fixture
def server(tmp_path, faults):
    with Server(tmp_path / "data", WINCE_DRAIN_SECONDS="0", **faults.variables) as server:
        yield server


def start_assessment(server, faults, blocking_clip):
    """Upload `blocking_clip`, and return its assessment's path once a worker has opened it."""
    path = server.upload(blocking_clip, wait=0).headers["location"]
    wait_until(lambda: faults.list_events("blocked"))
    return path


def test_killed_worker_is_replaced_and_its_job_finishes(server, faults, blocking_clip):
    path = start_assessment(server, faults, blocking_clip)
    workers = server.list_worker_processes()
    assert len(workers) == 2
    for worker in workers:
        worker.kill()
    faults.release_blocked_files()
    assert server.get(path, wait=100).json()["status"] == "done"


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_acknowledged_uploads_survive_a_restart(server, faults, blocking_clip, clip, signal_number):
    running_path = start_assessment(server, faults, blocking_clip)
    queued_path = server.upload(clip, wait=0).headers["location"]
    workers = server.list_worker_processes()
    server.process.send_signal(signal_number)
    server.process.communicate(timeout=30)
    faults.release_blocked_files()
    server.start()
    assert "wince_" not in server.startup_output
    assert [server.get(path, wait=100).json()["status"] for path in (running_path, queued_path)] == ["done", "done"]
    assert not [worker for worker in workers if worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE]


def test_second_server_on_one_data_directory_exits(server):
    command = [WINCE_EXECUTABLE, "serve", "--data-dir", server.data_dir, "--port", "0", "--grpc-port", "0"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (process.returncode, "Another server" in process.stderr) == (2, True)


def test_hung_worker_fails_its_request_and_is_replaced(clip, monkeypatch):
    with LocalWorker() as worker:
        worker.load_model("cattle")
        os.kill(hung_pid := worker.pid, signal.SIGSTOP)
        with monkeypatch.context() as patch, pytest.raises(WinceError, match="crashed or hung"):
            patch.setattr("wince_handlers.local.worker.PROGRESS_TIMEOUT_S", 0.5)
            worker.assess_media(clip, "cattle")
        worker.load_model("cattle")
        assert worker.pid != hung_pid


def test_gateway_imports_no_decoder_or_runtime():
    script = (
        "import sys, wince_cli.main, wince_cli.runners.serve, wince_api.lifespan, wince_api.server; "
        "print({'av', 'cv2', 'PIL', 'openvino', 'torch'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_model_load_failure_is_an_outage_not_a_file_error(photo):
    with LocalWorker(runtime="missing") as worker, pytest.raises(Unavailable, match="cannot load its model"):
        worker.assess_media(photo, "cattle")


def test_truncated_s3_download_raises(monkeypatch):
    class TruncatingHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n01234")

    variables = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (variables | {"no_proxy": "*"}).items():
        monkeypatch.setenv(name, value)
    with HTTPServer(("127.0.0.1", 0), TruncatingHandler) as http_server:
        threading.Thread(target=http_server.handle_request, daemon=True).start()
        with pytest.raises(Unavailable):
            S3Store("wince", "", f"http://127.0.0.1:{http_server.server_port}", None, 60).read_bytes("a/media")
