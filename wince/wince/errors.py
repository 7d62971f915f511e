"""Errors that a user can act on."""

from typing import Literal

ErrorCode = Literal[
    "unreadable_file",
    "empty_file",
    "unsupported_media",
    "no_video",
    "truncated_media",
    "damaged_media",
    "file_too_large",
    "too_many_pixels",
    "clip_too_long",
    "unknown_species",
    "bad_bundle",
    "bad_runtime",
    "bad_table",
    "bad_dataset",
    "bad_scale",
    "unknown_scale",
    "not_a_clip",
    "worker_failed",
]


class WinceError(Exception):
    """An error with a stable `code` for programs and a `message` for the user."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
