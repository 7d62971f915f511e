"""Recovery from killed replicas and service outages."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import timedelta

import grpc
import httpx
import psutil
import pytest
from sqlalchemy import select, text

from support.commands import run_wince
from support.polling import wait_until
from support.server import Server, Worker, build_auth_metadata, parse_problem_response
from support.services import kill_process_tree
from support.tus import create_upload, open_stalled_patch, patch_upload
from wince.v1 import service_pb2 as pb
from wince_api.database.tables import Alert, Assessment, generate_id, get_current_time
from wince_handlers.torchserve.contract import PHOTO_MODEL

BUSY_REPLICAS = text("SELECT count(DISTINCT executor_id) FROM dbos.workflow_status WHERE status = 'PENDING'")


def test_killing_gateway_and_worker_loses_no_upload(services, positive_photo, tmp_path):
    settings = services.create_storage_settings()
    with ExitStack() as stack, ThreadPoolExecutor(4) as executor:
        gateways = executor.map(lambda name: Server(tmp_path / name, WINCE_WORK="false", **settings), "ab")
        workers = executor.map(
            lambda name: Worker(tmp_path / name, **settings, **services.get_handler_settings()), "cd"
        )
        killed_gateway, gateway, killed_worker, worker = map(stack.enter_context, [*gateways, *workers])
        assert "wince_" not in killed_gateway.startup_output + gateway.startup_output
        assert httpx.get(f"{worker.address}/readyz").json()["torchserve"] == "ok"

        resumable, killed_gateway.key = create_upload(gateway, 20).headers["location"], gateway.key
        stack.enter_context(open_stalled_patch(killed_gateway, resumable, 0, b"0123456789"))

        def upload_with_failover(index):
            if index > 40:
                kill_started.wait(100)
            for server in (killed_gateway, gateway)[index % 2 :]:
                with suppress(httpx.TransportError):
                    response = server.upload(positive_photo, wait=0, headers={"Idempotency-Key": str(index)})
                    return response.raise_for_status().json()["id"]
            raise AssertionError("Neither gateway accepted the upload.")

        kill_started = threading.Event()
        uploads = [executor.submit(upload_with_failover, index) for index in range(100)]
        uploads[40].result()
        wait_until(lambda: any(line["message"] == "Assessed" for line in killed_worker.read_log()))
        model_process = psutil.Process(services.torchserve.describe_model(PHOTO_MODEL)["workers"][0]["pid"])
        model_process.suspend()  # Ensures that the worker has running jobs when it is killed.
        try:
            with gateway.engine.connect() as connection:
                wait_until(lambda: connection.scalar(BUSY_REPLICAS) == 2)
            kill_started.set()
            uploads[42].result()
            for replica in (killed_gateway, killed_worker):
                kill_process_tree(replica.process)
        finally:
            model_process.resume()
            kill_started.set()
        assert not uploads[-1].done()
        ids = [upload.result() for upload in uploads]

        verdicts = [
            gateway.get(f"/v1/assessments/{assessment_id}", wait=100).json()["result"]["verdict"]
            for assessment_id in ids
        ]
        assert verdicts == ["pain_signs"] * 100
        with gateway.sessions() as session:
            assert sorted(session.scalars(select(Assessment.id))) == sorted(set(ids))
            assert Counter(session.scalars(select(Alert.assessment_id))) == Counter(ids)
        assessed = [
            line["id"]
            for replica in (worker, killed_worker)
            for line in replica.read_log()
            if line["message"] == "Assessed"
        ]
        assert len(assessed) == len(set(assessed))
        assert any(
            "jobs of dead replicas" in line["message"] for replica in (worker, gateway) for line in replica.read_log()
        )

        finished = patch_upload(gateway, resumable, 10, b"abcdefghij").headers["wince-assessment"]
        assert gateway.get(f"{finished}/media").content == b"0123456789abcdefghij"


@pytest.mark.parametrize("name", ["database", "store", "torchserve"])
def test_outage_delays_jobs_and_recovers(server, services, negative_photo, name):
    service, before = getattr(services, name), server.upload(negative_photo).headers["location"]
    with ThreadPoolExecutor(4) as executor:
        pending_urls = list(
            executor.map(lambda _: server.upload(negative_photo, wait=0).headers["location"], range(12))
        )
    service.stop()
    try:
        probe = server.request_anonymously("/readyz")
        assert (parse_problem_response(probe), probe.json()["detail"]) == ((503, "unavailable"), f"Not ready: {name}.")
        assert server.request_anonymously("/healthz").status_code == 200
        response = server.upload(negative_photo, wait=1)
        if name == "torchserve":
            assert response.status_code == 202
            pending_urls.append(response.headers["location"])
        else:
            assert (parse_problem_response(response), response.headers["retry-after"]) == ((503, "unavailable"), "10")
        if name == "database":
            with server.open_stub() as stub, pytest.raises(grpc.RpcError) as raised:
                stub.List(pb.ListRequest(), metadata=build_auth_metadata(server.key))
            assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
    finally:
        service.start()
    wait_until(lambda: server.request_anonymously("/readyz").status_code == 200, interval_s=0.3)
    assert {server.get(url, wait=100).json()["status"] for url in pending_urls} == {"done"}
    assert server.upload(negative_photo).json()["status"] == "done"
    assert server.get(f"{before}/media").content == negative_photo.read_bytes()


def test_replica_with_different_store_does_not_start(server, services, tmp_path):
    process = run_wince(
        "work", "--data-dir", tmp_path, "--port", 0, WINCE_DATABASE_URL=server.variables["WINCE_DATABASE_URL"]
    )
    assert (process.returncode, "another media directory or bucket" in process.stderr) == (2, True)


def test_job_is_requeued_when_handler_is_unavailable(services, negative_photo, tmp_path):
    settings = services.create_storage_settings() | {"WINCE_TAKEOVER_SECONDS": "2", "WINCE_PHOTOS_AT_ONCE": "1"}
    with Server(tmp_path / "a", WINCE_TORCHSERVE_KEY_FILE=str(tmp_path / "none"), **settings) as broken:
        url = broken.upload(negative_photo, wait=0).headers["location"]
        wait_until(lambda: broken.get(url).json()["status"] == "running")
        with Worker(tmp_path / "b", **settings, **services.get_handler_settings()):
            assert broken.get(url, wait=100).json()["status"] == "done"


def test_multipart_upload_of_killed_replica_is_aborted_after_its_timeout(server, services):
    prefix, client = f"{server.variables['WINCE_S3_PREFIX']}/{generate_id()}", services.store.client
    params = {"Bucket": "wince", "Key": f"{prefix}/media"}
    client.upload_part(UploadId=client.create_multipart_upload(**params)["UploadId"], PartNumber=1, Body=b"a", **params)
    for age_s, expected_count in ((3600, 1), (-1, 0)):
        server.store.delete_partial_writes(get_current_time() - timedelta(seconds=age_s))
        assert len(services.store.list_uploaded_parts(prefix)) == expected_count
