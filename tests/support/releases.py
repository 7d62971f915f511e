"""Read the bundles that earlier releases shipped, from git history."""

import io
import subprocess
import tarfile

import pytest

from support.commands import require_program
from support.paths import REPOSITORY_ROOT

RELEASE_COMMITS = {"0.1.0": "bfec351", "0.2.0": "142e3ca"}


def extract_released_bundle(release, species, output_directory):
    """Extract the `species` bundle of `release` into `output_directory` and return that directory.

    Cattle bundles have manifest format 1, and the sheep bundle of 0.2.0 has format 2.
    """
    command = [require_program("git"), "archive", f"{RELEASE_COMMITS[release]}:model_store/{species}"]
    process = subprocess.run(command, capture_output=True, cwd=REPOSITORY_ROOT)
    if process.returncode:
        pytest.skip(f"needs commit {RELEASE_COMMITS[release]} in the git history: {process.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(process.stdout)) as archive:
        archive.extractall(output_directory, filter="data")
    return output_directory
