"""The interface of a pain classifier, and its outputs."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from wince.geometry import FloatArray
from wince.pose.face import Face
from wince.pose.tracker import Neighbours, TrackedDetection
from wince.schemas.result import ReasonCode
from wince.tasks.facial_pain.frame_buffer import FrameBuffer
from wince.tasks.facial_pain.region_encoder import FrameEncoding


@dataclass(frozen=True)
class FramePrediction:
    """What is kept of each frame: no pixels and no features. NaN marks a value that was not scored."""

    time_s: float
    face: Face | None
    track_id: int
    neighbours: Neighbours
    reason: ReasonCode | None  # why a required region was not scored
    signs: FloatArray  # (region_count,), in [0, 2]
    logits: FloatArray  # (input_count, 2), for appearance and motion; empty for the cut-offs
    score: float | np.floating  # in [0, 1]

    @classmethod
    def from_detection(
        cls, detection: TrackedDetection, reason: ReasonCode | None, signs: FloatArray, logits: FloatArray, score: float
    ) -> Self:
        tracking = detection.face, detection.track_id, detection.neighbours
        return cls(detection.frame.time_s, *tracking, reason, signs, logits, score)


@dataclass(frozen=True)
class MediaScores:
    """The scores of a whole photo or clip. None or NaN marks a value that was not scored."""

    score: float | None  # in [0, 1]
    region_scores: list[float | None]  # in [0, 1], in skeleton order
    contributions: list[float | None]  # `score` minus the score without each region
    deciding_signs: FloatArray  # (frame_count, region_count): the signs that the verdict may use


class PainClassifier(Protocol):
    """Computes scores. `wince.tasks.facial_pain.verdict` turns them into a verdict."""

    def predict_frames(
        self, detections: list[TrackedDetection], encodings: list[FrameEncoding], buffer: FrameBuffer
    ) -> list[FramePrediction]:
        """Return a prediction for each frame. `buffer` carries the classifier's inputs between consecutive calls."""

    def score_media(self, predictions: list[FramePrediction]) -> MediaScores:
        """Pool the `predictions` for all frames of one photo or clip."""

    def score_stills(self, windows: FloatArray, signs: FloatArray) -> FloatArray:
        """Return region scores in [0, 1], shape (n, region_count), for the output of `RegionEncoder.encode_stills`."""
