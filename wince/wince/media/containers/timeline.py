"""A video stream's frame count and duration, from its packets instead of its header."""

import math
from dataclasses import dataclass

import av
from av.container import InputContainer

from wince.limits import MAX_FRAME_RATE, Limits

MAX_LAG_S = 0.1  # Browser recordings have bursts of timestamps with gaps between them.
MAX_LAST_FRAME_S = 2.0  # Fragmented files may declare any duration for the last frame.
TIME_SLOT_S = 0.07
DEFAULT_FRAME_RATE = 25  # of a stream that has no timestamps and declares no plausible rate
MAX_DECLARED_FRAME_RATE = 240


@dataclass(frozen=True)
class Timeline:
    frame_count: int
    duration_s: float
    frame_interval_s: float  # between frames that have no timestamp
    slot_count: int  # of the time slots that hold a decodable packet


class TimestampConverter:
    """Converts timestamps to seconds since the first, continuing where concatenated recordings restart.

    A frame without a timestamp, as in an elementary stream, follows the latest one by `frame_interval_s`.
    """

    def __init__(self, frame_interval_s: float) -> None:
        self._frame_interval_s = frame_interval_s
        self._origin_s: float | None = None
        self._latest_s = -frame_interval_s
        self.slots: set[int] = set()  # Loss is measured in time slots, as not every packet has a frame.

    def convert_timestamp(self, timestamp_s: float | None, may_restart: bool) -> float:
        time_s = self._latest_s + self._frame_interval_s
        if timestamp_s is not None:
            if self._origin_s is None or (may_restart and timestamp_s - self._origin_s < self._latest_s - MAX_LAG_S):
                self._origin_s = timestamp_s - time_s
            time_s = timestamp_s - self._origin_s
        self._latest_s = max(self._latest_s, time_s)
        self.slots.add(int(time_s / TIME_SLOT_S))
        return time_s


def scan_timeline(container: InputContainer, stream: av.VideoStream, limits: Limits) -> Timeline:
    """Demux every packet of `stream` without decoding. Raises `WinceError` as soon as it exceeds `limits`."""
    is_elementary = bool(container.format.flags & av.format.Flags.no_timestamps.value)
    frame_interval_s = 1 / (_get_declared_rate(stream) if is_elementary else MAX_FRAME_RATE)
    frame_count, first_s, last_s, last_duration_s = 0, math.inf, -math.inf, 0.0
    time_base, converter, is_decodable = float(stream.time_base or 0), TimestampConverter(frame_interval_s), False
    for packet in container.demux(stream):
        is_decodable |= packet.is_keyframe  # A recorder's export may begin between two key frames.
        if not packet.size or packet.is_discard:
            continue
        frame_count += 1
        timestamp = packet.pts if packet.pts is not None else packet.dts
        if is_decodable and (timestamp is not None or is_elementary):
            timestamp_s = None if timestamp is None else timestamp * time_base
            time_s = converter.convert_timestamp(timestamp_s, may_restart=packet.is_keyframe)
            first_s = min(first_s, time_s)
            if time_s > last_s:
                last_s = time_s
                last_duration_s = frame_interval_s if is_elementary else (packet.duration or 0) * time_base
        limits.check_clip_length(last_s - first_s, frame_count)
    duration_s = max(last_s - first_s, 0) + min(last_duration_s, MAX_LAST_FRAME_S)
    return Timeline(frame_count, duration_s, frame_interval_s, len(converter.slots))


def _get_declared_rate(stream: av.VideoStream) -> float:
    frame_rate = float(stream.codec_context.framerate or 0)
    return frame_rate if 1 <= frame_rate <= MAX_DECLARED_FRAME_RATE else DEFAULT_FRAME_RATE
