"""Selection of the subject among the tracked animals, and of its evidence frames."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

import numpy as np

from wince.media.frame import Frame
from wince.pose.tracker import Neighbours, TrackedDetection
from wince.schemas.skeleton import FaceClass
from wince.tasks.facial_pain.classifiers.protocol import FramePrediction

COMPETING_FRACTION = 0.5
CONCURRENT_FRACTION = 0.2  # A face counts as beside the subject if it is there in this fraction of its frames.
MIN_OTHER_TRACK_FRAMES = 15

EvidenceCriterion = Literal["positive", "negative", "clearest"]


@dataclass(frozen=True)
class EvidenceFrame:
    frame: Frame
    prediction: FramePrediction


@dataclass(frozen=True)
class Subject:
    """The animal that a result is about."""

    predictions: list[FramePrediction]  # one per frame; `no_face` where another animal was tracked
    evidence_frames: dict[EvidenceCriterion, EvidenceFrame]
    is_ambiguous: bool  # Another animal was about as prominent, in the same frames or in others.
    has_uncleared_other: bool  # Another track was positive, or a head of similar size was in view and not scored.
    other_face_count: int


class SubjectSelector:
    """Accumulates the predictions for one photo or clip. A frame whose score exceeds `frame_threshold` is positive."""

    def __init__(self, frame_threshold: float) -> None:
        self._frame_threshold = frame_threshold
        self._predictions: list[FramePrediction] = []
        # All by track id.
        self._positive_counts = Counter[int]()
        self._presence: dict[int, float] = defaultdict(float)
        self._best_frames: dict[int, dict[EvidenceCriterion, tuple[tuple[float, ...], EvidenceFrame]]] = {}

    def add_frames(self, detections: list[TrackedDetection], predictions: list[FramePrediction]) -> None:
        """Add the next frames, in time order."""
        for detection, prediction in zip(detections, predictions, strict=True):
            self._predictions.append(prediction)
            self._positive_counts[prediction.track_id] += int(prediction.score > self._frame_threshold)
            # A fully scored frame weighs ten times as much as one that only has a face.
            self._presence[prediction.track_id] += 1.0 if not prediction.reason else 0.1 if prediction.face else 0.0
            self._update_best_frames(detection.frame, prediction)

    def select_subject(self) -> Subject:
        """Return the track with the highest presence. At least one frame must have been added."""
        subject_id = self._get_leading_track_id()
        predictions = [
            prediction if prediction.track_id == subject_id else _mask_prediction(prediction)
            for prediction in self._predictions
        ]
        neighbours = pool_neighbours([prediction.neighbours for prediction in predictions if prediction.face])
        near_frame_counts = Counter(prediction.track_id for prediction in self._predictions if _is_near(prediction))
        subject_frame_count = near_frame_counts.pop(subject_id, 0)
        has_competing_track = 0 < COMPETING_FRACTION * subject_frame_count <= max(near_frame_counts.values(), default=0)
        other_track_count = sum(count >= MIN_OTHER_TRACK_FRAMES for count in near_frame_counts.values())
        has_positive_other_track = any(
            track_id != subject_id and count >= MIN_OTHER_TRACK_FRAMES
            for track_id, count in self._positive_counts.items()
        )
        return Subject(
            predictions=predictions,
            evidence_frames={criterion: frame for criterion, (_, frame) in self._best_frames[subject_id].items()},
            is_ambiguous=has_competing_track or neighbours.has_competitor,
            has_uncleared_other=has_positive_other_track or neighbours.has_similar_size,
            other_face_count=max(neighbours.count, other_track_count),
        )

    def _update_best_frames(self, frame: Frame, prediction: FramePrediction) -> None:
        face = prediction.face
        completeness = (float(face is not None), float(not prediction.reason), float(not math.isnan(prediction.score)))
        visibility = face.confidence * fmean(face.point_confidence.tolist()) * face.size if face else 0.0
        confidence = face.confidence if face else 0.0
        score = 0.0 if math.isnan(prediction.score) else float(prediction.score)
        values: dict[EvidenceCriterion, float] = {
            "positive": score + 0.2 * confidence,
            "negative": visibility * (1 - score),
            "clearest": visibility,
        }
        best_frames = self._best_frames.setdefault(prediction.track_id, {})
        for criterion, value in values.items():
            if criterion not in best_frames or (*completeness, value) > best_frames[criterion][0]:
                best_frames[criterion] = (*completeness, value), EvidenceFrame(frame, prediction)
        # Frames are large, so only those of the leading track and the current track are kept.
        for track_id in set(self._best_frames) - {self._get_leading_track_id(), prediction.track_id}:
            del self._best_frames[track_id]

    def _get_leading_track_id(self) -> int:
        return max(self._presence, key=self._presence.__getitem__)


def pool_neighbours(frames: list[Neighbours]) -> Neighbours:
    """Return the neighbours of a whole photo or clip, from those in each of its `frames`."""
    counts = [frame.count for frame in frames] or [0]
    return Neighbours(
        count=int(np.quantile(counts, 1 - CONCURRENT_FRACTION, method="higher")),
        has_similar_size=sum(frame.has_similar_size for frame in frames) > CONCURRENT_FRACTION * len(frames),
        has_competitor=sum(frame.has_competitor for frame in frames) > COMPETING_FRACTION * len(frames),
    )


def _mask_prediction(prediction: FramePrediction) -> FramePrediction:
    """Return `prediction` as that of a frame without a face. Multiplying by NaN keeps shapes and dtypes."""
    signs, logits, score = prediction.signs * np.nan, prediction.logits * np.nan, prediction.score * np.nan
    return replace(prediction, face=None, reason="no_face", signs=signs, logits=logits, score=score)


def _is_near(prediction: FramePrediction) -> bool:
    face = prediction.face
    return face is not None and face.face_class == FaceClass.FACE and prediction.reason != "too_far"
