"""Fixtures that the training tests share."""

import cv2
import numpy as np
import pytest

from support.media import load_pixels

# Only one photo in eight suits `cows`, so those that are known to suit it are assessed first.
LIKELY_COW_NUMBERS = {
    155,
    156,
    163,
    177,
    184,
    187,
    193,
    195,
    202,
    211,
    216,
    217,
    218,
    225,
    226,
    227,
    232,
    233,
    234,
    235,
}


@pytest.fixture(scope="session")
def training_images(public_data, assessor):
    """The labelled images of the training split that show exactly one cow."""
    from wince_training.labels.images import load_images

    images = load_images(public_data, assessor.manifest.skeleton.keypoints, ("dairy", "beef", "zebu"))
    return [image for image in images if image.split == "train" and len(image.heads) == 1]


@pytest.fixture(scope="session")
def cows(torch, training_images, assessor):
    """Twenty clearly visible faces with a negative verdict: each one's pixels, and the keypoints of its eyes."""
    from wince.media.frame import RgbFrame
    from wince.media.photo import Photo

    faces = []
    candidates = [image for image in training_images if "head-masks" in image.name]
    for image in sorted(candidates, key=lambda image: int(image.path.stem) not in LIKELY_COW_NUMBERS):
        if len(faces) < 20:
            pixels = cv2.resize(load_pixels(image.path), (320, 320), interpolation=cv2.INTER_AREA)
            result = assessor.assess_media(Photo(RgbFrame.from_pixels(pixels), None)).result
            if result.verdict == "no_pain_signs" and len(result.regions["eyes"].boxes) == 2:
                faces.append((pixels, np.array([(point.x, point.y) for point in result.face.keypoints[:8]])))
    return faces
