"""Augmented crops for the signs model. Lighting, image quality and background are random, so that none is a cue."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from wince.geometry import RotatedCrop, UInt8Image, transform_points
from wince.media.frame import PADDING_VALUE, Frame, RgbFrame
from wince.pose.alignment import FaceAligner
from wince_training.common import augmentation
from wince_training.common.augmentation import WeightedPool
from wince_training.signs.examples import SignExample
from wince_training.signs.synthesis import SYNTHESIZERS, SynthesizerName

CANVAS_SCALE = 1.7  # A part is warped on a canvas this much larger than its crop.
MAX_SYNTHESIS_SIGN = 0.3
SYNTHESIS_PROBABILITY, MISPLACEMENT_PROBABILITY, CORRUPTION_PROBABILITY = 0.15, 0.04, 0.04
BACKGROUND_PROBABILITY = 0.4
JITTER_STD = (0.05, 0.05, 0.1, 0.1)  # the pose model's error: x and y in crop sides, log scale, radians
OPTIONAL_REGION_WEIGHT = 0.2


class SignSample(NamedTuple):
    crops: UInt8Image  # (part_count, size, size, 3)
    example_index: int
    sign: float  # NaN if it cannot be scored
    clarity: float
    is_altered: bool  # whether the crops no longer show the example's parts as they are


class SignSampler:
    def __init__(
        self,
        examples: Sequence[SignExample],
        aligner: FaceAligner,
        size: int,
        synthesizers: Mapping[str, SynthesizerName],
    ) -> None:
        self._examples, self._aligner, self._size = examples, aligner, size
        self._regions = list(aligner.skeleton.regions.values())
        self._synthesizers = [SYNTHESIZERS.get(synthesizers.get(name, "")) for name in aligner.skeleton.region_names]
        weights = [
            example.weight * (1.0 if self._regions[example.region_index].required else OPTIONAL_REGION_WEIGHT)
            for example in examples
        ]
        self._indices = WeightedPool(range(len(examples)), weights)
        self._backgrounds = WeightedPool([example.image.frame for example in examples])
        self._frames = [example.image.frame for example in examples]  # Decoded here, so that workers share them.

    def create_sample(self, random: Generator) -> SignSample:
        index = self._indices.draw_item(random)
        example, size = self._examples[index], self._size
        part_crops = self._aligner.get_part_crops(np.nan_to_num(example.head.points_xy))
        views: list[tuple[Frame, RotatedCrop]] = [
            (self._frames[index], part_crops[part]) for part in example.part_indices
        ]
        source_scale = min(views[0][1].side / size, 1)
        sign, clarity, is_altered = example.sign, example.clarity, False
        if random.random() < MISPLACEMENT_PROBABILITY:
            views = [(frame, _misplace_crop(crop, random)) for frame, crop in views]
            sign, clarity, is_altered = np.nan, 0.0, True
        elif random.random() < SYNTHESIS_PROBABILITY and (warped := self._synthesize_sign(example, part_crops, random)):
            (views, sign), is_altered = warped, True

        # The parts are augmented side by side, so that they get the same lighting and quality.
        strip = np.hstack([self._render_part(example, frame, crop, random) for frame, crop in views])
        strip = augmentation.randomize_lighting(strip, random, min_gain=0.25)
        if random.random() < 0.6:
            strip = _reduce_resolution(strip, source_scale * random.uniform(0.35, 1), random)
        strip = augmentation.degrade_image(strip, random, max_blur_px=1.8)
        if random.random() < CORRUPTION_PROBABILITY:
            strip, sign, clarity, is_altered = _corrupt_crops(strip, random), np.nan, 0.0, True
        return SignSample(np.array(np.hsplit(strip, len(views))), index, sign, clarity, is_altered)

    def _render_part(self, example: SignExample, frame: Frame, crop: RotatedCrop, random: Generator) -> UInt8Image:
        size = self._size
        crop = crop.apply_jitter(*random.normal(0, JITTER_STD))
        to_image = crop.get_transform(size) @ augmentation.draw_stretch(random, size)
        pixels = frame.sample_pixels(to_image, size, size)
        if frame is example.image.frame and self._backgrounds and random.random() < BACKGROUND_PROBABILITY:
            points_xy = transform_points(np.linalg.inv(to_image), example.head.points_xy)
            opacity = cv2.blur(draw_head_mask(points_xy, self._aligner, (size, size)).astype(np.float32), (9, 9))
            source = self._backgrounds.draw_item(random)
            x, y, side = random.uniform(0.1, [0.9, 0.9, 0.4]) * [source.width, source.height, source.width]
            patch = source.extract_crop(RotatedCrop(x, y, side, random.uniform(-np.pi, np.pi)), size)
            background = cv2.convertScaleAbs(patch, alpha=random.uniform(0.3, 1.2))
            pixels = np.asarray(cv2.blendLinear(pixels, background, opacity, 1 - opacity), np.uint8)
        return augmentation.draw_bars(pixels, random, size / 9) if random.random() < 0.05 else pixels

    def _synthesize_sign(
        self, example: SignExample, part_crops: list[RotatedCrop], random: Generator
    ) -> tuple[list[tuple[Frame, RotatedCrop]], float] | None:
        """Warp a region without signs. Returns its parts and their sign, or None if the example is unsuitable."""
        synthesize, region = self._synthesizers[example.region_index], self._regions[example.region_index]
        if not synthesize or example.animal or not example.sign <= MAX_SYNTHESIS_SIGN:
            return None
        canvas_px, strength, sign = round(self._size * CANVAS_SCALE), random.random(), example.sign
        views: list[tuple[Frame, RotatedCrop]] = []
        for part in example.part_indices:
            canvas = replace(part_crops[part], side=part_crops[part].side * CANVAS_SCALE)
            points_xy = example.head.points_xy[self._aligner.part_keypoints[part]]
            points_xy = transform_points(np.linalg.inv(canvas.get_transform(canvas_px)), points_xy)
            if not (warped := synthesize(example.image.frame.extract_crop(canvas, canvas_px), points_xy, strength)):
                return None
            crop = RotatedCrop.from_points(warped.points_xy, 0.0, region.crop_margin)
            min_side = region.min_crop_size * self._aligner.compute_head_length(example.head.points_xy)
            crop = replace(crop, side=max(crop.side, min_side * canvas_px / canvas.side))
            views.append((RgbFrame.from_pixels(warped.pixels), crop))
            sign = max(warped.sign, sign)
        return views, sign


def draw_head_mask(points_xy: NDArray[np.floating], aligner: FaceAligner, shape: tuple[int, int]) -> NDArray[np.uint8]:
    """Return 1 on the head and 0 elsewhere: the convex hull of the keypoints that are not NaN, with a margin."""
    mask = np.zeros(shape, np.uint8)
    hull = cv2.convexHull(points_xy[~np.isnan(points_xy[:, 0])].round().astype(np.int32))
    cv2.fillConvexPoly(mask, hull, (1,))
    cv2.polylines(mask, [hull], True, (1,), max(round(0.13 * aligner.compute_head_length(points_xy)), 1))
    return mask


def _misplace_crop(crop: RotatedCrop, random: Generator) -> RotatedCrop:
    """Move `crop` off its part, as a wrong keypoint would."""
    angle, distance = random.uniform(0, 2 * np.pi), random.uniform(0.6, 1.5)
    return crop.apply_jitter(distance * np.cos(angle), distance * np.sin(angle), *random.normal(0, [0.15, 1.0]))


def _reduce_resolution(strip: UInt8Image, scale: float, random: Generator) -> UInt8Image:
    """Simulate a smaller original, perhaps compressed at that size, so that its artefacts are enlarged with it."""
    small = cv2.resize(strip, None, fx=max(scale, 0.1), fy=max(scale, 0.1), interpolation=cv2.INTER_AREA)
    if scale > 0.17 and random.random() < 0.5:
        small = augmentation.recompress_image(np.asarray(small, np.uint8), random)
    return np.asarray(cv2.resize(small, strip.shape[1::-1]), np.uint8)


def _corrupt_crops(strip: UInt8Image, random: Generator) -> UInt8Image:
    """Blur, smear, darken, overexpose or occlude a row of square crops until they cannot be scored."""
    size, width = strip.shape[:2]
    radius, columns = size * random.uniform(0.07, 0.15), np.arange(width)[:, None] % size / size
    match random.integers(7):
        case 0 | 1:
            corrupted = cv2.GaussianBlur(strip, (0, 0), radius)
        case 2:
            corrupted = cv2.blur(strip, (int(radius * 5), 3) if random.random() < 0.5 else (3, int(radius * 5)))
        case 3:
            corrupted = augmentation.degrade_image(np.asarray(strip * random.uniform(0.01, 0.03), np.uint8), random, 1)
        case 4:
            corrupted = cv2.convertScaleAbs(strip, alpha=0.2, beta=random.uniform(245, 255))
        case 5:  # the image's edge
            corrupted = np.where(columns > random.uniform(0.55, 0.8), strip, PADDING_VALUE)
        case _:
            occluder = np.tile(augmentation.create_clutter(size, random), (1, width // size, 1))
            corrupted = np.where(np.abs(columns - 0.5) < random.uniform(0.28, 0.53), occluder, strip)
    return np.asarray(corrupted, np.uint8)
