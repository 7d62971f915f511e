"""Run the real `wince serve` and `wince work` on loopback."""

import json
import os
import re
import subprocess
import uuid
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import grpc
import httpx
import psutil
from sqlalchemy import update

from support.paths import WINCE_EXECUTABLE
from wince.client import Client
from wince.v1.service_pb2_grpc import AssessmentsStub
from wince_api.auth.service import ApiKeyService
from wince_api.clinical.tracker import CaseTracker
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Assessment
from wince_api.jobs.queues import JobQueue
from wince_api.notifications.events import CaseEvents
from wince_api.settings import Settings, load_settings
from wince_api.storage.installation import open_storage


class Process:
    """A `wince` process, with `variables` added to its environment. Its stderr is written to `log_path`."""

    launcher, arguments, _port = (), (), "0"

    def __init__(self, data_dir, **variables):
        self.data_dir, self.variables, self.log_path = data_dir, variables, data_dir.with_suffix(".log")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(timeout=40)
        self.process.stdout.close()
        print(*(line for line in self.read_log() if line["level"] != "INFO"), sep="\n")

    def start(self):
        """A restart keeps the HTTP port."""
        command = [*self.launcher, WINCE_EXECUTABLE, *self.arguments, "--data-dir", self.data_dir, "--port", self._port]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | self.variables
            )
        self.startup_output = ""
        for line in self.process.stdout:
            self.startup_output += line
            if match := re.search(r" on (\S+:(\d+))(?: and grpcs?://(\S+),)?", line):
                self.address, self._port, self.grpc_address = match.groups()
                return
        raise AssertionError(f"The process exited before listening: {self.startup_output} {self.log_path.read_text()}")

    def read_log(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines() if line.startswith("{")]


class Worker(Process):
    arguments = ("work",)


class Server(Process):
    arguments = ("serve", "--grpc-port", "0")

    def __init__(self, data_dir, verify=False, **variables):
        super().__init__(data_dir, **variables)
        self._http = httpx.Client(
            timeout=120, trust_env=False, verify=verify, follow_redirects=True, headers={"Connection": "close"}
        )
        overrides = {name.removeprefix("WINCE_").lower(): value for name, value in variables.items()}
        overrides = {name: value for name, value in overrides.items() if name in Settings.model_fields}
        storage = open_storage(load_settings(data_dir=data_dir, **overrides))
        self.engine, self.sessions, self.store = storage.engine, storage.session_factory, storage.store
        key_match = re.search(r"wince_[\w-]{43}", self.startup_output)
        self.key = key_match[0] if key_match else self.create_key("My farm", role="admin")

    def __exit__(self, *_):
        super().__exit__()
        self.engine.dispose()

    def list_stored_keys(self, prefix=""):
        return list(self.store.list_keys(prefix))

    def crash_and_restart(self):
        self.process.kill()
        self.process.communicate(timeout=30)
        self.start()

    def list_worker_processes(self):
        processes = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                processes += [child] * ("spawn_main" in " ".join(child.cmdline()))
        return processes

    def create_key(self, *farms, role="farmer"):
        return ApiKeyService(self.sessions).create_person_with_key(list(farms), role, f"A {role}")

    def create_farm(self):
        name = f"Farm-{uuid.uuid4().hex[:8]}"
        return SimpleNamespace(
            name=name, **{role: self.create_key(name, role=role) for role in ("farmer", "vet", "admin")}
        )

    def update_row(self, table, id, **values):
        """Set columns directly, for states that are slow or impractical to reach through the API."""
        with self.sessions.begin() as session:
            session.execute(update(table).filter_by(id=id).values(values))

    def overwrite_verdict(self, assessment_id, verdict, **values):
        """Replace the model's verdict, and the columns in `values`, as if that result had just been stored."""
        tracker = CaseTracker(self.sessions, CaseEvents(JobQueue(self.engine)))
        self.update_row(Assessment, assessment_id, verdict=verdict, model_signs_at=None, **values)
        with self.sessions.begin() as session:
            row = session.get_one(Assessment, assessment_id)
            lock_farm(session, row.farm_id)
            tracker.record_result(session, row)

    def request_anonymously(self, path, method="GET", **options):
        return self._http.request(method, self.address + path, **options)

    def request(self, method, path, key=None, headers=None, **options):
        return self.request_anonymously(
            path, method, headers={"Authorization": f"Bearer {key or self.key}"} | (headers or {}), **options
        )

    def get(self, path, key=None, **params):
        return self.request("GET", path, key, params=params or None)

    def list_items(self, path, key=None, **params):
        return self.get(path, key, **params).json()["items"]

    def upload(self, path, key=None, wait=90, headers=None, **fields):
        files = {"file": ("upload.bin", path.read_bytes(), "text/html")}
        return self.request("POST", "/v1/assessments", key, headers, params={"wait": wait}, files=files, data=fields)

    def create_client(self, key=None):
        return Client(self.grpc_address, key or self.key)

    def open_channel(self):
        return grpc.insecure_channel(self.grpc_address, [("grpc.enable_http_proxy", 0)])

    @contextmanager
    def open_stub(self):
        with self.open_channel() as channel:
            yield AssessmentsStub(channel)


def build_auth_metadata(key):
    return [("authorization", f"Bearer {key}")]


def parse_problem_response(response):
    assert response.headers["content-type"] == "application/problem+json", response.status_code
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]
