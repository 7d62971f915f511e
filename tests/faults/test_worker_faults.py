"""A faulty device delays jobs, a faulty file fails alone, and concurrent clips share a process."""

import sys
import threading
from types import SimpleNamespace

import pytest

from support.media import create_test_image, write_clip
from support.polling import wait_until
from support.server import Server, parse_problem_response
from wince import WinceError
from wince_api.inference.handlers import MAX_RETRIES
from wince_api.settings import Settings
from wince_handlers.local.worker import LocalWorker
from wince_handlers.protocol import SelfTestRequest, Unavailable
from wince_handlers.torchserve.batch import ContinuousBatch
from wince_handlers.torchserve.contract import HEARTBEAT


@pytest.fixture(scope="module")
def server(tmp_path_factory, create_installation, fault_injector):
    variables = create_installation() | fault_injector.variables
    with Server(tmp_path_factory.mktemp("data"), WINCE_CLIPS_AT_ONCE="3", **variables) as server:
        yield server


def wait_until_ready(server):
    wait_until(lambda: server.request_anonymously("/readyz").is_success, interval_s=0.3)


def test_concurrent_clips_share_one_assessor_and_finish_independently(server, faults, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [create_test_image(96, 96)] * 2, rate=2)
    blocking_clip, urls = faults.mark_file(clip, "block"), []
    for _ in range(2):
        urls.append(server.upload(blocking_clip, wait=0).headers["location"])
        wait_until(lambda: len(faults.list_events("blocked")) == len(urls))
    assert len(set(faults.list_events("blocked"))) == 1
    assert server.upload(clip).json()["status"] == "done"
    assert not faults.list_events("unblocked")
    faults.release_blocked_files()
    assert [server.get(url, wait=100).json()["status"] for url in urls] == ["done", "done"]


def test_lasting_device_fault_delays_jobs_and_fails_readiness(server, services, faults, photo):
    with faults.fail_device():
        url = server.upload(photo, wait=0).headers["location"]
        wait_until(lambda: len(faults.list_events("raised")) > MAX_RETRIES + 1, max_attempts=3000)
        assert server.get(url).json()["status"] == "running"
        probe = server.request_anonymously("/readyz")
        assert parse_problem_response(probe) == (503, "unavailable")
        assert probe.json()["detail"] == f"Not ready: {'torchserve' if services else 'worker'}."
    assert server.get(url, wait=100).json()["status"] == "done"
    wait_until_ready(server)


def test_file_that_crashes_worker_fails_no_other_file(server, services, faults, photo):
    crashing_file = faults.mark_file(photo, "device error" if services else "abort")
    urls = [server.upload(path, wait=0).headers["location"] for path in (photo, crashing_file, photo, photo)]
    wait_until(lambda: server.get(urls[1], wait=5).json()["status"] == "failed", max_attempts=60)
    records = [server.get(url, wait=100).json() for url in urls]
    assert [record["status"] for record in records] == ["done", "failed", "done", "done"]
    assert records[1]["error"]["code"] == "worker_failed"
    wait_until_ready(server)


def test_unexpected_exception_on_every_file_is_an_outage(faults, photo, monkeypatch):
    for name, value in faults.variables.items():
        monkeypatch.setenv(name, value)
    with LocalWorker() as worker, faults.fail_device("RuntimeError"):
        with pytest.raises(WinceError, match="crashed or hung"):
            worker.assess_media(photo, "cattle")
        with pytest.raises(Unavailable, match="failed its self-test"):
            worker.assess_media(photo, "cattle")


def test_worker_without_its_runtime_is_replaced(photo):
    """CUDA stays unusable in a process in which it has failed to initialise."""
    with LocalWorker(runtime="missing") as worker:
        for expected_message in ("cannot load its model", "failed its self-test.*no runtime 'missing'"):
            with pytest.raises(Unavailable, match=expected_message):
                worker.assess_media(photo, "cattle")
        with pytest.raises(Unavailable):
            worker.check_health()


def test_torchserve_worker_exits_if_one_request_reports_no_progress(monkeypatch):
    release, bodies = threading.Event(), {"id": SelfTestRequest().model_dump_json().encode()}
    batch = ContinuousBatch(SimpleNamespace(run_request=lambda *_: release.wait(10) and None), batch_size=1)
    assert batch.poll_requests(bodies) + batch.poll_requests(bodies) == [HEARTBEAT, HEARTBEAT]
    monkeypatch.setattr("wince_handlers.torchserve.batch.PROGRESS_TIMEOUT_S", 0)
    monkeypatch.setattr("wince_handlers.torchserve.batch.os", SimpleNamespace(_exit=sys.exit))
    with pytest.raises(SystemExit):
        batch.poll_requests(bodies)
    release.set()


@pytest.mark.parametrize(("runtime", "expected"), [("openvino", (3, 1)), ("cuda", (8, 8)), ("cuda:1", (8, 8))])
def test_default_concurrency_fills_gpu_batches(runtime, expected, monkeypatch):
    settings = Settings(runtime=runtime)
    assert (settings.photo_concurrency, settings.clip_concurrency) == expected
    monkeypatch.setenv("WINCE_CLIPS_AT_ONCE", "2")
    assert Settings(runtime=runtime).clip_concurrency == 2
