"""Inject faults into the local workers and TorchServe's workers."""

import shutil
from contextlib import contextmanager
from pathlib import Path


class FaultInjector:
    """Affects the workers of any server that has `variables` in its environment."""

    def __init__(self, directory):
        self._directory = directory
        self.variables = {"PYTHONPATH": str(Path(__file__).with_name("injector")), "FAULT_DIRECTORY": str(directory)}

    def reset_state(self):
        shutil.rmtree(self._directory)
        self._directory.mkdir()

    @contextmanager
    def fail_device(self, error_type="DeviceError"):
        """Make every assessment raise `error_type`, in new processes too, until the block exits."""
        (flag := self._directory / error_type).touch()
        try:
            yield
        finally:
            flag.unlink()

    def mark_file(self, path, behaviour):
        """Return a copy of `path` whose assessment triggers `behaviour`: "abort", "device error" or "block"."""
        marked_path = self._directory / f"{behaviour}{path.suffix}"
        marked_path.write_bytes(path.read_bytes() + f"<{behaviour}>".encode())
        return marked_path

    def release_blocked_files(self):
        (self._directory / "release").touch()

    def list_events(self, name):
        """Return the pid and the assessor's id for each "raised", "blocked" or "unblocked" event."""
        path = self._directory / name
        return path.read_text().splitlines() if path.exists() else []
