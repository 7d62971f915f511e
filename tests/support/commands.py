"""Run external programs."""

import os
import shutil
import subprocess

import pytest

from support.paths import WINCE_EXECUTABLE


def require_program(name):
    """Return the path of executable `name`, or skip the test."""
    return shutil.which(name) or pytest.skip(f"needs the {name} command")


def run_wince(*arguments, cwd=None, **variables):
    """Run the installed `wince` command, with `variables` added to its environment."""
    command = [WINCE_EXECUTABLE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=200, env=os.environ | variables)


def run_ffmpeg(*arguments):
    """Run the system's ffmpeg, which is independent of PyAV's build. Returns the last argument, the output path."""
    command = [require_program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    return arguments[-1]
