import numpy as np
import pytest

from support.media import create_test_image
from wince.bundles.discovery import load_bundle
from wince.geometry import RotatedCrop, build_rotation_matrix, transform_box, transform_points
from wince.media.frame import PADDING_VALUE, RgbFrame
from wince.pose.alignment import FaceAligner


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("angle", [0, 0.4, -2.0, np.pi])
@pytest.mark.parametrize("side", [60, 300])
def test_crop_transform_maps_crop_pixels_to_image(angle, mirrored, side):
    pixels = np.zeros((600, 600, 3), np.uint8)
    pixels[290:300, 310:320] = 255
    crop = RotatedCrop(305, 300, side, angle, mirrored)
    crop_pixels = RgbFrame.from_pixels(pixels).extract_crop(crop, 64)[..., 0].astype(float)
    centre = (np.indices(crop_pixels.shape)[::-1] * crop_pixels).sum((1, 2)) / crop_pixels.sum() + 0.5
    assert transform_points(crop.get_transform(64), centre) == pytest.approx([315, 295], abs=0.5)


def test_crop_is_padded_outside_frame():
    crop_pixels = RgbFrame.from_pixels(create_test_image()).extract_crop(RotatedCrop(0, 0, 40), 40)
    assert (crop_pixels[:19] == PADDING_VALUE).all()
    assert (crop_pixels[21:, 21:] == create_test_image()[0, 0]).all()


def test_rotation_does_not_inflate_square_box():
    box = transform_box(RotatedCrop(0, 0, 10, 0.7).get_transform(10), np.array([0.0, 0, 10, 10]))
    assert box == pytest.approx([-5, -5, 5, 5])


def test_part_crops_rotate_and_scale_with_face():
    aligner = FaceAligner(load_bundle("cattle").manifest.skeleton)
    points = np.random.default_rng(0).uniform(0, 100, (30, 2))
    transformed_points = 3 * points @ build_rotation_matrix(1.0).T
    for before, after in zip(aligner.get_part_crops(points), aligner.get_part_crops(transformed_points), strict=True):
        assert after.get_transform(64)[:2] == pytest.approx(
            3 * build_rotation_matrix(1.0) @ before.get_transform(64)[:2]
        )
