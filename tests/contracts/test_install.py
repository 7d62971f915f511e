"""Install Wince as users do, and run it outside the repository."""

import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from support.media import create_test_image, write_clip
from support.paths import REPOSITORY_ROOT

# Records and blocks any network access from Python, in the command or in its worker.
NETWORK_BLOCKER = """
import sys
def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        open("network-use", "a").write(event)
        raise OSError("no network")
sys.addaudithook(block_network)
"""
# Serve a partial clone, as a git host does. Otherwise git spends 15 s compressing every past version of the weights.
GIT_CONFIG = """
[include]
path = ~/.gitconfig
[uploadpack]
allowFilter = true
[pack]
window = 0
[core]
compression = 0
"""


def run_checked(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr[-3000:] + process.stdout[-1000:]
    return process.stdout


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    run_checked(sys.executable, "-m", "venv", "--without-pip", directory := tmp_path_factory.mktemp("venv"))
    return directory / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_unconstrained_install_assesses_media_offline_without_torch(bin_directory, tmp_path, monkeypatch, source):
    """No constraints file is passed, so this fails when a dependency's newest allowed release is incompatible."""
    (tmp_path / "gitconfig").write_text(GIT_CONFIG)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    pip = sys.executable, "-m", "pip", "--python", bin_directory / "python"
    if source == "wheel":
        run_checked(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, REPOSITORY_ROOT)
    requirement = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{REPOSITORY_ROOT.as_uri()}"
    run_checked(*pip, "uninstall", "--yes", "wince")
    run_checked(*pip, "install", "--no-compile", requirement)
    assert "torch" not in run_checked(*pip, "list")

    (media_directory := tmp_path / "media").mkdir()
    Image.fromarray(create_test_image()).save(media_directory / "a.jpg")
    write_clip(media_directory / "b.mp4", [create_test_image()] * 5)
    (tmp_path / "sitecustomize.py").write_text(NETWORK_BLOCKER)
    (home := tmp_path / "home").mkdir()
    # A minimal environment, because some dependencies disable their telemetry when `CI` is set.
    environment = {"HOME": str(home), "PYTHONPATH": str(tmp_path), "PATH": os.defpath}

    def run_installed_command(line):
        return run_checked(bin_directory / "wince", *line.split(), cwd=tmp_path, env=environment)

    results = map(json.loads, run_installed_command("assess media --json --overlay-dir overlays").splitlines())
    assert [(result["media"]["kind"], result["reasons"][0]["code"]) for result in results] == [
        ("photo", "no_face"),
        ("clip", "no_face"),
    ]
    assert (tmp_path / "overlays/b.mp4.overlay.mp4").stat().st_size > 0
    assert run_installed_command("keys create --farm A --role vet").startswith("wince_")
    assert run_installed_command("bundle verify").count("is whole") == 2
    assert "Feline" in run_installed_command("scales list")
    for name in ("index.html", "pages/capture.js", "lib/api.js"):
        assert list(bin_directory.parent.glob(f"lib/*/site-packages/wince_api/web/app/{name}"))
    assert not (tmp_path / "network-use").exists()
    assert not list(home.iterdir())
