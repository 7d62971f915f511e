"""Features that cannot show pain. If they predict the label, the data set is confounded."""

import cv2
import numpy as np

from wince.geometry import BoolArray, FloatArray, RotatedCrop, compute_bounding_box
from wince.media.frame import PADDING_VALUE, Frame
from wince.pose.alignment import FaceAligner
from wince.pose.face import Face
from wince.runtime.session import Session
from wince.schemas.manifest import Manifest

SHAM_POSITIONS = np.linspace(0.3, 0.7, 9)  # fractions of the skeleton's axis
SHAM_SIZE = 0.2  # in head lengths
BLANK_MARGIN = 0.03  # in head lengths
COLOUR_QUANTILES = np.linspace(0.02, 0.98, 32)  # In three channels, these weigh as much as a default embedding.
COLOUR_SAMPLE_PX = 256


def locate_sham_crop(face: Face, aligner: FaceAligner) -> RotatedCrop:
    """Return the patch on the skeleton's axis that is farthest from every region: in cattle, the bridge of the nose."""
    points = face.points_xy
    start, end = points[aligner.axis_start].mean(0), points[aligner.axis_end].mean(0)
    centres = start + SHAM_POSITIONS[:, None] * (end - start)
    distances = np.linalg.norm(centres[:, None] - points[np.concatenate(aligner.part_keypoints)], axis=-1)
    x, y = centres[distances.min(1).argmax()]
    return RotatedCrop(x, y, SHAM_SIZE * aligner.compute_head_length(points), aligner.compute_roll(points))


def encode_sham_crop(
    frame: Frame, face: Face, aligner: FaceAligner, encoder: Session, manifest: Manifest
) -> FloatArray:
    """Return the encoder's output for the patch of `locate_sham_crop`."""
    return encoder.run_batch(frame.extract_crop(locate_sham_crop(face, aligner), manifest.crop_px)[None]).ravel()


def compute_face_mask(frame: Frame, face: Face, aligner: FaceAligner, size: int) -> BoolArray:
    """Return a (size, size) mask of `frame` that covers the face's box and keypoints, with a margin.

    It is a rectangle, because an outline would reveal the position of the ears.
    """
    box = compute_bounding_box(np.vstack([face.box_xyxy.reshape(2, 2), face.points_xy[face.visible_mask]]))
    box = box + np.array([-1, -1, 1, 1]) * BLANK_MARGIN * aligner.compute_head_length(face.points_xy)
    left, top, right, bottom = np.maximum(box / ([frame.width, frame.height] * 2) * size, 0).astype(int)
    mask = np.zeros((size, size), bool)
    mask[top : bottom + 1, left : right + 1] = True
    return mask


def encode_background(
    frame: Frame, face: Face, aligner: FaceAligner, encoder: Session, manifest: Manifest
) -> FloatArray:
    """Describe `frame` with the face blanked: the mean embedding of its four quadrants, then its CIELAB quantiles.

    The quantiles are of the pixels outside the face. They supply the colour that the encoder is trained to ignore.
    """
    size = manifest.crop_px
    mask, pixels = compute_face_mask(frame, face, aligner, 2 * size), frame.resize_pixels(2 * size, 2 * size).copy()
    pixels[mask] = PADDING_VALUE
    quadrants = pixels.reshape(2, size, 2, size, 3).swapaxes(1, 2).reshape(4, size, size, 3)
    embedding = encoder.run_batch(quadrants).mean(0)[len(manifest.skeleton.regions) :][: manifest.embedding_size]
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)[mask if mask.all() else ~mask]
    return np.concatenate([embedding, np.quantile(lab, COLOUR_QUANTILES, axis=0).ravel()])


def compute_colour_statistics(frame: Frame) -> FloatArray:
    """Return the mean and the standard deviation of the frame's CIELAB channels, shape (6,)."""
    lab = cv2.cvtColor(frame.resize_pixels(COLOUR_SAMPLE_PX, COLOUR_SAMPLE_PX), cv2.COLOR_RGB2LAB)
    return np.array(cv2.meanStdDev(lab), float).ravel()
