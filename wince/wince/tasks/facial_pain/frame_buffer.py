"""Sliding windows over per-frame features, as the LSTMs take them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wince.geometry import BoolArray, FloatArray
from wince.limits import MAX_FRAME_RATE
from wince.pose.arrays import SerializableArray
from wince.pose.tracker import TrackedDetection

# By input index: the time in seconds, track id and features of the latest frames, oldest first.
FrameHistory = dict[int, list[tuple[float, int, SerializableArray]]]


class FrameBuffer:
    """Keeps the last `window_length` frames of each input, such as a region. `history` is updated in place."""

    def __init__(self, window_length: int, slowdown: float, history: FrameHistory | None = None) -> None:
        self.window_length = window_length
        self._max_age_s = (window_length - 0.5) / MAX_FRAME_RATE * slowdown
        self._history = {} if history is None else history

    def add_frame(self, input_index: int, time_s: float, track_id: int, features: NDArray[Any]) -> list[NDArray[Any]]:
        """Append `features`, in time order, and return the `window_length` entries of the window that ends with it.

        Frames that are too old or of another track are left out, and the oldest remaining one is repeated as padding.
        """
        entries = self._history.setdefault(int(input_index), [])
        entries.append((time_s, track_id, features))
        del entries[: -self.window_length]
        window = [
            entry_features
            for entry_time_s, entry_track_id, entry_features in entries
            if time_s - entry_time_s < self._max_age_s and entry_track_id == track_id
        ]
        return [window[0]] * (self.window_length - len(window)) + window

    def build_windows(
        self, detections: list[TrackedDetection], inputs: FloatArray, valid_mask: BoolArray
    ) -> FloatArray:
        """Add `inputs`, shape (frame_count, input_count, size), where `valid_mask`, (frame_count, input_count), is set.

        Returns the windows, shape (frame_count, window_length, input_count, size), with zeros where it is not set.
        """
        windows = np.zeros((len(inputs), self.window_length, *inputs.shape[1:]), np.float32)
        for frame_index, input_index in np.argwhere(valid_mask).tolist():
            detection, features = detections[frame_index], inputs[frame_index, input_index]
            window = self.add_frame(input_index, detection.frame.time_s, detection.track_id, features)
            windows[frame_index, :, input_index] = window
        return windows


@dataclass(frozen=True)
class FrameBuffers:
    embeddings: FrameBuffer  # for the temporal network
    classifier_inputs: FrameBuffer  # for a trained classifier
