"""SIGKILL at random moments, while phones upload and an admin purges."""

import hashlib
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import httpx
import psutil
from sqlalchemy import func, select

from support.media import create_test_image, write_clip
from support.polling import wait_until
from support.server import Server
from wince.overlay.stills import encode_jpeg
from wince_api.assessments.pending_writes import delete_stale_writes
from wince_api.database import tables

TUS = {"Tus-Resumable": "1.0.0"}


class UploadClient:
    """Retries until it gets a response, but abandons some uploads, as a phone that is switched off does."""

    def __init__(self, server, seed, files, stop):
        self.server, self.seed, self.random, self.files, self.stop = server, seed, random.Random(seed), files, stop
        self.acknowledged, self.purged, self.has_response = {}, [], threading.Event()

    def run_uploads(self):
        for index in range(100_000):
            if self.stop.wait(self.random.uniform(0, 0.25)):
                return self
            content, key = self.random.choice(self.files), {"Idempotency-Key": f"{self.seed}-{index}"}
            send = self.random.choice([self.post_file, self.upload_resumably])
            if assessment_id := self.retry_request(send, content, key, may_give_up=self.random.random() < 0.3):
                self.acknowledged[assessment_id] = hashlib.sha256(content).hexdigest()
            if self.acknowledged and self.random.random() < 0.3:
                del self.acknowledged[assessment_id := self.random.choice(list(self.acknowledged)[-3:])]
                self.purged.append(self.retry_request(self.purge_assessment, assessment_id))
        raise AssertionError("The stop event was not set within 100,000 uploads.")

    def retry_request(self, attempt, *arguments, may_give_up=False):
        for _ in range(600):
            with suppress(httpx.TransportError):
                result = attempt(*arguments)
                self.has_response.set()
                return result
            if may_give_up:
                return None
            time.sleep(0.1)
        raise AssertionError("The server was unreachable for 600 attempts.")

    def post_file(self, content, key):
        return (
            self.server.request("POST", "/v1/assessments", headers=key, files={"file": content})
            .raise_for_status()
            .json()["id"]
        )

    def upload_resumably(self, content, key):
        response = self.server.request("POST", "/v1/uploads", headers=TUS | key | {"Upload-Length": str(len(content))})
        url = response.raise_for_status().headers["location"]
        while "wince-assessment" not in response.headers:
            offset = response.headers["upload-offset"]
            headers = TUS | {"Upload-Offset": offset, "Content-Type": "application/offset+octet-stream"}
            chunk = content[int(offset) :][: len(content) // 3 + 1]
            response = self.server.request("PATCH", url, headers=headers, content=chunk).raise_for_status()
        return response.headers["wince-assessment"].split("/")[-1]

    def purge_assessment(self, assessment_id):
        assert self.server.request("DELETE", f"/v1/assessments/{assessment_id}?purge=true").status_code in (204, 404)
        return assessment_id


def test_sigkill_loses_no_upload_and_leaves_no_orphan(tmp_path, choose_size, services, create_installation):
    clip = write_clip(tmp_path / "a.mp4", [create_test_image(96, 96)] * 2, rate=2).read_bytes()
    padding_bytes = 9_000_000 if services else 3_000_000  # S3 takes an object over 8 MB as a multipart upload.
    files, generator, stop, kill_counts = (
        [encode_jpeg(create_test_image()), encode_jpeg(create_test_image()) + bytes(padding_bytes), clip],
        random.Random(0),
        threading.Event(),
        Counter(),
    )
    variables, kill_count = create_installation(), choose_size(3, 50) if services else choose_size(5, 200)
    with (
        Server(tmp_path / "data", WINCE_MAX_UNFINISHED="100000", **variables) as server,
        ThreadPoolExecutor(3) as executor,
    ):
        clients = [UploadClient(server, seed, files, stop) for seed in range(3)]
        futures = [executor.submit(client.run_uploads) for client in clients]
        try:
            while kill_counts.total() < kill_count:
                # Otherwise a slow machine would kill the server again before any upload has finished.
                if not all(client.has_response.wait(100) for client in clients):
                    break
                time.sleep(generator.uniform(0.1, 2))
                target = generator.choice(["gateway", "both", "a worker"])
                workers = server.list_worker_processes()
                if services:  # TorchServe takes seconds to restart a worker, so kill one at a time.
                    workers = generator.sample(ready := services.torchserve.list_worker_processes(), len(ready))[:1]
                if target == "a worker" and not workers:
                    continue
                for worker in {"gateway": [], "both": workers}.get(target, generator.sample(workers, len(workers))[:1]):
                    with suppress(psutil.NoSuchProcess):
                        worker.kill()
                if target != "a worker":
                    server.crash_and_restart()
                    for client in clients:
                        client.has_response.clear()
                kill_counts[target] += 1
        finally:
            stop.set()
        for future in futures:
            future.result()
        assert kill_counts.total() == kill_count
        acknowledged = {
            assessment_id: digest for client in clients for assessment_id, digest in client.acknowledged.items()
        }
        purged = {assessment_id for client in clients for assessment_id in client.purged}

        if services:  # Replicas share the store, so the hourly cleanup does this, and only after a day.
            delete_stale_writes(server.sessions, server.store, min_age=timedelta(0))
            services.torchserve.wait_until_ready()
        with server.sessions() as session:
            for assessment_id in session.scalars(select(tables.Assessment.id).order_by("created_at")).all():
                assert server.get(f"/v1/assessments/{assessment_id}", wait=100).json()["status"] == "done"
            rows = {row.id: row for row in session.scalars(select(tables.Assessment))}
            unfinished = set(session.scalars(select(tables.Upload.id).filter_by(assessment_id=None)))
            assert not session.scalar(select(tables.PendingWrite))
            assert session.scalar(func.sum(tables.Person.stored_bytes)) == sum(row.media_bytes for row in rows.values())
        assert acknowledged.keys() <= rows.keys()
        assert not purged & rows.keys()
        for assessment_id, digest in acknowledged.items():
            assert hashlib.sha256(server.get(f"/v1/assessments/{assessment_id}/media").content).hexdigest() == digest
        expected = {
            f"{assessment_id}/{name}" for assessment_id in rows for name in ("media", "track.json", "overlay.jpg")
        }

        def find_unexpected_keys():
            stored = {key for key in server.list_stored_keys() if not key.startswith("installations/")}
            return {key for key in stored if key.split("/")[1] not in unfinished} ^ expected

        wait_until(lambda: not find_unexpected_keys())
        assert not list(server.data_dir.glob("media/.partial/*"))
        assert not services or not services.store.list_uploaded_parts(variables["WINCE_S3_PREFIX"])
        results = Counter(line["id"] for line in server.read_log() if line["message"] == "Assessed")
        assert set(results.values()) == {1}
        print(
            f"\n{dict(kill_counts)}: {len(acknowledged)} uploads acknowledged, {len(purged)} purged, "
            f"{len(rows) - len(acknowledged)} stored without a response"
        )
