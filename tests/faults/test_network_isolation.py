"""No command opens a connection beyond this machine. strace sees native code and child processes too."""

import json
import os
import re
import shutil
import subprocess

import pytest

from support.commands import require_program
from support.paths import WINCE_EXECUTABLE
from support.server import Server
from wince import Assessor

STRACE_OPTIONS = (
    "-f",
    "-qq",
    "--seccomp-bpf",
    "-e",
    "trace=connect,sendto,sendmsg,sendmmsg",
    "-e",
    "signal=none",
    "-A",
    "-o",
)


def find_external_calls(trace):
    """Includes DNS queries to a resolver on loopback."""
    ip_calls = [line for line in trace.read_text().splitlines() if "sa_family=AF_INET" in line]
    return [line for line in ip_calls if "htons(53)" in line or not re.search(r'"(::ffff:)?127\.0\.0\.1"|"::1"', line)]


def test_commands_connect_only_to_loopback(torch, public_data, negative_photo, tmp_path, choose_size):
    trace = tmp_path / "trace"
    strace = require_program("strace"), *STRACE_OPTIONS, trace
    if subprocess.run([*strace, "true"], capture_output=True).returncode:
        pytest.skip("the kernel forbids tracing")
    (home := tmp_path / "home").mkdir()
    environment = {"HOME": str(home), "PATH": os.defpath}  # Some dependencies disable telemetry if `CI` is set.

    def run_traced(line):
        process = subprocess.run(
            [*strace, WINCE_EXECUTABLE, *line.split()], capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        assert process.returncode == 0 or "not promoted" in process.stderr, process.stderr
        return process.stdout

    class TracedServer(Server):
        launcher = (
            "env",
            "-i",
            *(f"{name}={value}" for name, value in environment.items()),
            strace[0],
            "-D",
            *strace[1:],
        )

    (media_directory := tmp_path / "media").mkdir()
    shutil.copy(negative_photo, media_directory / "cow.jpg")
    with TracedServer(tmp_path / "wince-data") as server:
        run_traced(f"batch media --server {server.grpc_address} --key {server.key}")
        run_traced("assess media --overlay-dir overlays")
        for line in choose_size([], iter_all_commands(public_data, tmp_path)):
            run_traced(line)
    assert '127.0.0.1"' in trace.read_text()
    assert find_external_calls(trace) == []


def write_keypoint_labels(image_paths, output_directory):
    """Write a COCO export whose labels are the sheep bundle's own predictions."""
    assessor, images, annotations = Assessor("sheep"), [], []
    output_directory.mkdir()
    for index, path in enumerate(image_paths):
        shutil.copy(path, output_directory)
        result = assessor.assess(path).result
        left, top, right, bottom = result.face.box
        keypoints = [value for point in result.face.keypoints for value in (point.x, point.y, 2)]
        box = [left, top, right - left, bottom - top]
        images.append({"id": index, "file_name": path.name, "width": result.media.width, "height": result.media.height})
        annotations.append({"image_id": index, "category_id": 1, "bbox": box, "keypoints": keypoints})
    categories = [{"id": 1, "name": "sheep", "keypoints": assessor.manifest.skeleton.keypoints}]
    content = {"categories": categories, "images": images, "annotations": annotations}
    (output_directory / "train.json").write_text(json.dumps(content))


def iter_all_commands(public_data, directory):
    rows = (public_data / "sheep/labels.csv").read_text().splitlines()[:150]
    shutil.copytree(public_data / "sheep/faces", directory / "sheep/faces")
    (directory / "sheep/labels.csv").write_text("\n".join(rows))
    write_keypoint_labels([public_data / f"sheep/faces/{name}.jpg" for name in ("0010", "0029")], directory / "labels")
    yield from [
        "assess media --runtime torch",
        "watch media/cow.jpg",
        "keys create --farm A --role vet",
        "keys invite --farm A --role vet --url https://wince.invalid",
        "keys list",
        "dataset export exported",
        "dataset check sheep --species sheep",
        "train face labels --species sheep --steps 2",
        "train pain sheep --species sheep --out ours",
        "evaluate sheep --model ours --seeds 1",
        "bundle verify",
        "bundle promote ours --dataset sheep",
        "bundle list",
        "bundle rescore",
        "bundle archive",
        "scales list",
        f"scales analyse {public_data}/scores/bulls.csv",
    ]
