"""Reconciles keypoint labels with an image's EXIF orientation, which some labelling tools ignore."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wince.errors import WinceError
from wince.geometry import compute_bounding_box, transform_points
from wince.media.photo import Photo
from wince.pose.alignment import FaceAligner
from wince_training.labels.images import LabelledHead

# By EXIF orientation, the affine matrix from stored to upright coordinates, both normalised to the range 0 to 1.
TO_UPRIGHT = {
    2: [[-1, 0, 1], [0, 1, 0]],
    3: [[-1, 0, 1], [0, -1, 1]],
    4: [[1, 0, 0], [0, -1, 1]],
    5: [[0, 1, 0], [1, 0, 0]],
    6: [[0, -1, 1], [1, 0, 0]],
    7: [[0, -1, 1], [-1, 0, 1]],
    8: [[0, 1, 0], [-1, 0, 1]],
}
MIN_UPRIGHTNESS_GAIN = 0.1
MIN_ASPECT_RATIO = 1.05  # The size of a squarer image does not show whether it was rotated.


class OrientationReconciler:
    """Takes the images of one export in turn. Its errors are `bad_dataset`, and name an image."""

    def __init__(self, aligner: FaceAligner) -> None:
        self._aligner = aligner
        self._uprightness_gains: dict[Path, float] = {}  # if the orientation were applied to the image's labels

    def align_heads(
        self, path: Path, photo: Photo, heads: list[LabelledHead], labelled_size: tuple[float, float] | None
    ) -> list[LabelledHead]:
        """Return `heads`, rotated to match `photo` if `labelled_size` shows that they were drawn on it unrotated."""
        size_wh, orientation, aligner = photo.frame.pixels.shape[1::-1], photo.orientation, self._aligner
        log_aspect = math.log(size_wh[0] / size_wh[1])
        is_comparable = abs(log_aspect) > math.log(MIN_ASPECT_RATIO) and labelled_size and min(labelled_size) > 0
        is_transposed = is_comparable and labelled_size and (labelled_size[0] - labelled_size[1]) * log_aspect < 0
        swaps_sides = orientation in (5, 6, 7, 8)
        if is_transposed and heads and not swaps_sides:
            raise _build_error(path, "its labels were drawn with the width and height swapped")
        if orientation not in TO_UPRIGHT:
            return heads
        rotated_heads = [_apply_orientation(head, orientation, size_wh, aligner) for head in heads]
        if is_comparable and swaps_sides:
            return rotated_heads if is_transposed else heads
        self._uprightness_gains[path] = sum(
            _compute_uprightness(rotated, aligner) - _compute_uprightness(head, aligner)
            for head, rotated in zip(heads, rotated_heads, strict=True)
        )
        return heads

    def check_undeclared_sizes(self) -> None:
        """Raise if, where sizes cannot tell, the heads would on the whole be more upright with their labels rotated."""
        if sum(self._uprightness_gains.values()) > MIN_UPRIGHTNESS_GAIN:
            path = max(self._uprightness_gains, key=self._uprightness_gains.__getitem__)
            raise _build_error(path, "its labels appear to have been drawn without its EXIF orientation")


def _build_error(path: Path, reason: str) -> WinceError:
    return WinceError("bad_dataset", f"{path}: {reason}. Export the images auto-oriented, with labels that match.")


def _apply_orientation(
    head: LabelledHead, orientation: int, size_wh: Sequence[int], aligner: FaceAligner
) -> LabelledHead:
    """Return `head` as if it had been labelled on the stored image. `size_wh` is the upright size that scaled it."""
    scale = np.diag([*size_wh, 1.0])
    matrix = scale @ np.array([*TO_UPRIGHT[orientation], [0, 0, 1]]) @ np.linalg.inv(scale)
    points_xy = transform_points(matrix, head.points_xy)
    return replace(
        head,
        box_xyxy=compute_bounding_box(transform_points(matrix, head.box_xyxy.reshape(2, 2))),
        points_xy=points_xy[aligner.flip_indices] if np.linalg.det(matrix) < 0 else points_xy,
    )


def _compute_uprightness(head: LabelledHead, aligner: FaceAligner) -> float:
    """Return the cosine of the angle between the axis of `head` and straight down, or 0 if it is not labelled."""
    start_xy, end_xy = (
        head.points_xy[indices][head.visible_mask[indices]] for indices in (aligner.axis_start, aligner.axis_end)
    )
    if not len(start_xy) or not len(end_xy):
        return 0.0
    axis_xy = end_xy.mean(0) - start_xy.mean(0)
    return float(axis_xy[1] / max(np.linalg.norm(axis_xy), 1e-9))
