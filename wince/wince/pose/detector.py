"""Face detection: a scan of the whole frame, then refinement of each candidate in an upright crop."""

import math
from dataclasses import replace

import numpy as np

from wince.geometry import (
    FloatArray,
    RotatedCrop,
    compute_bounding_box,
    compute_iou,
    compute_overlap,
    is_inside_box,
    transform_box,
    transform_points,
)
from wince.media.frame import Frame
from wince.pose.alignment import FaceAligner
from wince.pose.face import AppearanceDescriptor, Face, interpolate_face
from wince.runtime.session import Session
from wince.schemas.skeleton import FaceClass

SCAN_SCALES = (1.0, 2.33)  # multiples of `input_px`: one for close-ups, one for smaller faces
STRIDE = 32
MIN_CANDIDATE_CONFIDENCE = 0.12
MAX_REFINED_CANDIDATES = 5
DUPLICATE_OVERLAP = 0.6
SATURATION_CONFIDENCE = 0.7  # Higher confidence adds no prominence.
KEYPOINT_OFFSET = 4 + len(FaceClass)  # in an anchor's values


class FaceDetector:
    """Runs the face network `session`, whose square input has the side `input_px`."""

    def __init__(self, session: Session, aligner: FaceAligner, input_px: int, min_confidence: float) -> None:
        self._session, self._aligner = session, aligner
        self._input_px, self._min_confidence = input_px, min_confidence

    def detect_faces(self, frame: Frame, excluded_face: Face | None = None) -> list[Face]:
        """Return the faces in `frame` that do not overlap `excluded_face`, by descending prominence."""
        candidates = sorted(self._scan_frame(frame), key=lambda face: -face.confidence)
        excluded = [excluded_face] if excluded_face else []
        candidates = sorted(_drop_duplicates(candidates, excluded), key=lambda face: -face.confidence * face.size**0.5)
        refined = [self._refine_candidate(frame, face) for face in candidates[:MAX_REFINED_CANDIDATES]]
        unrefined = candidates[MAX_REFINED_CANDIDATES:]
        faces = [face for face in refined + unrefined if face and face.confidence >= self._min_confidence]
        faces.sort(key=lambda face: (face.face_class == FaceClass.MUZZLE_ONLY, -face.confidence))
        return sorted(_drop_duplicates(faces, excluded), key=lambda face: -compute_prominence(face, frame))

    def refine_face(self, frame: Frame, face: Face, average_flip: bool = False) -> Face | None:
        """Detect `face` again in an upright crop of `frame` around it, or return None if it is not there.

        `average_flip` averages with the prediction for the mirrored crop, which is more accurate.
        """
        crop, size = self._get_search_crop(face), self._input_px
        pixels = frame.extract_crop(crop, size)
        batch = np.stack([pixels, pixels[:, ::-1]]) if average_flip else pixels[None]
        predictions = []
        for anchors, mirrored in zip(self._session.run_batch(batch), (False, True), strict=False):
            centre_distance = np.linalg.norm(anchors[:, :2] / size - 0.5, axis=1)
            size_weight = np.minimum(anchors[:, 2:4].max(1) / (0.45 * size), 1)
            weights = _compute_confidence(anchors) * size_weight * np.exp(-((centre_distance / 0.3) ** 2))
            transform = replace(crop, mirrored=mirrored).get_transform(size)
            predictions.append(self._decode_face(anchors, int(weights.argmax()), transform, frame))
        refined = interpolate_face(predictions[0], predictions[-1], 0.5)
        is_found = refined.confidence >= MIN_CANDIDATE_CONFIDENCE
        return replace(refined, appearance=AppearanceDescriptor.from_pixels(pixels)) if is_found else None

    def _refine_candidate(self, frame: Frame, face: Face) -> Face | None:
        """Refine twice: the first pass estimates the roll that aligns the crop of the second."""
        aligned = self.refine_face(frame, face, average_flip=True)
        return aligned and self.refine_face(frame, aligned, average_flip=True)

    def _get_search_crop(self, face: Face) -> RotatedCrop:
        if face.face_class == FaceClass.MUZZLE_ONLY:
            return RotatedCrop.from_points(face.box_xyxy.reshape(2, 2), 0.0, 1.2)
        crop = self._aligner.get_face_crop(face.points_xy, face.visible_mask)
        return replace(crop, side=max(crop.side, face.size))

    def _scan_frame(self, frame: Frame) -> list[Face]:
        """Return the candidates at each of `SCAN_SCALES`, after non-maximum suppression within the scale."""
        faces, content_size = [], frame.content_size
        for scale in SCAN_SCALES:
            step = content_size.max() / (self._input_px * scale)
            width, height = (max(math.ceil(side / step / STRIDE - 1e-6), 1) * STRIDE for side in content_size)
            transform = np.diag([step, step, 1])
            transform[:2, 2] = frame.content_xyxy[:2] + (content_size - [width * step, height * step]) / 2
            anchors = self._session.run_batch(frame.sample_pixels(transform, width, height)[None])[0]
            anchors = anchors[_compute_confidence(anchors) >= MIN_CANDIDATE_CONFIDENCE]
            while len(anchors):
                best_index, boxes = int(_compute_confidence(anchors).argmax()), _decode_boxes(anchors)
                faces.append(self._decode_face(anchors, best_index, transform, frame))
                overlapping_indices = np.flatnonzero(compute_iou(boxes, boxes[best_index]) > 0.4)
                anchors = np.delete(anchors, [best_index, *overlapping_indices], axis=0)
        return faces

    def _decode_face(self, anchors: FloatArray, best_index: int, transform: FloatArray, frame: Frame) -> Face:
        """Average the anchors that overlap the one at `best_index`, to reduce jitter, and map them by `transform`."""
        boxes = _decode_boxes(anchors)
        overlap_mask = compute_iou(boxes, boxes[best_index]) > 0.6
        overlap_mask[best_index] = True
        weights = _compute_confidence(anchors[overlap_mask]) ** 2 + 1e-12
        mean = weights @ anchors[overlap_mask] / weights.sum()
        points = mean[KEYPOINT_OFFSET:].reshape(-1, 3)
        if np.linalg.det(transform) < 0:
            points = points[self._aligner.flip_indices]
        points_xy = transform_points(transform, points[:, :2])
        margin = 0.03 * np.ptp(points_xy, axis=0).max()
        content_xyxy = frame.content_xyxy
        frame_box = content_xyxy + np.array([-margin, -margin, margin, margin])
        box = transform_box(transform, _decode_boxes(mean))
        face = Face(mean[4:KEYPOINT_OFFSET], box, points_xy, points[:, 2] * is_inside_box(points_xy, frame_box))
        box = compute_bounding_box(np.vstack([box.reshape(2, 2), points_xy[face.visible_mask]]))
        return replace(face, box_xyxy=box.reshape(2, 2).clip(content_xyxy[:2], content_xyxy[2:]).ravel())


