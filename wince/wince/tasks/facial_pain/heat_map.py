"""Occlusion sensitivity maps: how a region's score changes when each location of its crop is blurred.

A class activation map would be as coarse as the encoder's last feature map. Occlusion also needs no gradients.
"""

from collections.abc import Callable

import cv2
import numpy as np

from wince.geometry import FloatArray, UInt8Image
from wince.overlay.stills import DISPLAY_CROP_PX, encode_jpeg
from wince.schemas.result import Result
from wince.schemas.skeleton import PartSpec, RegionSpec
from wince.tasks.facial_pain.pipeline import FacialPainPipeline

OCCLUDER_RADIUS = 0.15  # as a fraction of the crop's side
GRID_SIZE = 10  # occluder positions along each side
POSITIVE_COLOUR, NEGATIVE_COLOUR = (230, 85, 0), (0, 114, 230)
MIN_FULL_SCALE_LOGIT = 0.4  # A map with a smaller peak is drawn faint, so that noise does not look like evidence.


def draw_heat_map(pipeline: FacialPainPipeline, result: Result, region_name: str, region_jpeg: bytes) -> bytes:
    """Return a JPEG of the sensitivity map over `region_jpeg`, the crops of `region_name` for `result`."""
    skeleton, crop_size = pipeline.manifest.skeleton, (pipeline.manifest.crop_px,) * 2
    if region_name not in skeleton.regions:
        raise ValueError(f"region={region_name!r} is not one of {skeleton.region_names}")

    def score_crops(crops: UInt8Image) -> FloatArray:
        scores = pipeline.classifier.score_stills(*pipeline.region_encoder.encode_stills(crops))
        return scores[:, skeleton.region_names.index(region_name)]

    image = np.asarray(cv2.imdecode(np.frombuffer(region_jpeg, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)
    parts = _select_drawn_parts(result, skeleton.regions[region_name], image.shape[1] // DISPLAY_CROP_PX)
    part_maps = []
    for crop, part in zip(np.hsplit(image, len(parts)), parts, strict=True):
        columns = slice(None, None, -1 if part.mirrored else 1)
        resized = np.asarray(cv2.resize(crop[:, columns], crop_size, interpolation=cv2.INTER_AREA), np.uint8)
        part_maps.append(cv2.resize(_compute_sensitivity(resized, score_crops)[:, columns], (DISPLAY_CROP_PX,) * 2))
    sensitivity = cv2.GaussianBlur(np.hstack(part_maps), (0, 0), DISPLAY_CROP_PX / 30)[..., None]
    opacity = 0.75 * (np.abs(sensitivity) / max(float(np.abs(sensitivity).max()), MIN_FULL_SCALE_LOGIT)) ** 2
    grey, colours = image.mean(-1, keepdims=True), np.where(sensitivity > 0, POSITIVE_COLOUR, NEGATIVE_COLOUR)
    return encode_jpeg((grey * (1 - opacity) + colours * opacity).astype(np.uint8))


def _select_drawn_parts(result: Result, region: RegionSpec, crop_count: int) -> list[PartSpec]:
    """Return the `crop_count` parts of `region` with the highest mean keypoint confidence, in skeleton order."""
    confidences = {point.name: point.confidence for point in result.face.keypoints} if result.face else {}
    parts = list(region.parts.values())
    means = np.array([np.mean([confidences.get(name, 0.0) for name in part.keypoints]) for part in parts])
    return [parts[index] for index in sorted(np.argsort(-means, kind="stable")[:crop_count])]


def _compute_sensitivity(crop: UInt8Image, score_crops: Callable[[UInt8Image], FloatArray]) -> FloatArray:
    """Return the mean fall in logit while each pixel of `crop`, shape (size, size, 3), is occluded."""
    size = len(crop)
    # The occluders are Gaussian, because a hard edge would itself be a feature.
    offsets = np.arange(size) - np.linspace(0, size - 1, GRID_SIZE)[:, None]
    profiles = np.exp(-((offsets / (OCCLUDER_RADIUS * size)) ** 2))
    masks = (profiles[:, None, :, None] * profiles[None, :, None, :]).reshape(-1, size, size).astype(np.float32)
    blurred, opacity = cv2.GaussianBlur(crop, (0, 0), size / 4), np.minimum(1.5 * masks, 1)[..., None]
    occluded_crops = (blurred * opacity + crop * (1 - opacity)).round().astype(np.uint8)
    scores = score_crops(np.concatenate([crop[None], occluded_crops]))
    logits = np.log((scores + 1e-3) / (1.001 - scores))  # The score itself saturates near 0 and 1.
    return np.asarray(np.tensordot(logits[0] - logits[1:], masks, 1) / masks.sum(0), np.float32)
