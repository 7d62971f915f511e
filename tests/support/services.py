"""Real PostgreSQL, SeaweedFS and TorchServe on loopback, for `make test-services`."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import boto3
import psutil
import psycopg

from support.commands import require_program, run_wince
from support.paths import REPOSITORY_ROOT
from support.polling import wait_until
from wince_handlers.torchserve.client import TorchServeClient
from wince_handlers.torchserve.contract import CLIP_MODEL, PHOTO_MODEL

GRPC_PORT_OFFSET = 10_000  # SeaweedFS listens this far above each of its ports too.
WORKER_INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
CANDIDATE_PORTS = iter(range(11_000 + WORKER_INDEX % 2 * 5000 + os.getpid() % 20 * 200, 22_000))


def find_free_port():
    """Below the range that the kernel assigns, so that no connection takes it while its service is stopped."""
    for port in CANDIDATE_PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + GRPC_PORT_OFFSET)).close()
            return port
    raise AssertionError("No port in CANDIDATE_PORTS is free.")


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        processes = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for descendant in processes:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
    process.wait()


class Service:
    process, command, variables, user = None, (), None, None

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="wince-"))  # Short, for the sockets in it.

    def start(self):
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)),
                stdout=log,
                stderr=log,
                cwd=self.directory,
                user=self.user,
                env=os.environ | {name: str(value) for name, value in (self.variables or {}).items()},
            )
        self.wait_until_ready()

    def wait_until_ready(self):
        wait_until(self._is_ready, max_attempts=500, interval_s=0.3)

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def close(self):
        if self.process and self.process.poll() is None:
            kill_process_tree(self.process)
        shutil.rmtree(self.directory, ignore_errors=True)

    def _is_ready(self):
        assert self.process.poll() is None, (self.directory / "log").read_text()[-3000:]
        with suppress(Exception):
            self.check_health()
            return True
        return False


class PostgresService(Service):
    def __init__(self):
        super().__init__()
        self.port = find_free_port()
        debian_initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        self.bin_directory = Path(debian_initdb or require_program("initdb")).parent
        if os.geteuid() == 0:
            self.user = "nobody"
            shutil.chown(self.directory, self.user)
        initdb = [
            self.bin_directory / "initdb",
            "--no-sync",
            "--auth=trust",
            "--encoding=UTF8",
            "--username=wince",
            "data",
        ]
        subprocess.run(initdb, check=True, capture_output=True, cwd=self.directory, user=self.user)
        self.command = [
            self.bin_directory / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            self.port,
            "-k",
            self.directory,
        ]

    def get_url(self, name):
        return f"postgresql://wince@127.0.0.1:{self.port}/{name}"

    def create_database(self):
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := 'w' + secrets.token_hex(6))}")
        return self.get_url(name)

    def check_health(self):
        psycopg.connect(self.get_url("postgres")).close()

    def stop(self):
        """Immediate shutdown, as in a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(60)


class SeaweedService(Service):
    def __init__(self):
        super().__init__()
        require_program("weed")
        self.variables, self.endpoint = (
            {"MASTER_PORT": find_free_port()},
            f"http://127.0.0.1:{(port := find_free_port())}",
        )
        self.command = [
            *(REPOSITORY_ROOT / "infra/seaweedfs/start.sh", self.directory, "wince", "-s3.port", port),
            *("-filer.port", find_free_port(), "-volume.port", find_free_port(), "-volume.preStopSeconds", 0),
            *("-filer.localSocket", self.directory / "filer.sock", "-s3.localSocket", self.directory / "s3.sock"),
            *("-volume.max", 20, "-volume.minFreeSpace", "100MiB"),
        ]
        self.client = boto3.Session().client("s3", endpoint_url=self.endpoint)

    def check_health(self):
        socket.create_connection(("127.0.0.1", int(self.endpoint.split(":")[-1]))).close()
        self.client.head_bucket(Bucket="wince")
        self.client.put_object(Bucket="wince", Key="up", Body=b"up" * 1000)

    def list_uploaded_parts(self, prefix):
        """The parts of the incomplete multipart uploads under `prefix`."""
        uploads = self.client.list_multipart_uploads(Bucket="wince", Prefix=prefix).get("Uploads", [])
        pages = (
            self.client.list_parts(Bucket="wince", Key=entry["Key"], UploadId=entry["UploadId"]) for entry in uploads
        )
        return [part for page in pages for part in page.get("Parts", [])]

    def stop(self):
        kill_process_tree(self.process)


class TorchServeService(Service):
    def __init__(self, **variables):
        super().__init__()
        require_program("java")
        process = run_wince("bundle", "archive", "--out", self.directory)
        assert process.returncode == 0, process.stderr
        self.url, self.management_url, metrics = (f"http://127.0.0.1:{find_free_port()}" for _ in range(3))
        self.key_file = self.directory / "run/key_file.json"
        self.command = [REPOSITORY_ROOT / "infra/torchserve/start.sh", self.directory, "run"]
        self.variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "WINCE_RUNTIME": "openvino",
            "TS_INFERENCE_ADDRESS": self.url,
            "TS_MANAGEMENT_ADDRESS": self.management_url,
            "TS_METRICS_ADDRESS": metrics,
            "TS_GRPC_INFERENCE_PORT": find_free_port(),
            "TS_GRPC_MANAGEMENT_PORT": find_free_port(),
        } | variables
        self.client = TorchServeClient(self.url, self.management_url, self.key_file)

    def check_health(self):
        self.client.check_health()

    def list_worker_processes(self):
        """The photo and clip workers, if ready. Killing one that is still starting would only lengthen its backoff."""
        processes = []
        for worker in (worker for name in (PHOTO_MODEL, CLIP_MODEL) for worker in self.describe_model(name)["workers"]):
            with suppress(psutil.NoSuchProcess):
                processes += [psutil.Process(worker["pid"])] if worker["status"] == "READY" else []
        return processes

    def describe_model(self, model):
        return self.client._call_api("management", "GET", f"/models/{model}").json()[0]


class ExternalServices:
    def __init__(self, stack, **torchserve_variables):
        os.environ.update(
            AWS_ACCESS_KEY_ID="wince",
            AWS_SECRET_ACCESS_KEY=secrets.token_hex(16),
            AWS_EC2_METADATA_DISABLED="true",
            no_proxy="127.0.0.1",
        )
        services = PostgresService(), SeaweedService(), TorchServeService(**torchserve_variables)
        self.database, self.store, self.torchserve = services
        for service in services:
            stack.callback(service.close)
        with ThreadPoolExecutor() as threads:
            list(threads.map(Service.start, services))

    def create_storage_settings(self):
        """The settings of a new, empty installation."""
        return {
            "WINCE_DATABASE_URL": self.database.create_database(),
            "WINCE_S3_BUCKET": "wince",
            "WINCE_S3_PREFIX": secrets.token_hex(6),
            "WINCE_S3_ENDPOINT": self.store.endpoint,
            "WINCE_TAKEOVER_SECONDS": "5",
        }

    def get_handler_settings(self):
        return {
            "WINCE_TORCHSERVE_URL": self.torchserve.url,
            "WINCE_TORCHSERVE_MANAGEMENT_URL": self.torchserve.management_url,
            "WINCE_TORCHSERVE_KEY_FILE": str(self.torchserve.key_file),
        }
