"""REST, gRPC and TorchServe compared with the library, and their resource costs."""

import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
from PIL import Image

import inputs
from support.server import Server
from support.services import ExternalServices
from timing import print_row, time_interleaved
from wince import Assessor
from wince.client import File


@contextmanager
def start_server(uses_services):
    """Yield a server, a keep-alive HTTP client, and the external services or None."""
    with ExitStack() as stack:
        services = ExternalServices(stack) if uses_services else None
        settings = services.create_storage_settings() | services.get_handler_settings() if services else {}
        data_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()), "data")
        server = stack.enter_context(Server(data_directory, **settings))
        headers = {"Authorization": f"Bearer {server.key}"}
        yield server, httpx.Client(base_url=server.address, headers=headers, timeout=300, trust_env=False), services


def upload_file(http, path, wait=300):
    with path.open("rb") as file:
        body = http.post("/v1/assessments", params={"wait": wait}, files={"file": file}).raise_for_status().json()
    assert body["status"] == "done" or not wait
    return body["id"]


def benchmark_embedded():
    with start_server(uses_services=False) as (server, http, _):
        _measure_throughput("", server, http)
        _measure_upload_memory("a directory", server, http)
        _measure_latency_under_load(server, http)


def benchmark_deployed():
    with start_server(uses_services=True) as (server, http, services):
        _measure_throughput(", through PostgreSQL, S3 and TorchServe", server, http)
        _measure_costs(server, http, services)
        _measure_upload_memory("S3", server, http)


def _measure_throughput(label_suffix, server, http):
    assessor, clip, photo, photos = Assessor(), inputs.get_1080p_clip(), inputs.get_12mp_photo(), inputs.list_photos()
    with server.create_client() as client:
        library, *served = time_interleaved(
            5, partial(assessor.assess, clip), partial(upload_file, http, clip), partial(client.assess, File(clip))
        )
        for transport, duration_s in zip(("REST", "gRPC"), served, strict=True):
            print_row(f"1080p clip over {transport}{label_suffix}", f"{library / duration_s:.0%} of the library's rate")
        upload_s, decode_s = time_interleaved(21, partial(upload_file, http, photo), lambda: Image.open(photo).load())
        print_row(
            f"12 MP JPEG over REST{label_suffix}",
            f"{upload_s * 1000:.0f} ms, {upload_s / decode_s:.2f}x a Pillow decode",
        )
        batch, library = time_interleaved(
            3,
            lambda: list(client.assess_many(map(File, photos))),
            lambda: [assessor.assess(path).result for path in photos],
        )
        print_row(
            f"200 photos over gRPC{label_suffix}",
            f"{len(photos) / batch:.0f} a second, {library / batch:.0%} of the library's rate",
        )


def _measure_upload_memory(store, server, http):
    gateway, upload_finished = psutil.Process(server.process.pid), threading.Event()
    sizes = [gateway.memory_info().rss]

    def sample_memory():
        while not upload_finished.wait(0.02):
            sizes.append(gateway.memory_info().rss)

    with tempfile.NamedTemporaryFile() as file:
        file.truncate(10**9)
        threading.Thread(target=sample_memory).start()
        upload_file(http, Path(file.name), wait=0)
        upload_finished.set()
    print_row(f"a 1 GB upload to {store}", f"the gateway grows by {(max(sizes) - sizes[0]) / 1e6:.0f} MB")


def _measure_latency_under_load(server, http):
    def measure_p95_latency():
        times = []
        for _ in range(200):
            times += time_interleaved(
                1, lambda: http.get("/v1/assessments", params={"verdict": "no_pain_signs"}).raise_for_status()
            )
            time.sleep(0.02)
        return np.percentile(times, 95)

    idle = measure_p95_latency()
    last = [upload_file(http, inputs.get_1080p_clip(), wait=0) for _ in range(12)][-1]
    busy = measure_p95_latency()
    assert http.get(f"/v1/assessments/{last}").json()["status"] == "queued"
    print_row(
        "history while the workers are saturated",
        f"95th percentile {busy * 1000:.0f} ms, {busy / idle:.1f}x the idle one",
    )


def _measure_costs(server, http, services):
    """For the sizing table."""
    components = {
        "gateway": server,
        "TorchServe": services.torchserve,
        "PostgreSQL": services.database,
        "S3": services.store,
    }

    def get_cpu_seconds(component):
        parent = psutil.Process(component.process.pid)
        return sum(sum(process.cpu_times()[:4]) for process in (parent, *parent.children(recursive=True)))

    def get_database_bytes():
        with server.engine.connect() as connection:
            return connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar()

    count, before, bytes_before = (
        40,
        {name: get_cpu_seconds(component) for name, component in components.items()},
        get_database_bytes(),
    )
    ids = [upload_file(http, inputs.get_720p_clip(), wait=0) for _ in range(count)]
    for assessment_id in ids:
        http.get(f"/v1/assessments/{assessment_id}", params={"wait": 300})
    seconds = ", ".join(
        f"{name} {(get_cpu_seconds(component) - before[name]) / count:.3f}" for name, component in components.items()
    )
    print_row("core-seconds for a recommended clip", seconds)
    sizes = {key: sum(map(len, server.store.read_object(key))) for key in server.list_stored_keys(ids[0])}
    media = sizes.pop(f"{ids[0]}/media")
    record = (get_database_bytes() - bytes_before) // count
    print_row("its kB", f"upload {media // 1000}, evidence {sum(sizes.values()) // 1000}, database {record // 1000}")
