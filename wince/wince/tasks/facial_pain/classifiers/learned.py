"""The classifier that `wince train pain` fits by default: an appearance logit and a motion logit for each region."""

import numpy as np

from wince.geometry import FloatArray
from wince.pose.tracker import TrackedDetection
from wince.runtime.session import Session
from wince.schemas.manifest import ClassifierConfig
from wince.tasks.facial_pain.classifiers.pooling import (
    MAX_SIGN,
    NEUTRAL_SCORE,
    compute_score_quantile,
    convert_logits_to_score,
    pool_with_attention,
    sigmoid,
    sum_frame_logits,
)
from wince.tasks.facial_pain.classifiers.protocol import FramePrediction, MediaScores
from wince.tasks.facial_pain.frame_buffer import FrameBuffer
from wince.tasks.facial_pain.region_encoder import FrameEncoding


def build_classifier_inputs(encodings: list[FrameEncoding]) -> FloatArray:
    """Return (frame_count, region_count, feature_count + 1): each region's features, then its sign or NaN."""
    return np.array([np.column_stack([encoding.features, encoding.signs]) for encoding in encodings], np.float32)


def predict_logits(
    session: Session, detections: list[TrackedDetection], inputs: FloatArray, buffer: FrameBuffer
) -> FloatArray:
    """Run `session` on windows of `inputs`, shape (frame_count, input_count, size).

    Returns logits, shape (frame_count, input_count, 2), which are NaN where an input's last value is NaN.
    """
    valid_mask = ~np.isnan(inputs[..., -1])
    logits = session.run_batch(buffer.build_windows(detections, inputs, valid_mask))
    return np.where(valid_mask[..., None], logits, np.nan)


class LearnedClassifier:
    """A `PainClassifier` whose logits also replace the signs of the temporal network."""

    def __init__(self, session: Session, config: ClassifierConfig, pain_ratio: float) -> None:
        self._session, self._config, self._pain_ratio = session, config, pain_ratio

    def predict_frames(
        self, detections: list[TrackedDetection], encodings: list[FrameEncoding], buffer: FrameBuffer
    ) -> list[FramePrediction]:
        logits = predict_logits(self._session, detections, build_classifier_inputs(encodings), buffer)
        signs, scores = MAX_SIGN * convert_logits_to_score(logits.sum(-1)), sigmoid(sum_frame_logits(logits))
        return [
            FramePrediction.from_detection(detection, encoding.reason, signs[index], logits[index], scores[index])
            for index, (detection, encoding) in enumerate(zip(detections, encodings, strict=True))
        ]

    def score_media(self, predictions: list[FramePrediction]) -> MediaScores:
        logits = np.array([prediction.logits for prediction in predictions])
        score = self._compute_score(logits)
        region_scores: list[float | None] = [None] * logits.shape[1]
        contributions = region_scores.copy()
        for index in range(logits.shape[1]):
            if score is not None and (region_logit := self._pool_logits(logits[:, [index]])) is not None:
                region_scores[index] = float(convert_logits_to_score(np.array(region_logit)))
                ablated_score = self._compute_score(np.delete(logits, index, 1))
                contributions[index] = score - (NEUTRAL_SCORE if ablated_score is None else ablated_score)
        signs = np.array([prediction.signs for prediction in predictions])
        return MediaScores(score, region_scores, contributions, signs)

    def score_stills(self, windows: FloatArray, signs: FloatArray) -> FloatArray:
        sign_windows = np.tile(signs[:, None, :, None], (1, windows.shape[1], 1, 1))
        return convert_logits_to_score(self._session.run_batch(np.concatenate([windows, sign_windows], -1)).sum(-1))

    def _compute_score(self, logits: FloatArray) -> float | None:
        return None if (logit := self._pool_logits(logits)) is None else float(sigmoid(np.array(logit)))

    def _pool_logits(self, logits: FloatArray) -> float | None:
        """Sum each region's mean appearance logit and attention-pooled motion logit.

        A classifier that was trained without clips has learned no pooling, and uses the pain-ratio quantile.
        """
        if "clip" not in self._config.kinds:
            return compute_score_quantile(sum_frame_logits(logits), self._pain_ratio)
        valid_logits = (region[~np.isnan(region[:, 0])] for region in logits.transpose(1, 0, 2))
        region_logits = [
            region[:, 0].mean() + pool_with_attention(region[:, 1], self._config.attention)
            for region in valid_logits
            if len(region)
        ]
        return float(sum(region_logits)) if region_logits else None
