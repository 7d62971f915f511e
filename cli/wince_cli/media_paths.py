"""Expand path arguments into the media files to assess, and report the files that are skipped."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from wince_cli.overlay_writer import is_overlay_output
from wince_cli.terminal import sanitize_text

PHOTO_EXTENSIONS = "jpg jpeg jpe jfif mpo heic heif hif avif png apng webp tif tiff bmp gif"
CLIP_EXTENSIONS = "mp4 m4v mov qt 3gp 3g2 webm mkv avi mpg mpeg mts m2ts ts wmv asf flv"
STREAM_EXTENSIONS = "mjpeg mjpg h264 264 avc h265 265 hevc dav"
MEDIA_SUFFIXES = {f".{extension}" for extension in f"{PHOTO_EXTENSIONS} {CLIP_EXTENSIONS} {STREAM_EXTENSIONS}".split()}

is_directory = os.path.isdir  # `Path.is_dir` raises if permission is denied.


def expand_paths(paths: list[Path]) -> Iterator[Path]:
    """Replace each directory with its media files. One that has none is kept, so that the caller reports it."""
    for path in paths:
        yield from (list(iter_media_paths(path)) if is_directory(path) else []) or [path]


def iter_media_paths(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` that have a media suffix or none, sorted. Report the others on stderr."""
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        _report_skipped(directory, error.strerror or "unreadable")
        return
    derived_counts = Counter[str]()
    for path in paths:
        if path.name.startswith("._"):
            derived_counts["macOS metadata"] += 1
        elif path.name.startswith("."):
            _report_skipped(path, "hidden")
        elif is_directory(path) and path.is_symlink():
            _report_skipped(path, "a link to a directory")
        elif is_directory(path):
            yield from iter_media_paths(path)
        elif is_overlay_output(path):
            derived_counts["output of --overlay-dir"] += 1
        elif path.suffix and path.suffix.lower() not in MEDIA_SUFFIXES:
            _report_skipped(path, "not a photo or video extension")
        else:
            yield path
    for reason, file_count in derived_counts.items():
        _report_skipped(directory, reason, prefix=f"{file_count} file(s) in ")


def _report_skipped(path: Path, reason: str, prefix: str = "") -> None:
    print(f"wince: skipped {prefix}{sanitize_text(str(path))}: {reason}", file=sys.stderr)
