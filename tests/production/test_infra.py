"""The deployment files, checked by their own tools. No image is built."""

import json
import os
import subprocess

import httpx
import pytest
import trustme

from support.commands import require_program
from support.paths import REPOSITORY_ROOT
from support.services import Service, find_free_port

pytestmark = pytest.mark.usefixtures("services")
SECRETS = {"WINCE_POSTGRES_PASSWORD": "one", "WINCE_S3_SECRET": "two"}


def run_command(*command, **variables):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | variables)


def test_compose_is_valid_requires_passwords_and_publishes_only_to_loopback():
    config = (
        require_program("docker-compose"),
        "--file",
        REPOSITORY_ROOT / "infra/compose.yaml",
        "config",
        "--format",
        "json",
    )
    for missing in SECRETS:
        assert missing in run_command(*config, **SECRETS | {missing: ""}).stderr
    process = run_command(*config, **SECRETS)
    assert (process.returncode, process.stderr) == (0, "")
    services = json.loads(process.stdout)["services"]
    published = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])}
    assert published == {("gateway", "127.0.0.1"), ("s3", "127.0.0.1")}


def test_dockerfile_is_valid_and_runs_as_non_root():
    process = run_command(
        require_program("npx"), "--yes", "dockerfile-utils@0.16.3", "lint", REPOSITORY_ROOT / "Dockerfile"
    )
    assert (process.returncode, process.stdout.strip()) == (0, ""), process.stderr
    stages = (REPOSITORY_ROOT / "Dockerfile").read_text().split("\nFROM ")
    assert ["\nUSER 10001\n" in stage for stage in stages if "ENTRYPOINT" in stage] == [True, True]


def test_kubernetes_accepts_manifests_under_restricted_policy(request, tmp_path):
    etcd, api = Service(), Service()
    store, peer, port = f"http://127.0.0.1:{find_free_port()}", f"http://127.0.0.1:{find_free_port()}", find_free_port()
    etcd.command = [require_program("etcd"), "--listen-client-urls", store, "--advertise-client-urls", store]
    etcd.command += [
        "--listen-peer-urls",
        peer,
        "--initial-advertise-peer-urls",
        peer,
        f"--initial-cluster=default={peer}",
    ]
    etcd.check_health = lambda: httpx.get(f"{store}/health").raise_for_status()

    trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.write_to_path(key := tmp_path / "key.pem")
    (tmp_path / "tokens.csv").write_text("secret,admin,1,system:masters\n")
    api.command = [
        *(require_program("kube-apiserver"), "--etcd-servers", store, "--secure-port", port, "--cert-dir", tmp_path),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(
            "--service-account-issuer=wince",
            "--service-account-key-file",
            key,
            "--service-account-signing-key-file",
            key,
        ),
        *("--service-cluster-ip-range=10.0.0.0/24", "--token-auth-file", tmp_path / "tokens.csv"),
    ]
    kubectl = [
        require_program("kubectl"),
        f"--server=https://127.0.0.1:{port}",
        "--token=secret",
        "--kubeconfig",
        os.devnull,
    ]
    kubectl += ["--insecure-skip-tls-verify", "--cache-dir", tmp_path, "--warnings-as-errors"]
    api.check_health = lambda: run_command(*kubectl, "get", "--raw", "/readyz").check_returncode()
    for service in (etcd, api):
        request.addfinalizer(service.close)
        service.start()

    process = run_command(*kubectl, "apply", "--validate=strict", "--kustomize", REPOSITORY_ROOT / "infra/kubernetes")
    assert (process.returncode, process.stderr) == (0, "")
    assert "horizontalpodautoscaler.autoscaling/worker created" in process.stdout
