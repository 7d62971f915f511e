"""Screenshots, letterboxes, pillarboxes and squeezed pictures."""

import cv2
import numpy as np
import pytest
from PIL import Image

from support.media import load_pixels, write_clip
from wince.media.borders import detect_content_box, mark_content_boxes
from wince.media.frame import RgbFrame
from wince.media.photo import Photo

TEXTURE = cv2.resize(np.random.default_rng(0).integers(20, 220, (30, 40, 3), np.uint8), (400, 300))


def add_borders(pixels, left, top, right, bottom, level=0):
    return np.pad(pixels, [(top, bottom), (left, right), (0, 0)], constant_values=level)


def detect_in_jpeg(pixels):
    jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    return detect_content_box(RgbFrame.from_pixels(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)))


@pytest.mark.parametrize("level", [0, 28, 255])
@pytest.mark.parametrize("margins", [(0, 283, 0, 290), (171, 0, 171, 0), (45, 300, 70, 401), (0, 0, 0, 60)])
def test_content_box_is_the_picture(margins, level):
    left, top, _, _ = margins
    expected = (left, top, left + 400, top + 300)
    assert detect_in_jpeg(add_borders(TEXTURE, *margins, level)) == pytest.approx(expected, abs=1)


def test_text_in_a_border_is_ignored():
    screenshot = add_borders(TEXTURE, 0, 280, 0, 280)
    for baseline_y in (25, 250, 640, 840):
        cv2.putText(screenshot, "09:41  Share  Edit  Delete", (10, baseline_y), 0, 0.8, (255, 255, 255), 2)
    assert detect_in_jpeg(screenshot) == pytest.approx((0, 280, 400, 580), abs=1)


def test_second_picture_is_kept():
    collage = np.vstack([add_borders(TEXTURE, 0, 100, 0, 50), add_borders(TEXTURE[:120], 0, 0, 0, 100)])
    assert detect_in_jpeg(collage) == pytest.approx((0, 100, 400, 570), abs=1)


def test_darkness_and_plain_backgrounds_are_not_borders():
    y, x = np.ogrid[-150:150, -200:200]
    radius = np.hypot(x, y)[..., None]
    torch_light = (TEXTURE * np.clip(1 - radius / 110, 0, 1)).astype(np.uint8)
    cut_out = np.where(radius < 100, TEXTURE, 255).astype(np.uint8)
    long_back = np.where(
        ((np.abs(x) < 180) & (np.abs(y + 0.025 * x) < 60) & (radius[..., 0] < 170))[..., None], TEXTURE, 255
    ).astype(np.uint8)
    doorway = np.maximum(add_borders(TEXTURE[50:250, 100:300], 100, 50, 100, 50), TEXTURE[::-1] // 8)
    for pixels in (torch_light, cut_out, long_back, doorway, TEXTURE * 0, TEXTURE):
        assert detect_in_jpeg(pixels) is None


def test_clip_is_examined_once_a_second():
    images = [TEXTURE * 0, *[add_borders(TEXTURE[100:200], 0, 100, 0, 100)] * 3, TEXTURE]
    frames = [RgbFrame(400, 300, index / 2, pixels) for index, pixels in enumerate(images)]
    content_box = (0, 100, 400, 200)
    assert [frame.content_box for frame in mark_content_boxes(frames)] == [None, None, content_box, content_box, None]


@pytest.mark.parametrize("kind", ["photo", "clip"])
def test_bordered_picture_keeps_its_verdict_in_original_coordinates(assessor, negative_photo, tmp_path, kind):
    def assess_pixels(pixels):
        if kind == "clip":
            return assessor.assess(write_clip(tmp_path / "a.mp4", [pixels] * 15, rate=5)).result
        Image.fromarray(pixels).save(tmp_path / "a.bmp")
        return assessor.assess(tmp_path / "a.bmp").result

    picture = cv2.resize(load_pixels(negative_photo), (240, 240), interpolation=cv2.INTER_AREA)
    expected, result = assess_pixels(picture), assess_pixels(add_borders(picture, 40, 700, 40, 760))
    assert (result.verdict, expected.verdict) == ("no_pain_signs", "no_pain_signs")
    assert (result.media.width, result.media.height) == (320, 1700)
    assert result.face.box == pytest.approx(np.add(expected.face.box, [40, 700, 40, 700]), abs=5)


@pytest.mark.parametrize(("scale_x", "scale_y"), [(0.5, 1), (0.75, 1), (1, 0.5)])
def test_undeclared_squeeze_does_not_reverse_the_verdict(assessor, negative_photo, positive_photo, scale_x, scale_y):
    for path, opposite_verdict in ((negative_photo, "pain_signs"), (positive_photo, "no_pain_signs")):
        pixels = cv2.resize(load_pixels(path), None, fx=scale_x, fy=scale_y, interpolation=cv2.INTER_AREA)
        assert assessor.assess_media(Photo(RgbFrame.from_pixels(pixels), None)).result.verdict != opposite_verdict
