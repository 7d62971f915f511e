"""Directories for farms' data."""

from pathlib import Path


def create_private_directory(directory: Path) -> Path:
    """Create `directory` with mode 0700 unless it exists, and return its absolute path."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory.absolute()
