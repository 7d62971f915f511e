"""Keypoint exports of photos that have an EXIF orientation."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from wince import WinceError
from wince.bundles.discovery import load_bundle
from wince_training.pose.annotations import read_annotations

SKELETON = load_bundle("cattle").manifest.skeleton
UPRIGHT_POINTS = {"head_top": (20, 10), "muzzle_top_middle": (24, 70)}


def read_export(directory, orientation, labelled_orientation):
    """Save a photo with `orientation`, label it as a tool that applies `labelled_orientation` shows it, and load it."""

    def apply_orientation(image, value):
        image.getexif()[ExifTags.Base.Orientation] = value
        return ImageOps.exif_transpose(image)

    upright = Image.new("L", (60, 100))
    for level, point in enumerate(UPRIGHT_POINTS.values(), 1):
        upright.putpixel(point, level)
    stored = Image.fromarray(np.asarray(apply_orientation(upright, {6: 8, 8: 6}.get(orientation, orientation))))
    shown = np.asarray(apply_orientation(stored.copy(), labelled_orientation))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    stored.save(directory / "cow.png", exif=exif)
    keypoints = [value for level in (1, 2) for value in (*np.argwhere(shown == level)[0, ::-1] + 0.5, 2)]
    content = {
        "categories": [{"id": 1, "name": "cow", "keypoints": list(UPRIGHT_POINTS)}],
        "images": [{"id": 1, "file_name": "cow.png", "width": shown.shape[1], "height": shown.shape[0]}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, *shown.shape[::-1]], "keypoints": keypoints}],
    }
    (directory / "labels.json").write_text(json.dumps(content))
    return read_annotations(directory, SKELETON)[0].heads[0]


@pytest.mark.parametrize(
    ("orientation", "labelled_orientation"),
    [*((value, value) for value in range(1, 9)), (5, 1), (6, 1), (7, 1), (8, 1)],
)
def test_labels_land_on_the_upright_image(tmp_path, orientation, labelled_orientation):
    head = read_export(tmp_path, orientation, labelled_orientation)
    indices = [SKELETON.keypoints.index(name) for name in UPRIGHT_POINTS]
    np.testing.assert_allclose(head.points_xy[indices] - 0.5, list(UPRIGHT_POINTS.values()))
    np.testing.assert_allclose(head.box_xyxy, [0, 0, 60, 100], atol=1e-9)


@pytest.mark.parametrize(("orientation", "labelled_orientation"), [(3, 1), (1, 6)])
def test_mismatch_that_the_size_cannot_resolve_names_the_image(tmp_path, orientation, labelled_orientation):
    with pytest.raises(WinceError, match=r"cow\.png: its labels"):
        read_export(tmp_path, orientation, labelled_orientation)
