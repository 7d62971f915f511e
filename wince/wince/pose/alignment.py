"""Alignment of a face by its keypoints: its roll, its length, and the crops of the face and its parts."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from wince.geometry import BoolArray, FloatArray, Numeric, RotatedCrop, rotate_points
from wince.schemas.skeleton import Skeleton

PART_VISIBLE_CONFIDENCE = 0.3  # Low, because the encoder's clarity output filters each crop again.
FACE_CROP_MARGIN = 1.35
MIN_LENGTH_TO_WIDTH_RATIO = 2.2


class FaceAligner:
    """The index arrays and geometry of `skeleton`. `points_xy` is (keypoint_count, 2), in pixels.

    Unless a method is for one face, its arguments may have leading batch axes, which its result then has too.
    Parts are numbered through all regions in skeleton order. `part_regions` has each part's region index,
    `part_keypoints` its keypoint indices, and `region_part_mask` has shape (region_count, part_count).
    """

    def __init__(self, skeleton: Skeleton) -> None:
        def get_indices(names: Iterable[str]) -> list[int]:
            return sorted(skeleton.keypoints.index(name) for name in names)

        regions = list(skeleton.regions.values())
        self.skeleton = skeleton
        parts = [(region, part) for region in regions for part in region.parts.values()]
        self.part_names = [name for region in regions for name in region.parts]
        self.part_keypoints = [get_indices(part.keypoints) for _, part in parts]
        self.part_regions = np.repeat(np.arange(len(regions)), [len(region.parts) for region in regions])
        self.region_part_mask = np.arange(len(regions))[:, None] == self.part_regions
        self.axis_start, self.axis_end = map(get_indices, skeleton.axis)
        self.midline = get_indices(skeleton.midline)
        self.rigid_keypoints = self.axis_start + self.midline + self.axis_end
        opposites = dict(skeleton.flip_pairs) | {second: first for first, second in skeleton.flip_pairs}
        self.flip_indices = [skeleton.keypoints.index(opposites.get(name, name)) for name in skeleton.keypoints]
        self._part_mean_weights = np.zeros((len(parts), len(skeleton.keypoints)))
        for weights, indices in zip(self._part_mean_weights, self.part_keypoints, strict=True):
            weights[indices] = 1 / len(indices)
        max_keypoint_count = max(map(len, self.part_keypoints))
        self._padded_part_keypoints = np.array([np.resize(row, max_keypoint_count) for row in self.part_keypoints])
        self._crop_margins = np.array([region.crop_margin for region, _ in parts])
        self._min_crop_sizes = np.array([region.min_crop_size for region, _ in parts])
        self._mirrored = np.array([part.mirrored for _, part in parts])

    def get_visible_parts(self, point_confidence: FloatArray) -> BoolArray:
        """Return a mask, shape (part_count,), from each part's mean of `point_confidence`, shape (keypoint_count,)."""
        return np.asarray(point_confidence @ self._part_mean_weights.T >= PART_VISIBLE_CONFIDENCE)

    def compute_roll(self, points_xy: FloatArray) -> Numeric:
        """Return the angle in radians of a crop in which the skeleton's axis points straight down."""
        start_xy, end_xy = points_xy[..., self.axis_start, :], points_xy[..., self.axis_end, :]
        axis = end_xy.sum(-2) / len(self.axis_end) - start_xy.sum(-2) / len(self.axis_start)
        return np.arctan2(-axis[..., 0], axis[..., 1])

    def compute_head_length(self, points_xy: FloatArray) -> Numeric:
        """Return the length of the axis in pixels. The head's width sets a lower bound, against foreshortening."""
        start_xy, end_xy = points_xy[..., self.axis_start, :], points_xy[..., self.axis_end, :]
        length = np.linalg.norm(end_xy - start_xy.mean(-2, keepdims=True), axis=-1).max(-1)
        width = np.linalg.norm(np.ptp(rotate_points(start_xy, -self.compute_roll(points_xy)), axis=-2), axis=-1)
        return np.maximum(length, MIN_LENGTH_TO_WIDTH_RATIO * width).clip(1.0)

    def get_face_crop(self, points_xy: FloatArray, visible_mask: BoolArray) -> RotatedCrop:
        """Return one face's upright crop, around the rigid keypoints and those in `visible_mask`."""
        included_mask = visible_mask.copy()
        included_mask[self.rigid_keypoints] = True
        return RotatedCrop.from_points(points_xy[included_mask], self.compute_roll(points_xy), FACE_CROP_MARGIN)

    def locate_parts(self, points_xy: FloatArray) -> RotatedCrop:
        """Return a batch of crops, shape (part_count,): rotated with the head, sized and mirrored by the skeleton."""
        roll, head_length = self.compute_roll(points_xy)[..., None], self.compute_head_length(points_xy)[..., None]
        crops = RotatedCrop.from_points(points_xy[..., self._padded_part_keypoints, :], roll, self._crop_margins)
        return replace(crops, side=np.maximum(crops.side, self._min_crop_sizes * head_length), mirrored=self._mirrored)

    def get_part_crops(self, points_xy: FloatArray) -> list[RotatedCrop]:
        """Return the crops of `locate_parts` for one face."""
        return self.locate_parts(points_xy).split_batch()
