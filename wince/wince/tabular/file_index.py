"""Lookup of the file that a table row names."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from wince.errors import WinceError

FILE_HEADINGS = ["file", "filename", "path"]


class FileIndex:
    """Indexes `files` by absolute path, by path relative to `directory`, and by file name."""

    def __init__(self, directory: Path, files: Iterable[Path]) -> None:
        self._directory = directory
        self._files_by_name: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            paths = file.relative_to(directory), file.name, file.absolute()
            for name in {_normalize_path(str(path)) for path in paths}:
                self._files_by_name[name].append(file)

    def find_file(self, name: str, line_number: int) -> Path:
        """Return the only file that matches `name`, or raise a `WinceError` that cites `line_number`."""
        matches = self._files_by_name[_normalize_path(name)]
        matches = [file for file in matches if file == self._directory / name] or matches
        if len(matches) != 1:
            raise WinceError(
                "bad_table", f"Line {line_number}: {len(matches) or 'no'} files in the directory are named `{name}`."
            )
        return matches[0]


def _normalize_path(name: str) -> str:
    """Remove the differences between operating systems: Unicode form, path separator and case."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").casefold()
