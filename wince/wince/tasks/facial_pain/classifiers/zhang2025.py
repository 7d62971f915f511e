"""The published recipe (Zhang et al. 2025): ImageNet features of axis-aligned region boxes, and one LSTM."""

import numpy as np

from wince.geometry import FloatArray, UInt8Image, clip_box, compute_bounding_box
from wince.media.frame import Frame
from wince.pose.alignment import FaceAligner
from wince.pose.face import Face
from wince.pose.tracker import TrackedDetection
from wince.runtime.session import Session
from wince.schemas.skeleton import FaceClass
from wince.tasks.facial_pain.classifiers.learned import predict_logits
from wince.tasks.facial_pain.classifiers.pooling import (
    MAX_SIGN,
    compute_score_quantile,
    pool_region_signs,
    sigmoid,
    sum_frame_logits,
)
from wince.tasks.facial_pain.classifiers.protocol import FramePrediction, MediaScores
from wince.tasks.facial_pain.frame_buffer import FrameBuffer
from wince.tasks.facial_pain.region_encoder import FrameEncoding

CROP_PX = 96
PADDING_PX = 10
MIN_FACE_CONFIDENCE = 0.5
FEATURES_PER_REGION = 1280


class Zhang2025Classifier:
    """A `PainClassifier` that scores the face as a whole. Region scores are those of the temporal network."""

    def __init__(self, session: Session, encoder: Session, aligner: FaceAligner, pain_ratio: float) -> None:
        self._session, self._encoder, self._aligner, self._pain_ratio = session, encoder, aligner, pain_ratio

    def predict_frames(
        self, detections: list[TrackedDetection], encodings: list[FrameEncoding], buffer: FrameBuffer
    ) -> list[FramePrediction]:
        inputs = encode_faces(self._encoder, self._aligner, detections)
        logits = predict_logits(self._session, detections, inputs, buffer)
        scores = sigmoid(sum_frame_logits(logits))
        return [
            FramePrediction.from_detection(detection, encoding.reason, encoding.signs, frame_logits, score)
            for detection, encoding, frame_logits, score in zip(detections, encodings, logits, scores, strict=True)
        ]

    def score_media(self, predictions: list[FramePrediction]) -> MediaScores:
        signs = np.array([prediction.signs for prediction in predictions])
        frame_logits = sum_frame_logits(np.array([prediction.logits for prediction in predictions]))
        logit = compute_score_quantile(frame_logits, self._pain_ratio)
        score = None if logit is None else float(sigmoid(np.array(logit)))
        return MediaScores(score, pool_region_signs(signs, self._pain_ratio), [None] * signs.shape[1], signs)

    def score_stills(self, windows: FloatArray, signs: FloatArray) -> FloatArray:
        return signs / MAX_SIGN


def encode_faces(encoder: Session, aligner: FaceAligner, detections: list[TrackedDetection]) -> FloatArray:
    """Return features, shape (frame_count, 1, FEATURES_PER_REGION * region_count), or NaN without a confident face."""
    features = np.full((len(detections), 1, FEATURES_PER_REGION * len(aligner.skeleton.regions)), np.nan, np.float32)
    for index, detection in enumerate(detections):
        if (face := detection.face) and face.face_class == FaceClass.FACE and face.confidence >= MIN_FACE_CONFIDENCE:
            features[index, 0] = encoder.run_batch(extract_region_crops(detection.frame, face, aligner)).ravel()
    return features


def extract_region_crops(frame: Frame, face: Face, aligner: FaceAligner) -> UInt8Image:
    """Return each region's padded bounding box, resized to a square: shape (region_count, CROP_PX, CROP_PX, 3)."""
    transforms = []
    for part_mask in aligner.region_part_mask:
        indices = np.concatenate([aligner.part_keypoints[part_index] for part_index in np.flatnonzero(part_mask)])
        box = compute_bounding_box(face.points_xy[indices]) + np.array([-1, -1, 1, 1]) * PADDING_PX
        left, top, right, bottom = clip_box(box, frame.width, frame.height)
        transform = np.diag([max(right - left, 1), max(bottom - top, 1), CROP_PX]) / CROP_PX
        transform[:2, 2] = left, top
        transforms.append(transform)
    return frame.sample_batch(np.array(transforms), CROP_PX, CROP_PX)
