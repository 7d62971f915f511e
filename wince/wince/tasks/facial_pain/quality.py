"""Image quality checks, and the reason code for a face that fails them."""

import numpy as np

from wince.geometry import BoolArray
from wince.media.frame import Frame
from wince.pose.alignment import FaceAligner
from wince.pose.face import Face
from wince.schemas.manifest import QualityThresholds
from wince.schemas.result import ReasonCode
from wince.schemas.skeleton import FaceClass

CLOSE_UP_FRACTION = 0.9  # of both sides of the frame


def get_rejection_reason(
    face: Face | None, frame: Frame, aligner: FaceAligner, thresholds: QualityThresholds
) -> ReasonCode | None:
    """Return why no region of `face` may be scored, or None if it passes."""
    if face is None:
        return "too_dark" if _compute_mean_brightness(frame) < thresholds.min_brightness else "no_face"
    # A dim face is often classified as another species, so that reason needs more light.
    is_other_species = face.face_class == FaceClass.OTHER_SPECIES
    min_brightness = thresholds.dim_brightness if is_other_species else thresholds.min_brightness
    if face.appearance and face.appearance.brightness < min_brightness:
        return "too_dark"
    if is_other_species:
        return "other_species"
    if face.face_class == FaceClass.MUZZLE_ONLY:
        return "too_close"
    min_size_px = min(
        thresholds.min_size_fraction * frame.content_size.max(),
        thresholds.sufficient_size_px / frame.resolution_scale,
    )
    if face.size < min_size_px or aligner.compute_head_length(face.points_xy) < thresholds.min_head_px:
        return "too_far"
    return "region_hidden" if face.confidence < thresholds.face_confidence else None


def diagnose_unscored_regions(
    face: Face, frame: Frame, visible_mask: BoolArray, valid_mask: BoolArray, thresholds: QualityThresholds
) -> ReasonCode | None:
    """Return the likeliest reason why a required region was not scored, or None if all were.

    The masks have one entry per required region. A face that fills the frame without the first is `too_close`.
    """
    if valid_mask.all():
        return None
    if face.appearance and face.appearance.brightness < thresholds.dim_brightness:
        return "too_dark"
    if face.size < thresholds.near_size_fraction * frame.content_size.max():
        return "too_far"
    size_fractions = (face.box_xyxy[2:] - face.box_xyxy[:2]) / frame.content_size
    if not visible_mask[0] and size_fractions.min() > CLOSE_UP_FRACTION:
        return "too_close"
    if visible_mask.all() and face.appearance and face.appearance.sharpness < thresholds.min_sharpness:
        return "blurred"
    return "region_hidden"


def _compute_mean_brightness(frame: Frame) -> float:
    transform = np.diag([*frame.content_size / 16, 1])
    transform[:2, 2] = frame.content_xyxy[:2]
    return float(frame.sample_pixels(transform, 16, 16).mean())
