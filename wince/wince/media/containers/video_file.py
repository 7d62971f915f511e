"""Opening of a video file with FFmpeg, restricted to the formats that Wince reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard

from wince.errors import WinceError
from wince.media.containers.tracks import select_main_stream

# Playlists and the like refer to other files and URLs, so only these demuxers are allowed.
VIDEO_DEMUXERS = "mov,matroska,avi,mpeg,mpegts,asf,flv,gif,apng,webp_anim,dhav,h264,hevc,mjpeg"
AUDIO_DEMUXERS = "mp3,wav,ogg,aac,flac,amr"  # Opened in order to report `no_video`.
# PyAV 18 raises on metadata that is not UTF-8 unless it gets this argument. PyAV 19 accepts such metadata without it.
METADATA_ARGUMENTS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def build_damage_error() -> WinceError:
    return WinceError("damaged_media", "The clip is damaged: some of its frames could not be decoded.")


class VideoFile:
    """A file and its main video stream. `demuxer` is an FFmpeg format name, or None to probe for it."""

    def __init__(self, path: Path, demuxer: str | None = None) -> None:
        self.path, self._demuxer = path, demuxer
        with self._open_container(probe_frames=False) as container:
            self._stream_index = select_main_stream(container).index
            # FFmpeg decodes a few frames on opening to learn their order. MP4 and MOV give that in their index.
            self.needs_probe = "mov" not in container.format.name

    @contextmanager
    def open_stream(self, probe_frames: bool, **open_arguments: Any) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        """Open the file at its start, with all other streams discarded. `open_arguments` are passed to `av.open`."""
        with self._open_container(probe_frames, **open_arguments) as container:
            for other_stream in container.streams:
                if other_stream.index != self._stream_index:
                    other_stream.discard = Discard.all
            yield container, next(stream for stream in container.streams.video if stream.index == self._stream_index)

    @contextmanager
    def _open_container(self, probe_frames: bool, **open_arguments: Any) -> Iterator[InputContainer]:
        """Convert FFmpeg's errors, including those raised in the caller's block, to `WinceError`."""
        try:
            container = av.open(
                f"file:{self.path}",
                "r",
                self._demuxer,
                options={} if probe_frames else {"skip_frame": "all"},
                container_options={
                    "format_whitelist": f"{VIDEO_DEMUXERS},{AUDIO_DEMUXERS}",
                    "protocol_whitelist": "file",
                },
                **METADATA_ARGUMENTS,
                **open_arguments,
            )
        except av.FFmpegError as error:
            raise WinceError(
                "unsupported_media", "The file is not a photo or video in a format that Wince reads, or it is damaged."
            ) from error
        try:
            with container:
                yield container
        except av.FFmpegError as error:
            raise build_damage_error() from error
