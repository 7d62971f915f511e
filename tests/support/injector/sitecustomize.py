"""Wraps `Assessor.assess` in worker processes. `support.faults.FaultInjector` enables and controls it."""

import os
import sys
import time
from pathlib import Path


def wrap_assess(directory):
    from wince.assessor import Assessor
    from wince.runtime.session import DeviceError

    original_assess = Assessor.assess

    def record_event(name, assessor):
        with (directory / name).open("a") as file:
            print(os.getpid(), id(assessor), file=file)

    def assess(self, path, progress=None, **options):
        with Path(path).open("rb") as file:
            file.seek(max(0, Path(path).stat().st_size - 16))
            trailer = file.read()
        for error_type in (DeviceError, RuntimeError):
            if (directory / error_type.__name__).exists():
                record_event("raised", self)
                raise error_type("CUDA error: unspecified launch failure")
        if trailer.endswith(b"<abort>"):
            os.abort()
        if trailer.endswith(b"<device error>"):
            raise DeviceError("CUDA out of memory")
        if trailer.endswith(b"<block>"):
            record_event("blocked", self)
            try:
                while not (directory / "release").exists():
                    progress(0)
                    time.sleep(0.05)
            finally:
                record_event("unblocked", self)
        return original_assess(self, path, progress, **options)

    Assessor.assess = assess


if "--multiprocessing-fork" in sys.orig_argv or "--sock-type" in sys.orig_argv:
    wrap_assess(Path(os.environ["FAULT_DIRECTORY"]))
