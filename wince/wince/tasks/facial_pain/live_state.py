"""The state of a live stream, as a message that any worker can continue from."""

import math
from typing import Self

from pydantic import BaseModel, Field

from wince.pose.tracker import TrackerState
from wince.tasks.facial_pain.frame_buffer import FrameHistory


class LiveState(BaseModel, extra="forbid", ser_json_inf_nan="strings"):
    """What the pipeline carries from one live frame to the next."""

    tracker: TrackerState = Field(default_factory=TrackerState)
    embedding_history: FrameHistory = {}
    classifier_history: FrameHistory = {}
    time_s: float = -math.inf  # of the latest frame
    bundle_hashes: dict[str, str] = {}  # `Manifest.sha256` of the bundle that scored it

    @classmethod
    def from_bytes(cls, content: bytes | None) -> Self:
        """Parse the output of `to_bytes`, or raise `ValueError`. Empty `content` gives the state of a new stream."""
        return cls.model_validate_json(content) if content else cls()

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    def begin_frame(self, time_s: float, bundle_hashes: dict[str, str]) -> None:
        """Record the next frame's `time_s` and `bundle_hashes`.

        The state is reset if the time decreases, as after a camera restart, or if the bundle changes, because its
        keypoints and features may have other shapes.
        """
        if time_s < self.time_s or bundle_hashes != self.bundle_hashes:
            self.tracker, self.embedding_history, self.classifier_history = TrackerState(), {}, {}
        self.time_s, self.bundle_hashes = time_s, bundle_hashes
