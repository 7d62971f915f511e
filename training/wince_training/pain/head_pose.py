"""Head pose from keypoints, with no use of the shape of any region, because that is the sign of pain."""

import math
from collections.abc import Sequence

import numpy as np

from wince.geometry import FloatArray, build_rotation_matrix
from wince.pose.alignment import FaceAligner
from wince.pose.face import Face

UNKNOWN_POSE = np.full(5, np.nan)
VIEWS = ("front", "half", "profile")
MAX_FRONT_YAW, MIN_PROFILE_YAW = 0.035, 0.115  # in head lengths
MAX_FRONT_OCCLUSION, MIN_PROFILE_OCCLUSION = 0.3, 0.95
MAX_SAMPLED_FRAMES = 50


def estimate_head_pose(faces: Sequence[Face], aligner: FaceAligner) -> FloatArray:
    """Return the median pose of `faces`, shape (5,): yaw, occlusion, width, pitch and roll.

    The reference is the skeleton's first region with two parts, such as the eyes. Yaw is the midline's horizontal
    offset from it, occlusion the difference between its parts' confidences, and pitch its position along the axis.
    """
    sampled = faces[:: len(faces) // MAX_SAMPLED_FRAMES + 1]
    return np.asarray(np.median([_estimate_face_pose(face, aligner) for face in sampled], 0))


def classify_view(head_pose: FloatArray) -> str:
    """Return one of `VIEWS`, or "no face" for `UNKNOWN_POSE`."""
    yaw, occlusion = head_pose[:2]
    if np.isnan(yaw):
        return "no face"
    if yaw > MIN_PROFILE_YAW and occlusion > MIN_PROFILE_OCCLUSION:
        return "profile"
    return "front" if yaw < MAX_FRONT_YAW and occlusion < MAX_FRONT_OCCLUSION else "half"


def _estimate_face_pose(face: Face, aligner: FaceAligner) -> list[float]:
    part_pairs = (np.flatnonzero(mask) for mask in aligner.region_part_mask if mask.sum() == 2)
    right, left = (aligner.part_keypoints[part] for part in next(part_pairs, (0, 0)))
    roll = aligner.compute_roll(face.points_xy)
    upright = face.points_xy @ build_rotation_matrix(roll)
    start, end, reference, midline = (
        upright[indices].mean(0)
        for indices in (aligner.axis_start, aligner.axis_end, right + left, aligner.midline or aligner.axis_end)
    )
    length = max(float(end[1] - start[1]), 1.0)
    return [
        abs(midline[0] - reference[0]) / length,
        abs(face.point_confidence[right].mean() - face.point_confidence[left].mean()),
        np.ptp(upright[aligner.axis_start, 0]) / length,
        (reference[1] - start[1]) / length,
        abs(math.sin(roll)),
    ]
