"""The stage from tracked faces to each region's features and sign: crops, the encoder, then the temporal network."""

from dataclasses import dataclass

import numpy as np

from wince.geometry import BoolArray, FloatArray, UInt8Image
from wince.pose.alignment import FaceAligner
from wince.pose.tracker import TrackedDetection
from wince.runtime.session import NetworkSessions
from wince.schemas.manifest import DEFAULT_MIN_CLARITY, Manifest
from wince.schemas.result import MediaKind, ReasonCode
from wince.tasks.facial_pain.frame_buffer import FrameBuffer
from wince.tasks.facial_pain.quality import diagnose_unscored_regions, list_rejection_reasons

# Arguments of `RotatedCrop.apply_jitter`. A photo averages over these, as a clip does over its frames.
PHOTO_JITTERS = [
    (0.0, 0.0, 0.0, 0.0),
    (0.04, 0.04, 0.08, 0.08),
    (-0.04, 0.04, -0.08, 0.08),
    (0.04, -0.04, -0.08, -0.08),
    (-0.04, -0.04, 0.08, -0.08),
]


@dataclass(frozen=True)
class FrameEncoding:
    """The regions of one frame."""

    signs: FloatArray  # (region_count,), in [0, 2], or NaN if the region was not scored
    features: FloatArray  # (region_count, feature_count), meaningful only where `signs` is not NaN
    reason: ReasonCode | None  # why a required region was not scored


class RegionEncoder:
    """Runs the encoder and the temporal network of `sessions`."""

    def __init__(self, manifest: Manifest, sessions: NetworkSessions, aligner: FaceAligner) -> None:
        self._manifest, self._sessions, self._aligner = manifest, sessions, aligner
        regions = manifest.skeleton.regions
        self._region_count = len(regions)
        self._required_mask = np.array(manifest.skeleton.required_mask)
        min_clarity = np.array([manifest.quality.min_clarity.get(name, DEFAULT_MIN_CLARITY) for name in regions])
        self._min_part_clarity = min_clarity[aligner.part_regions]

    def encode_frames(
        self, detections: list[TrackedDetection], kind: MediaKind, buffer: FrameBuffer
    ) -> list[FrameEncoding]:
        """Return an encoding for each of `detections`. `buffer` carries the embeddings between consecutive calls."""
        aligner, thresholds = self._aligner, self._manifest.quality
        confidences = np.zeros((len(detections), len(aligner.skeleton.keypoints)))
        points_xy = np.zeros((*confidences.shape, 2))
        for index, detection in enumerate(detections):
            if detection.face:
                points_xy[index], confidences[index] = detection.face.points_xy, detection.face.point_confidence
        reasons = list_rejection_reasons(
            detections, aligner.compute_head_length(points_xy), self._sessions.cropper, thresholds
        )
        visible_parts = aligner.get_visible_parts(confidences) & np.array([[not reason] for reason in reasons])

        signs = np.full((len(detections), self._region_count), np.nan)
        features: FloatArray = np.zeros((*signs.shape, self._manifest.feature_count), np.float32)
        if visible_parts.any():
            features, valid_mask = self._encode_parts(detections, points_xy, visible_parts, kind)
            windows = buffer.build_windows(detections, features[..., : self._manifest.embedding_size], valid_mask)
            signs[valid_mask] = self._sessions.temporal.run_batch(windows)[valid_mask]

        required_visible = (visible_parts @ aligner.region_part_mask.T)[:, self._required_mask]
        required_valid = ~np.isnan(signs[:, self._required_mask])
        for index, detection in enumerate(detections):
            if detection.face and not reasons[index]:
                reasons[index] = diagnose_unscored_regions(
                    detection.face, detection.frame, required_visible[index], required_valid[index], thresholds
                )
        return [FrameEncoding(*fields) for fields in zip(signs, features, reasons, strict=True)]

    def encode_stills(self, crops: UInt8Image) -> tuple[FloatArray, FloatArray]:
        """Encode each of `crops`, shape (n, crop_px, crop_px, 3), as if it filled every frame and region of a window.

        Returns the features, shape (n, window_length, region_count, feature_count), and signs, (n, region_count).
        """
        features = self._sessions.encoder.run_batch(crops)[:, None, None, self._region_count :]
        windows = np.tile(features, (1, self._manifest.window_length, self._region_count, 1))
        embeddings = np.ascontiguousarray(windows[..., : self._manifest.embedding_size])
        return windows, self._sessions.temporal.run_batch(embeddings)

    def _encode_parts(
        self, detections: list[TrackedDetection], points_xy: FloatArray, visible_parts: BoolArray, kind: MediaKind
    ) -> tuple[FloatArray, BoolArray]:
        """Encode the `visible_parts`, shape (frame_count, part_count), of the faces at `points_xy`.

        Returns each region's features, which are the clarity-weighted mean of its parts, and whether it can be scored.
        """
        aligner, jitters = self._aligner, PHOTO_JITTERS if kind == "photo" else PHOTO_JITTERS[:1]
        size, parts = self._manifest.crop_px, aligner.locate_parts(points_xy)
        transforms = np.stack([parts.apply_jitter(*jitter).get_transform(size) for jitter in jitters], 2)[visible_parts]
        frames = [detections[index].frame for index in np.nonzero(visible_parts)[0].repeat(len(jitters)).tolist()]
        crops = self._sessions.cropper.crop_batch(frames, transforms.reshape(-1, 3, 3), size, size)
        outputs = self._sessions.encoder.run_batch(crops)
        part_outputs = np.zeros((*visible_parts.shape, outputs.shape[1]), np.float32)
        part_outputs[visible_parts] = outputs.reshape(-1, len(jitters), outputs.shape[1]).mean(1)
        clarity = part_outputs[:, np.arange(len(aligner.part_regions)), aligner.part_regions]
        weights = clarity[:, None, :] * aligner.region_part_mask
        features = weights @ part_outputs[..., self._region_count :] / np.maximum(weights.sum(-1, keepdims=True), 1e-6)
        return features, (visible_parts & (clarity >= self._min_part_clarity)) @ aligner.region_part_mask.T