def compute_prominence(face: Face, frame: Frame) -> float:
    """Return the size of `face` in pixels, discounted if it is off-centre, uncertain or not of the bundle's species."""
    centre = ((face.box_xyxy[:2] + face.box_xyxy[2:]) / 2 - frame.content_xyxy[:2]) / frame.content_size
    centrality = 1 - 0.8 * float(np.linalg.norm(centre - 0.5))
    class_weight = 1.0 if face.face_class == FaceClass.FACE else 0.7
    return face.size * centrality * min(face.confidence / SATURATION_CONFIDENCE, 1) ** 2 * class_weight


def _drop_duplicates(faces: list[Face], excluded: list[Face]) -> list[Face]:
    """Return `faces` without those that overlap an earlier one or one of `excluded`."""
    distinct: list[Face] = []
    for face in faces:
        if all(compute_overlap(face.box_xyxy, other.box_xyxy) < DUPLICATE_OVERLAP for other in excluded + distinct):
            distinct.append(face)
    return distinct


def _compute_confidence(anchors: FloatArray) -> FloatArray:
    return np.asarray(anchors[..., 4:KEYPOINT_OFFSET].sum(-1))


def _decode_boxes(anchors: FloatArray) -> FloatArray:
    return np.concatenate([anchors[..., :2] - anchors[..., 2:4] / 2, anchors[..., :2] + anchors[..., 2:4] / 2], -1)
