"""Opening of photos and clips. The type is detected from the content, not from the file name."""

import mmap
from pathlib import Path

from wince.errors import WinceError
from wince.limits import LIMITS, Limits
from wince.media.clip import Clip
from wince.media.containers.signatures import detect_stream_format
from wince.media.frame import Media
from wince.media.integrity import check_file_complete
from wince.media.photo import read_photo


def open_media(path: Path, limits: Limits = LIMITS) -> Media:
    """Open `path`. Raises `WinceError` unless it is a complete photo or clip within `limits`."""
    try:
        if not path.is_file():
            raise WinceError("unreadable_file", "There is no such file.")
        size = path.stat().st_size
        if size == 0:
            raise WinceError("empty_file", "The file is empty.")
        limits.check_file_size(size)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            check_file_complete(content)
            stream_format = detect_stream_format(content)
    except OSError as error:
        raise WinceError("unreadable_file", f"The file could not be read: {error.strerror}.") from error
    if stream_format:
        return Clip(path, limits, stream_format)
    return read_photo(path, limits) or Clip(path, limits)
