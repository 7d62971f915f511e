"""Real-time frames from a camera, a network stream or a file."""

import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from wince.errors import WinceError
from wince.media.frame import Frame, RgbFrame
from wince.media.loader import open_media
from wince.media.prefetch import prefetch_items


def iter_latest_frames(source: str) -> Iterator[Frame]:
    """Yield the newest frame of `source`: a camera index, a device path, a URL, or a file played in real time."""
    is_device = source.isdecimal() or "://" in source or Path(source).is_char_device()
    frames = _capture_frames(source) if is_device and not Path(source).is_file() else _play_file(Path(source))
    yield from prefetch_items(frames, 1, drop_stale=True)


def _play_file(path: Path) -> Generator[Frame]:
    media = open_media(path)
    start_time = time.monotonic()
    for frame in media.iter_frames():
        frame.time_s /= media.slowdown
        time.sleep(max(start_time + frame.time_s - time.monotonic(), 0))
        yield frame


def _capture_frames(source: str) -> Generator[Frame]:
    capture = cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source)
    start_time, frame_count = time.monotonic(), 0
    try:
        while (read_result := capture.read())[0]:
            frame_count += 1
            pixels = np.asarray(cv2.cvtColor(read_result[1], cv2.COLOR_BGR2RGB), np.uint8)
            yield replace(RgbFrame.from_pixels(pixels), time_s=time.monotonic() - start_time)
    finally:
        capture.release()
    raise WinceError("no_video", f"The camera or stream {'has stopped' if frame_count else 'could not be opened'}.")
