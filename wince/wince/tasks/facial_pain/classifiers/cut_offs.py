"""The classifier of a bundle without a trained one: a logistic cut-off on the sum of the regions' signs."""

from itertools import compress

import numpy as np

from wince.geometry import FloatArray
from wince.pose.tracker import TrackedDetection
from wince.schemas.manifest import CutOff, Manifest, build_cut_off_key
from wince.tasks.facial_pain.classifiers.pooling import (
    MAX_SIGN,
    NEUTRAL_SCORE,
    compute_score_quantile,
    pool_region_signs,
    sigmoid,
)
from wince.tasks.facial_pain.classifiers.protocol import FramePrediction, MediaScores
from wince.tasks.facial_pain.frame_buffer import FrameBuffer
from wince.tasks.facial_pain.region_encoder import FrameEncoding

_NO_LOGITS = np.empty((0, 2))
_NO_CUT_OFF = CutOff(at=np.nan, slope=np.nan)


class CutOffClassifier:
    """A `PainClassifier`. `signs` is always (frame_count, region_count), with NaN where a region was not scored."""

    def __init__(self, manifest: Manifest) -> None:
        self._cut_offs, self._region_names = manifest.cut_offs, manifest.skeleton.region_names
        self._deciding_mask = np.array([name in manifest.deciding_regions for name in self._region_names])
        self._pain_ratio = manifest.verdict.pain_ratio

    def predict_frames(
        self, detections: list[TrackedDetection], encodings: list[FrameEncoding], buffer: FrameBuffer
    ) -> list[FramePrediction]:
        scores = self.score_signs(np.array([encoding.signs for encoding in encodings]))
        return [
            FramePrediction.from_detection(detection, encoding.reason, encoding.signs, _NO_LOGITS, score)
            for detection, encoding, score in zip(detections, encodings, scores, strict=True)
        ]

    def score_media(self, predictions: list[FramePrediction]) -> MediaScores:
        signs = np.array([prediction.signs for prediction in predictions])
        return MediaScores(
            score=compute_score_quantile(self.score_signs(signs), self._pain_ratio),
            region_scores=pool_region_signs(signs, self._pain_ratio),
            contributions=[self.compute_contribution(signs, index) for index in range(signs.shape[1])],
            deciding_signs=self.mask_signs(signs),
        )

    def score_stills(self, windows: FloatArray, signs: FloatArray) -> FloatArray:
        return signs / MAX_SIGN

    def mask_signs(self, signs: FloatArray) -> FloatArray:
        """Return `signs` with NaN for the regions that are not deciding."""
        return np.where(self._deciding_mask, signs, np.nan)

    def score_signs(self, signs: FloatArray) -> FloatArray:
        """Return each frame's score by the cut-off for its scored deciding regions, or NaN if there is none."""
        signs = self.mask_signs(signs)
        keys = (build_cut_off_key(compress(self._region_names, mask)) for mask in (~np.isnan(signs)).tolist())
        cut_offs = [self._cut_offs.get(key, _NO_CUT_OFF) for key in keys]
        midpoints, slopes = np.array([(cut_off.at, cut_off.slope) for cut_off in cut_offs]).T
        return sigmoid(slopes * (np.nansum(signs, axis=1) - midpoints))

    def compute_contribution(self, signs: FloatArray, region_index: int) -> float | None:
        """Return the pooled score minus that without the region, or None if the region or the face is unscored."""
        frame_scores = self.score_signs(signs)
        score = compute_score_quantile(frame_scores, self._pain_ratio)
        if score is None or np.isnan(signs[:, region_index]).all():
            return None
        ablated_signs = signs[~np.isnan(frame_scores)]
        ablated_signs[:, region_index] = np.nan
        ablated_scores = np.nan_to_num(self.score_signs(ablated_signs), nan=NEUTRAL_SCORE)
        return score - (compute_score_quantile(ablated_scores, self._pain_ratio) or 0.0)
