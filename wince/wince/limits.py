"""Upper limits on inputs."""

from pydantic import BaseModel

from wince.errors import WinceError

MAX_WAIT_S = 300  # for one long poll
MAX_LOOKUP_KEYS = 1000  # idempotency keys in one lookup
MAX_FRAME_RATE = 30  # frames sampled per second of real time


class Limits(BaseModel, frozen=True):
    """Each `check_` method raises `WinceError` if its arguments exceed the limit."""

    file_bytes: int = 4_000_000_000
    photo_pixels: int = 250_000_000
    photo_side_pixels: int = 65_535
    photo_file_bytes: int = 800_000_000
    photo_memory_bytes: int = 1_800_000_000
    frame_pixels: int = 8192 * 4352
    clip_seconds: float = 600
    clip_frames: int = 150_000

    def check_file_size(self, size_bytes: int) -> None:
        if size_bytes > self.file_bytes:
            raise WinceError(
                "file_too_large", f"The file is over the limit of {self.file_bytes / 1e6:,g} MB. Send a shorter clip."
            )

    def check_photo_size(self, width: int, height: int) -> None:
        _check_pixel_count("photo", width, height, self.photo_pixels)
        if max(width, height) > self.photo_side_pixels:
            message = f"The photo is {width} x {height}, over the limit of {self.photo_side_pixels:,} pixels on a side."
            raise WinceError("too_many_pixels", message)

    def check_photo_file_size(self, size_bytes: int) -> None:
        if size_bytes > self.photo_file_bytes:
            message = f"The photo is over the limit of {self.photo_file_bytes / 1e6:,g} MB. Send it as a JPEG."
            raise WinceError("file_too_large", message)

    def check_photo_memory(self, width: int, height: int, memory_bytes: int) -> None:
        if memory_bytes > self.photo_memory_bytes:
            raise WinceError(
                "too_many_pixels",
                f"The photo is {width} x {height}, which in its format takes {memory_bytes / 1e6:,.0f} MB to decode, "
                f"over the limit of {self.photo_memory_bytes / 1e6:,g} MB. Send it smaller, or as a baseline JPEG.",
            )

    def check_frame_size(self, width: int, height: int) -> None:
        _check_pixel_count("video", width, height, self.frame_pixels)

    def check_clip_length(self, duration_s: float, frame_count: int) -> None:
        if duration_s > self.clip_seconds or frame_count > self.clip_frames:
            raise WinceError(
                "clip_too_long",
                f"The clip is over the limit of {self.clip_seconds:g} seconds or {self.clip_frames:,} frames. "
                "Ten to thirty seconds is enough.",
            )


def _check_pixel_count(media_name: str, width: int, height: int, limit: int) -> None:
    if width * height > limit:
        raise WinceError(
            "too_many_pixels",
            f"The {media_name} is {width} x {height}, over the limit of {limit / 1e6:.3g} megapixels.",
        )


LIMITS = Limits()
