"""The first start, metrics, logs, queue fairness and graceful shutdown."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.media import create_test_image, write_clip
from support.polling import wait_until
from support.server import Server, build_auth_metadata
from support.services import find_free_port
from wince.v1 import service_pb2 as pb
from wince_api.database.tables import Assessment


@pytest.fixture(scope="module")
def server(tmp_path_factory, create_installation, fault_injector):
    variables = {"WINCE_METRICS_PORT": str(find_free_port()), "WINCE_DRAIN_SECONDS": "110"} | fault_injector.variables
    with Server(tmp_path_factory.mktemp("data"), **variables, **create_installation()) as server:
        yield server


def write_slow_clip(directory, frame_count):
    """At 2 frames per second, the detector runs on every frame."""
    return write_clip(directory / "slow.mp4", [create_test_image(96, 96)] * frame_count, rate=2)


def read_metric(server, name, **labels):
    """Return the sum of the samples of `name` that have `labels`."""
    text = httpx.get(f"http://127.0.0.1:{server.variables['WINCE_METRICS_PORT']}/metrics", trust_env=False).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def test_first_start_prints_an_example_and_does_not_store_the_key(tmp_path):
    with Server(tmp_path / "data") as server:
        assert server.address.startswith("http://127.0.0.1:")
        assert f"curl -H 'Authorization: Bearer {server.key}'" in server.startup_output
        assert [(farm["name"], farm["role"]) for farm in server.list_items("/v1/farms")] == [("My farm", "admin")]
        assert not any(server.key.encode() in path.read_bytes() for path in server.data_dir.glob("wince.sqlite*"))


def test_metrics_report_queue_verdicts_and_stages(server, faults, photo, tmp_path):
    clip = faults.mark_file(write_slow_clip(tmp_path, 2), "block")
    paths = [server.upload(clip, wait=0).headers["location"] for _ in range(2)]
    assert read_metric(server, "wince_queue_depth", kind="clip") >= 1
    assert read_metric(server, "wince_queue_age_seconds", kind="clip") > 0
    server.upload(photo)
    faults.release_blocked_files()
    for path in paths:
        server.get(path, wait=100)
    wait_until(lambda: read_metric(server, "wince_inconclusive_reasons_total", reason="no_face") == 3)
    assert read_metric(server, "wince_verdicts_total", kind="clip", verdict="inconclusive") == 2
    assert read_metric(server, "wince_queue_depth") == 0
    for stage in ("queue", "fetch", "chain", "draw", "keep"):
        assert read_metric(server, "wince_stage_seconds_count", stage=stage) == 3
    assert server.request_anonymously("/metrics").status_code == 404


def test_request_id_propagates_to_the_job_and_secrets_are_not_logged(server, photo):
    response = server.upload(photo, headers={"X-Request-ID": "barn-7"})
    link = server.request("POST", response.headers["location"] + "/links").json()["links"]["media"]
    generated_request_id = server.request_anonymously(link, follow_redirects=False).headers["x-request-id"]
    server.get(f"/v1/farms/{server.key}/members")
    with server.open_stub() as stub:
        stub.List(pb.ListRequest(), metadata=[*build_auth_metadata(server.key), ("x-request-id", "rpc-1")])

    def read_messages(request_id):
        return {line["message"] for line in server.read_log() if line.get("request_id") == request_id}

    assert response.headers["x-request-id"] == "barn-7" != generated_request_id
    wait_until(lambda: read_messages("barn-7") == {"Accepted", "Assessed", "POST /v1/assessments"})
    assert read_messages("rpc-1") == {"gRPC List"}
    log_text = server.log_path.read_text()
    assert all(json.loads(line)["time"] for line in log_text.splitlines())
    assert not [secret for secret in (server.key, link.split("=")[1]) if secret in log_text]


@pytest.mark.embedded
def test_queue_prioritises_interactive_uploads_and_interleaves_farms(server, tmp_path):
    clip = write_slow_clip(tmp_path, 8)
    large_farm, small_farm = server.create_farm(), server.create_farm()

    def upload_backlog(key, clip_count):
        with ThreadPoolExecutor(4) as executor:
            responses = executor.map(
                lambda _: server.upload(clip, key, wait=0, raise_alerts="false"), range(clip_count)
            )
            return [response.json()["id"] for response in responses]

    def count_unfinished(assessment_ids):
        with server.sessions() as session:
            return sum(session.get(Assessment, assessment_id).status != "done" for assessment_id in assessment_ids)

    large_backlog_ids = upload_backlog(large_farm.admin, 70)
    small_backlog_ids = upload_backlog(small_farm.admin, 9)
    initial_count = count_unfinished(large_backlog_ids)
    assert server.upload(clip, large_farm.farmer).json()["status"] == "done"
    assert initial_count - count_unfinished(large_backlog_ids) < 10
    wait_until(lambda: not count_unfinished(small_backlog_ids))
    assert count_unfinished(large_backlog_ids) > 0
    for assessment_id in large_backlog_ids:
        server.update_row(Assessment, assessment_id, status="failed")


def test_sigterm_finishes_the_running_job_and_ends_long_polls(server, faults, tmp_path):
    clip = faults.mark_file(write_slow_clip(tmp_path, 2), "block")
    assessment_ids = [server.upload(clip, wait=0).json()["id"] for _ in range(4)]
    wait_until(lambda: server.get(f"/v1/assessments/{assessment_ids[0]}").json()["status"] == "running")
    with ThreadPoolExecutor() as executor:
        long_poll = executor.submit(server.upload, clip, wait=300, headers={"X-Request-ID": "poll"})
        wait_until(lambda: any(line.get("request_id") == "poll" for line in server.read_log()))
        server.process.terminate()
        assert long_poll.result().status_code == 202
    with pytest.raises(subprocess.TimeoutExpired):
        server.process.wait(4)
    faults.release_blocked_files()
    assert server.process.wait(120) == 0
    assessment_ids.append(long_poll.result().json()["id"])
    with server.sessions() as session:
        statuses = [session.get(Assessment, assessment_id).status for assessment_id in assessment_ids]
    assert (statuses[0], set(statuses)) == ("done", {"done", "queued"})
