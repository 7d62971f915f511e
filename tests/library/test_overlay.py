"""What the overlay draws."""

import io

import cv2
import numpy as np
from PIL import Image

from wince.overlay import drawing
from wince.schemas.result import Track

DIAMOND_XY = np.array([[20.5, 50.5], [80.5, 50.5], [50.5, 30.5], [50.5, 70.5]])  # not in order around it


def test_outline_encloses_the_visible_keypoints_without_crossing():
    pixels, points = np.zeros((400, 400, 3), np.uint8), [*np.column_stack([DIAMOND_XY, [1] * 4]), (95, 95, 0.1)]
    drawing.draw_face(pixels, [drawing.Part(list(range(5)), (255, 0, 0))], points, (0, 0, 100, 100), 4)
    is_outline = (pixels[..., 0] > 128) & (pixels[..., 1] < 64)
    assert all(is_outline[y, x] for x, y in (DIAMOND_XY * 4).astype(int))
    assert not is_outline[290:].any()
    assert cv2.connectedComponents((~is_outline).astype(np.uint8), connectivity=4)[0] == 3  # outline, inside, outside


def test_track_stored_without_parts_derives_them(assessor):
    skeleton = assessor.manifest.skeleton
    track = Track(verdict="pain_signs", deciding_regions=[], keypoint_names=skeleton.keypoints, frames=[])
    assert track.part_keypoints == skeleton.part_keypoints


def test_verdict_is_confined_to_the_rows_that_the_web_app_crops(assessor, photo):
    pixels = np.asarray(Image.open(io.BytesIO(assessor.assess(photo).overlay_jpeg())).convert("L"), int)
    assert np.abs(np.diff(pixels[:80, -20])).argmax() + 1 == 44
