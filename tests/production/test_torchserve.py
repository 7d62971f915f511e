"""The TorchServe handler, on a real TorchServe."""

import hashlib
import json
import os
import pickle
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import psutil
import pytest

from support.commands import run_ffmpeg, run_wince
from support.media import create_test_image, write_clip
from support.paths import REPOSITORY_ROOT
from support.polling import wait_until
from support.services import TorchServeService
from wince import WinceError
from wince_handlers.protocol import AssessRequest, LiveFrameRequest, Unavailable
from wince_handlers.torchserve.client import TorchServeHandler
from wince_handlers.torchserve.contract import CLIP_MODEL, HEARTBEAT, MODEL_NAMES, PHOTO_MODEL


@pytest.fixture
def torchserve(services):
    return services.torchserve


def get_outcome(handler, path):
    try:
        return handler.assess_media(path, "cattle").result.verdict
    except (WinceError, Unavailable) as error:
        return getattr(error, "code", "unavailable")


def test_clip_over_50_mb_matches_command_result(server, services, public_data, tmp_path):
    source = public_data / "cattle/clips/red-cow-chewing.mp4"
    clip = run_ffmpeg(
        "-i", source, "-vf", "scale=1280:720,noise=alls=4:allf=t", "-preset", "ultrafast", "-crf", 8, tmp_path / "a.mp4"
    )
    assert clip.stat().st_size > 50e6
    body = server.upload(clip).json()
    assert body["result"] | {"file": str(clip)} == json.loads(run_wince("assess", clip, "--json").stdout)
    assert body["result"]["frames_scored"] > 200
    key = f"{server.variables['WINCE_S3_PREFIX']}/{body['id']}/media"
    assert "-" in services.store.client.head_object(Bucket="wince", Key=key)["ETag"]  # The ETag of a multipart upload.

    redirect = server.request("GET", f"/v1/assessments/{body['id']}/media", follow_redirects=False)
    assert redirect.status_code == 307
    assert (
        hashlib.sha256(httpx.get(redirect.headers["location"]).content).digest()
        == hashlib.sha256(clip.read_bytes()).digest()
    )
    assert httpx.get(redirect.headers["location"].split("?")[0]).status_code == 403


