"""Repeat every kind of request. Memory, file handles, threads and temporary files must not grow."""

import time
from itertools import count

import numpy as np
import psutil

from support.polling import wait_until
from support.server import Server
from wince.client import File

TUS = {"Tus-Resumable": "1.0.0"}


def run_request_cycle(server, farm, photo, clip, truncated_clip, cycle_index):
    created = server.request("POST", "/v1/uploads", farm.admin, TUS | {"Upload-Length": str(clip.stat().st_size)})
    headers = TUS | {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
    completed = server.request("PATCH", created.headers["location"], farm.admin, headers, content=clip.read_bytes())
    clip_url = completed.headers["wince-assessment"]
    photo_url, failed_url = (
        server.upload(path, farm.admin, animal=cycle_index % 9).headers["location"] for path in (photo, truncated_clip)
    )
    with server.create_client(farm.admin) as client:
        grpc_url = f"/v1/assessments/{client.assess(File(photo, species='sheep')).id}"
        assert list(client.score_live_frames([(0, photo.read_bytes())]))
    assert server.get(clip_url, farm.admin, wait=60).json()["status"] == "done"
    wait_until(lambda: server.get(f"{clip_url}/overlay.mp4", farm.admin).status_code == 200)
    for path in (
        f"{photo_url}/heat/eyes.jpg",
        f"{clip_url}/track",
        "/v1/attention",
        "/v1/exports/assessments.csv",
        "/",
    ):
        assert server.get(path, farm.vet).is_success
    for url in (clip_url, photo_url, failed_url, grpc_url):
        assert server.request("DELETE", f"{url}?purge=true", farm.admin).is_success


def test_resource_usage_does_not_grow(tmp_path, negative_photo, negative_clip, choose_size):
    (truncated_clip := tmp_path / "cut.mp4").write_bytes(negative_clip.read_bytes()[:9999])
    samples, started_at = [], time.monotonic()
    with Server(tmp_path / "data") as server:
        farm = server.create_farm()
        for cycle_index in count():
            run_request_cycle(server, farm, negative_photo, negative_clip, truncated_clip, cycle_index)
            time.sleep(choose_size(0, 2))
            processes = [psutil.Process(server.process.pid), *server.list_worker_processes()]
            usage = [
                (process.memory_info().rss / 1e6, process.num_fds(), process.num_threads()) for process in processes
            ]
            samples.append([*np.sum(usage, 0), sum(path.is_file() for path in server.data_dir.rglob("*"))])
            if cycle_index >= 7 and time.monotonic() - started_at >= choose_size(0, 1200):
                break
    _, early, _, late = (np.median(quarter, 0) for quarter in np.array_split(samples, 4))
    print(f"\n{len(samples)} rounds. MB, handles, threads and files: {early.round()}, then {late.round()}")
    assert (late <= early * [choose_size(1.25, 1.1), 1, 1, 1] + [0, 8, choose_size(15, 8), 0]).all()
