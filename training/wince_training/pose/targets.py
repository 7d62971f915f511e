"""Maps a labelled head into a training image."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from wince.geometry import (
    FloatArray,
    clip_box,
    compute_area,
    compute_bounding_box,
    is_inside_box,
    transform_box,
    transform_points,
)
from wince.pose.alignment import FaceAligner
from wince.schemas.skeleton import FaceClass
from wince_training.labels.images import LabelledHead

MIN_HEAD_PX = 12


class Visibility(IntEnum):
    UNKNOWN = 0
    HIDDEN = 1  # not in view, but its position is known
    VISIBLE = 2


@dataclass(frozen=True)
class PoseTarget:
    face_class: FaceClass
    box_xyxy: FloatArray
    points: FloatArray  # (keypoint_count, 3): x, y and Visibility


def get_primary_keypoints(aligner: FaceAligner) -> list[int]:
    """Return the keypoint indices of the skeleton's first region: for cattle, the eyes."""
    return [index for part in np.flatnonzero(aligner.region_part_mask[0]) for index in aligner.part_keypoints[part]]


def build_target(
    head: LabelledHead, aligner: FaceAligner, to_sample: FloatArray, shown_xyxy: FloatArray, size: int
) -> PoseTarget | None:
    """Return the target in a `size`-pixel sample, or None if too little of the head is in it.

    `to_sample` is the 3x3 transform from the image, of which only the box `shown_xyxy` is drawn.
    """
    known_mask, original_xy = head.visible_mask, np.nan_to_num(head.points_xy)
    points_xy, tolerance = transform_points(to_sample, original_xy), np.array([-1, -1, 1, 1]) * 0.02
    visible_mask = known_mask & is_inside_box(points_xy, np.array([0, 0, size, size]) + tolerance * size)
    visible_mask &= is_inside_box(original_xy, shown_xyxy + tolerance * head.size)
    for indices in aligner.part_keypoints:
        visible_mask[indices] &= visible_mask[indices].mean() > 0.7
    points = np.column_stack([points_xy, known_mask.astype(int) + visible_mask])

    full_box = transform_box(to_sample, head.box_xyxy)
    box = transform_box(to_sample, np.clip(head.box_xyxy, shown_xyxy[[0, 1, 0, 1]], shown_xyxy[[2, 3, 2, 3]]))
    box = clip_box(compute_bounding_box(np.vstack([box.reshape(2, 2), points_xy[visible_mask]])), size, size)
    face_class = FaceClass.OTHER_SPECIES if head.is_other_species else FaceClass.FACE
    primary = get_primary_keypoints(aligner)
    is_primary_cropped = known_mask[primary].any() and not visible_mask[primary].any()
    if face_class == FaceClass.FACE and is_primary_cropped and visible_mask[aligner.axis_end].any():
        face_class, points = FaceClass.MUZZLE_ONLY, np.zeros_like(points)
    elif compute_area(box) < 0.25 * min(float(compute_area(full_box)), size**2):
        return None
    if (box[2:] - box[:2]).max() < MIN_HEAD_PX:
        return None
    is_mirrored = np.linalg.det(to_sample) < 0
    return PoseTarget(face_class, box, points[aligner.flip_indices] if is_mirrored else points)
