"""Detection of camera and recorder streams. This module imports no decoder, so the gateway may use it.

Other detectors take MJPEG for a photo, and FFmpeg's probe lets a file's suffix override a stream's content.
"""

import re
from typing import Literal

from wince.media.containers.jpeg import Content, is_mjpeg_stream

StreamFormat = Literal["mjpeg", "h264", "hevc", "dhav"]  # FFmpeg's names

# A start code, then a parameter set, delimiter or SEI. The lookahead excludes an MP4 box with a like size field.
SIGNATURES: dict[StreamFormat, re.Pattern[bytes]] = {
    "h264": re.compile(rb"\0{2,3}\x01[\x06\x09\x27\x47\x67](?![a-z]{4})"),
    "hevc": re.compile(rb"\0{2,3}\x01[\x40\x42\x46\x4e]\x01"),
    "dhav": re.compile(rb"DHAV|DAHUA"),
}


def detect_stream_format(content: Content) -> StreamFormat | None:
    """Return the format of the file that starts with `content`, or None if it is none of these."""
    if is_mjpeg_stream(content):
        return "mjpeg"
    return next((name for name, pattern in SIGNATURES.items() if pattern.match(content)), None)
