"""Training images for the pose model: whole scenes, as detection sees them, and aligned faces, as tracking does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.random import Generator

from wince.geometry import (
    RotatedCrop,
    UInt8Image,
    clip_box,
    compute_area,
    compute_intersection_area,
    transform_box,
    transform_points,
)
from wince.media.frame import PADDING_VALUE, Frame
from wince.pose.alignment import FaceAligner
from wince.schemas.skeleton import FaceClass
from wince_training.common import augmentation
from wince_training.common.augmentation import WeightedPool, draw_log_uniform
from wince_training.labels.images import LabelledHead, LabelledImage, compute_group_weights
from wince_training.pose.targets import PoseTarget, build_target

PoseSample = tuple[UInt8Image, list[PoseTarget]]
PoseBatch = tuple[torch.Tensor, dict[str, torch.Tensor]]
ImageHead = tuple[LabelledImage, LabelledHead]


class PoseSampler:
    """Renders augmented `size`-pixel squares from `images`, and from `empty_frames`, which show no head."""

    def __init__(
        self, images: Sequence[LabelledImage], empty_frames: Sequence[Frame], aligner: FaceAligner, size: int
    ) -> None:
        self._aligner, self._size = aligner, size
        group_weights = dict(zip((image.path for image in images), compute_group_weights(images), strict=True))
        heads = [(image, head) for image in images for head in image.heads]
        own = [(image, head) for image, head in heads if not head.is_other_species]
        others = [(image, head) for image, head in heads if head.is_other_species]
        posed = [(image, head) for image, head in own if head.has_keypoints(aligner.rigid_keypoints)]
        self._own_heads = WeightedPool(own, [group_weights[image.path] for image, _ in own])
        # Uncropped heads and profiles are what farmers film, and are scarce.
        emphasis = [1 + (not _is_tight_crop(image, head)) + (head.view == "profile") for image, head in posed]
        self._posed_heads = WeightedPool(posed, np.multiply(emphasis, [group_weights[im.path] for im, _ in posed]))
        # A large directory of one other species must not dominate the small ones.
        counts = Counter(image.path.parent for image, _ in others)
        self._other_heads = WeightedPool(others, [counts[image.path.parent] ** -0.5 for image, _ in others])
        uncropped = [im for im in images if im.heads and not any(_is_tight_crop(im, head) for head in im.heads)]
        self._backgrounds = WeightedPool(uncropped)
        self._bodies = WeightedPool([im for im in images if im.heads and im.heads[0].size < 0.4 * im.frame.width])
        self._muzzles = WeightedPool([image for image in images if image.kind == "muzzle"])
        self._empty_frames = WeightedPool(empty_frames)
        probabilities = {
            self._render_aligned_face: 0.38,
            self._render_scene: 0.25,
            self._render_other_species: 0.19 * bool(others),
            self._render_muzzle: 0.05 * bool(posed),
            self._render_body: 0.09 * bool(self._bodies),
            self._render_empty_scene: 0.04,
        }
        self._renderers = WeightedPool(list(probabilities), list(probabilities.values()))

    def create_batch(self, random: Generator, batch_size: int) -> PoseBatch:
        """Return images, shape (batch_size, size, size, 3), and their targets as ultralytics' loss takes them."""
        samples = [self.create_sample(random) for _ in range(batch_size)]
        targets = [target for _, sample_targets in samples for target in sample_targets]
        boxes = np.array([target.box_xyxy for target in targets]).reshape(-1, 4) / self._size
        columns = {
            "batch_idx": np.arange(batch_size).repeat([len(sample_targets) for _, sample_targets in samples]),
            "cls": np.array([target.face_class for target in targets]),
            "bboxes": np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]),
            "keypoints": np.array([target.points / [self._size, self._size, 1] for target in targets]),
        }
        images = torch.from_numpy(np.stack([pixels for pixels, _ in samples]))
        return images, {name: torch.from_numpy(column).float() for name, column in columns.items()}

    def create_sample(self, random: Generator) -> PoseSample:
        pixels, targets = self._renderers.draw_item(random)(random)
        if random.random() < 0.18:
            pixels = augmentation.draw_bars(pixels, random, max_width_px=16)
        pixels = augmentation.randomize_lighting(pixels, random, min_gain=0.15)
        return augmentation.degrade_image(pixels, random, max_blur_px=2.0), targets

    def _render_aligned_face(self, random: Generator) -> PoseSample:
        image, head = (self._posed_heads or self._own_heads).draw_item(random)
        return self._render_crop(image, self._draw_aligned_crop(head, random), random)

    def _render_scene(self, random: Generator) -> PoseSample:
        pool = self._posed_heads if self._posed_heads and random.random() < 0.7 else self._own_heads
        image, head = pool.draw_item(random)
        return self._render_crop(image, self._draw_scene_crop(image, head, random), random)

    def _render_other_species(self, random: Generator) -> PoseSample:
        image, head = self._other_heads.draw_item(random)
        is_aligned = random.random() < 0.55
        crop = self._draw_aligned_crop(head, random) if is_aligned else self._draw_scene_crop(image, head, random)
        return self._render_crop(image, crop, random)

    def _render_muzzle(self, random: Generator) -> PoseSample:
        aligner, size = self._aligner, self._size
        if not self._muzzles or random.random() < 0.5:
            image, head = self._posed_heads.draw_item(random)
            crop = RotatedCrop.from_points(head.points_xy[aligner.axis_end], aligner.compute_roll(head.points_xy))
            return self._render_crop(image, _jitter_crop(crop, random, random.uniform(0.7, 1.8), 0.1, 0.6), random)
        frame = self._muzzles.draw_item(random).frame
        crop = RotatedCrop(frame.width / 2, frame.height / 2, frame.width)
        crop = _jitter_crop(crop, random, random.uniform(0.6, 1.2), 0.08, 0.4)
        box = np.array([0.12, 0.12, 0.88, 0.88]) * ([frame.width, frame.height] * 2)
        box = clip_box(transform_box(np.linalg.inv(crop.get_transform(size)), box), size, size)
        points = np.zeros((len(aligner.skeleton.keypoints), 3))
        return frame.extract_crop(crop, size), [PoseTarget(FaceClass.MUZZLE_ONLY, box, points)]

    def _render_body(self, random: Generator) -> PoseSample:
        """Render a hard negative. Without these, a flank with patches is detected as a Holstein's face."""
        image = self._bodies.draw_item(random)
        size_wh = np.array([image.frame.width, image.frame.height])
        x, y = random.uniform(0.25, 0.75, 2) * size_wh
        side, angle = size_wh.max() * random.uniform(0.3, 0.9), random.uniform(-np.pi, np.pi)
        return self._render_crop(image, RotatedCrop(x, y, side, angle, random.random() < 0.5), random)

    def _render_empty_scene(self, random: Generator) -> PoseSample:
        if not self._empty_frames or random.random() < 0.2:
            return augmentation.create_clutter(self._size, random), []
        frame, angle = self._empty_frames.draw_item(random), random.choice([0, random.uniform(-np.pi, np.pi)])
        crop = RotatedCrop(frame.width / 2, frame.height / 2, max(frame.width, frame.height), angle)
        crop = _jitter_crop(crop, random, draw_log_uniform(random, 0.3, 1.1), 0.25, 0.1)
        return frame.extract_crop(crop, self._size), []

    def _draw_aligned_crop(self, head: LabelledHead, random: Generator) -> RotatedCrop:
        if head.has_keypoints(self._aligner.rigid_keypoints):
            crop = self._aligner.get_face_crop(head.points_xy, head.visible_mask)
        else:
            crop = replace(RotatedCrop.from_points(head.box_xyxy.reshape(2, 2), 0.0, 1.3), angle=random.normal(0, 0.5))
        return _jitter_crop(crop, random, draw_log_uniform(random, 0.8, 1.3), 0.05, 0.2)

    def _draw_scene_crop(self, image: LabelledImage, head: LabelledHead, random: Generator) -> RotatedCrop:
        head_px = draw_log_uniform(random, 22, 70) if random.random() < 0.35 else random.uniform(70, 230)
        angle = random.uniform(-np.pi, np.pi) if random.random() < 0.45 else 0.0
        crop = replace(RotatedCrop.from_points(head.box_xyxy.reshape(2, 2), 0.0), angle=angle)
        if random.random() < 0.8:  # Stop zooming out once the whole image is in view.
            fitted_px = self._size * crop.side / max(image.frame.width, image.frame.height)
            head_px = max(head_px, fitted_px * random.uniform(0.7, 1.1))
        return _jitter_crop(crop, random, self._size / head_px, max(0.1, 0.25 * (1 - head_px / self._size)), 0.2)

    def _draw_background(self, random: Generator) -> UInt8Image:
        """Return a patch of an image that overlaps no head."""
        for _ in range(20 if self._backgrounds else 0):
            image = self._backgrounds.draw_item(random)
            frame = image.frame
            side = min(frame.width, frame.height) * random.uniform(0.3, 0.9)
            x, y = random.uniform(side / 2, [frame.width - side / 2, frame.height - side / 2])
            crop = RotatedCrop(x, y, side, random.choice([0, 0, 1, 2, 3]) * np.pi / 2)
            boxes = np.array([head.box_xyxy for head in image.heads])
            if (compute_intersection_area(crop.get_bounding_box(), boxes) <= 0.1 * compute_area(boxes)).all():
                return frame.extract_crop(crop, self._size)
        return augmentation.create_clutter(self._size, random)

    def _render_crop(self, image: LabelledImage, crop: RotatedCrop, random: Generator) -> PoseSample:
        frame, size = image.frame, self._size
        to_image = crop.get_transform(size) @ augmentation.draw_stretch(random, size)
        to_sample = np.linalg.inv(to_image)

        # Truncating the image at one edge teaches parts out of frame, and that a tight crop is no cue.
        shown_xyxy = np.array([0.0, 0.0, frame.width, frame.height])
        if random.random() < 0.2:
            edge = random.integers(4)
            position = (crop.x, crop.y)[edge % 2] + (-1 if edge < 2 else 1) * random.uniform(0.12, 0.4) * crop.side
            shown_xyxy[edge] = np.clip(position, shown_xyxy[edge % 2], shown_xyxy[edge % 2 + 2])
        outline = transform_points(to_sample, shown_xyxy[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2))
        mask = cv2.fillConvexPoly(np.zeros((size, size), np.uint8), outline.round().astype(np.int32), (1,))
        has_background = not mask.all() and random.random() < 0.45
        pixels = self._draw_background(random) if has_background else np.full((size, size, 3), PADDING_VALUE, np.uint8)
        cv2.copyTo(frame.sample_pixels(to_image, size, size), mask, pixels)

        targets = (build_target(head, self._aligner, to_sample, shown_xyxy, size) for head in image.heads)
        return pixels, [target for target in targets if target]


def _jitter_crop(crop: RotatedCrop, random: Generator, scale: float, shift_std: float, angle_std: float) -> RotatedCrop:
    """Enlarge `crop` by `scale`, shift and rotate it, and mirror half of the time. `shift_std` is in crop sides."""
    side = crop.side * scale
    x, y = random.normal([crop.x, crop.y], shift_std * side)
    return RotatedCrop(x, y, side, crop.angle + random.normal(0, angle_std), random.random() < 0.5)


def _is_tight_crop(image: LabelledImage, head: LabelledHead) -> bool:
    return bool(compute_area(head.box_xyxy) > 0.9 * image.frame.width * image.frame.height)