def test_torchserve_requires_token_and_listens_on_loopback(torchserve):
    assert httpx.post(f"{torchserve.url}/predictions/{PHOTO_MODEL}", content=b"{}").status_code == 400
    assert torchserve.client._call_api("management", "POST", "/models?url=wince.mar&model_name=x").status_code == 405
    processes = psutil.Process(torchserve.process.pid).children(recursive=True)
    listening = {
        connection.laddr.ip
        for process in processes
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"}


def test_each_model_has_one_worker_that_is_restarted_for_weeks(torchserve):
    models = [torchserve.describe_model(name) for name in MODEL_NAMES]
    assert [model["batchSize"] for model in models] == [256, 128, 1]
    assert len({worker["pid"] for model in models for worker in model["workers"]}) == len(models)
    assert all(model["maxRetryTimeoutInSec"] > 21 * 86_400 for model in models)
    check = [REPOSITORY_ROOT / "infra/torchserve/check.sh", torchserve.key_file.parent]
    subprocess.run(check, check=True, env={name: str(value) for name, value in torchserve.variables.items()})


def test_each_batch_item_gets_its_own_response(torchserve, negative_photo, positive_photo, tmp_path):
    (text := tmp_path / "text.jpg").write_text("no photo")
    handler, paths = TorchServeHandler(torchserve.client, PHOTO_MODEL), [negative_photo, text, positive_photo] * 4
    with ThreadPoolExecutor(len(paths)) as executor:
        outcomes = list(executor.map(lambda path: get_outcome(handler, path), paths))
    assert outcomes == ["no_pain_signs", "unsupported_media", "pain_signs"] * 4


def test_pickled_live_state_is_rejected(torchserve, photo):
    with pytest.raises(WinceError, match=r"ValidationError|ValueError"):
        TorchServeHandler(torchserve.client, PHOTO_MODEL).score_live_frame(
            LiveFrameRequest(image=photo.read_bytes(), time_s=0, species="cattle", state=pickle.dumps(os.getcwd))
        )


def test_crashed_batch_is_retried(server, torchserve, faults, negative_photo):
    blocking_photo = faults.mark_file(negative_photo, "block")
    urls = [server.upload(blocking_photo, wait=0).headers["location"] for _ in range(2)]
    wait_until(lambda: len(faults.list_events("blocked")) == 2)
    os.kill(torchserve.describe_model(PHOTO_MODEL)["workers"][0]["pid"], signal.SIGKILL)
    faults.release_blocked_files()
    assert {server.get(url, wait=100).json()["result"]["verdict"] for url in urls} == {"no_pain_signs"}
    assert any("Trying again" in entry["message"] for entry in server.read_log())
    torchserve.wait_until_ready()


def test_request_to_dead_worker_times_out_and_never_runs(torchserve, faults, photo, monkeypatch):
    handler = TorchServeHandler(torchserve.client, CLIP_MODEL)
    with faults.fail_device(), monkeypatch.context() as patch:
        assert get_outcome(handler, photo) == "worker_failed"
        patch.setattr("wince_handlers.torchserve.client.QUEUE_TIMEOUT_S", 0.5)
        assert get_outcome(handler, faults.mark_file(photo, "block")) == "unavailable"
        assert torchserve.describe_model(CLIP_MODEL)["jobQueueStatus"]["pendingRequests"] == 1
    torchserve.wait_until_ready()
    assert get_outcome(handler, photo) == "inconclusive"
    assert not faults.list_events("blocked")


def test_running_request_outlasts_queue_timeout_and_pause(torchserve, faults, photo, monkeypatch):
    monkeypatch.setattr("wince_handlers.torchserve.client.QUEUE_TIMEOUT_S", 2)
    worker = psutil.Process(torchserve.describe_model(CLIP_MODEL)["workers"][0]["pid"])
    handler = TorchServeHandler(torchserve.client, CLIP_MODEL)
    with ThreadPoolExecutor() as executor:
        outcome = executor.submit(get_outcome, handler, faults.mark_file(photo, "block"))
        wait_until(lambda: faults.list_events("blocked"))
        worker.suspend()
        time.sleep(2.5)
        worker.resume()
        faults.release_blocked_files()
        assert outcome.result() == "inconclusive"


def test_request_of_disconnected_client_is_cancelled(torchserve, faults, photo):
    body = AssessRequest(source=faults.mark_file(photo, "block"), species="cattle").model_dump_json()
    headers = {"Authorization": f"Bearer {torchserve.client._read_token('inference')}"}
    with httpx.stream("POST", f"{torchserve.url}/predictions/{CLIP_MODEL}", content=body, headers=headers) as response:
        chunks = response.iter_raw()
        assert next(chunks).startswith(HEARTBEAT)
        wait_until(lambda: next(chunks) and faults.list_events("blocked"))
    handler = TorchServeHandler(torchserve.client, CLIP_MODEL)
    wait_until(lambda: get_outcome(handler, photo) and faults.list_events("unblocked"), max_attempts=20)


def test_torch_runtime_with_expiring_tokens_and_full_queue(services, faults, positive_photo, tmp_path, request):
    service = TorchServeService(
        WINCE_RUNTIME="torch",
        TS_TOKEN_EXPIRATION_TIME_MIN=0.05,
        TS_JOB_QUEUE_SIZE=1,
        TS_LOAD_MODELS=f"{CLIP_MODEL}=wince.mar",
        **faults.variables,
    )
    service.check_health = lambda: service.client._check_model(CLIP_MODEL)
    request.addfinalizer(service.close)
    service.start()
    handler = TorchServeHandler(service.client, CLIP_MODEL)
    assert get_outcome(handler, positive_photo) == "pain_signs"

    token = service.client._read_token("inference")
    wait_until(
        lambda: httpx.get(f"{service.url}/ping", headers={"Authorization": f"Bearer {token}"}).status_code == 400
    )
    assert get_outcome(handler, positive_photo) == "pain_signs"

    clip = faults.mark_file(write_clip(tmp_path / "a.mp4", [create_test_image(96, 96)] * 2, rate=2), "block")
    worker = psutil.Process(service.describe_model(CLIP_MODEL)["workers"][0]["pid"])
    with ThreadPoolExecutor(5) as executor:
        running = []
        for _ in range(2):
            running.append(executor.submit(get_outcome, handler, clip))
            wait_until(lambda: len(faults.list_events("blocked")) == len(running))
        worker.suspend()
        faults.release_blocked_files()
        overflow = [executor.submit(handler.assess_media, clip, "cattle") for _ in range(3)]
        first_error = next(as_completed(overflow)).exception()
        worker.resume()
        assert "HTTP status 503" in str(first_error)
        assert [future.result() for future in running] == ["inconclusive"] * 2
    assert len(set(faults.list_events("blocked"))) == 1
