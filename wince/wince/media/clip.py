"""Streaming decoding of a clip's main video track."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from wince.errors import WinceError
from wince.limits import MAX_FRAME_RATE, Limits
from wince.media.containers.metadata import read_capture_time, read_slowdown
from wince.media.containers.timeline import MAX_LAG_S, TimestampConverter, scan_timeline
from wince.media.containers.tracks import get_pixel_count
from wince.media.containers.video_file import VideoFile, build_damage_error
from wince.media.frame import Frame, HwAccelFactory
from wince.media.integrity import build_truncation_error
from wince.media.prefetch import prefetch_items
from wince.media.yuv import DisplayTransform

TIMESTAMP_TOLERANCE_S = 0.012
MAX_LOST_FRACTION = 0.05
PREFETCH_PIXELS = 35_000_000


class Clip:
    """A video file, as `Media`. Raises `WinceError` if it is unsupported, truncated, damaged or over `limits`.

    The constructor demuxes every packet without decoding, so `frame_count` and `duration_s` do not rely on the header.
    `demuxer` is an FFmpeg format name, or None to probe for it.
    """

    kind: Literal["clip"] = "clip"

    def __init__(self, path: Path, limits: Limits, demuxer: str | None = None) -> None:
        self._file, self._limits = VideoFile(path, demuxer), limits
        with self._file.open_stream(probe_frames=False) as (container, stream):
            limits.check_frame_size(stream.codec_context.width, stream.codec_context.height)
            self._pixel_count = get_pixel_count(stream)
            self.captured_at = read_capture_time(container)
            self.slowdown = read_slowdown(container, stream)
            self._check_index(stream)
            self._timeline = scan_timeline(container, stream, limits)
            self._check_index(stream)  # A fragmented file's index grows as it is read.
        self.frame_count, self.duration_s = self._timeline.frame_count, self._timeline.duration_s
        if not self.frame_count:
            raise WinceError("no_video", "The clip has no frames.")

    def iter_frames(self, hwaccel_factory: HwAccelFactory | None = None) -> Generator[Frame]:
        depth = min(max(PREFETCH_PIXELS // max(self._pixel_count, 1), 2), 12)
        frames = self._sample_frames_in_hardware(hwaccel_factory) if hwaccel_factory else self._sample_frames(None)
        return prefetch_items(frames, depth)

    def _check_index(self, stream: av.VideoStream) -> None:
        size = self._file.path.stat().st_size
        if any(entry.pos + entry.size > size for entry in stream.index_entries[-32:]):
            raise build_truncation_error()

    def _sample_frames_in_hardware(self, hwaccel_factory: HwAccelFactory) -> Generator[Frame]:
        """If the hardware decoder fails, continue on the CPU, which alone decides whether the file is damaged."""
        last_time_s = -math.inf
        # PyAV raises `RuntimeError` for a codec without hardware support.
        with (
            suppress(WinceError, RuntimeError),
            hwaccel_factory(self._pixel_count) as hwaccel,
            closing(self._sample_frames(hwaccel)) as frames,
        ):
            for frame in frames:
                last_time_s = frame.time_s
                yield frame
            return
        yield from (frame for frame in self._sample_frames(None) if frame.time_s > last_time_s)

    def _sample_frames(self, hwaccel: HWAccel | None) -> Generator[Frame]:
        display_transform, next_sample_s = None, 0.0
        with self._file.open_stream(self._file.needs_probe, hwaccel=hwaccel) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = 1 if hwaccel else 0  # Each thread would take one of NVDEC's surfaces.
            for av_frame, time_s in self._decode_frames(container, stream, skip_invalid_packets=not hwaccel):
                if display_transform is None:
                    pixel_aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio
                    display_transform = DisplayTransform(av_frame, pixel_aspect)
                real_s = time_s / self.slowdown
                if real_s >= next_sample_s - TIMESTAMP_TOLERANCE_S:
                    next_sample_s = max(next_sample_s, real_s - MAX_LAG_S) + 1 / MAX_FRAME_RATE
                    yield display_transform.create_frame(av_frame, time_s)

    def _decode_frames(
        self, container: InputContainer, stream: av.VideoStream, skip_invalid_packets: bool
    ) -> Iterator[tuple[av.VideoFrame, float]]:
        converter, time_s = TimestampConverter(self._timeline.frame_interval_s), -1 / MAX_FRAME_RATE
        for packet in container.demux(stream):
            try:
                batch = stream.decode(packet)
            except av.InvalidDataError:
                if not skip_invalid_packets:
                    raise  # A hardware decoder also raises it for valid packets that it does not support.
                continue  # Counted below.
            for av_frame in batch:
                self._limits.check_frame_size(av_frame.width, av_frame.height)
                timestamp_s = None if av_frame.pts is None else av_frame.time
                time_s = max(converter.convert_timestamp(timestamp_s, av_frame.key_frame), time_s)
                yield av_frame, time_s
        slot_count = self._timeline.slot_count
        if not converter.slots or slot_count - len(converter.slots) > max(2, MAX_LOST_FRACTION * slot_count):
            raise build_damage_error()
