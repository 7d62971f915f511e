import io

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from support.commands import run_ffmpeg
from support.media import (
    convert_to_hdr,
    create_test_image,
    load_pixels,
    write_clip,
    write_display_matrix,
    write_jittered_clip,
)
from wince.geometry import compute_iou
from wince.overlay.video import render_clip


@pytest.fixture
def assess_pixels(assessor, tmp_path):
    def assess_image(pixels):
        Image.fromarray(np.ascontiguousarray(pixels)).save(tmp_path / "image.png")
        return assessor.assess(tmp_path / "image.png").result

    return assess_image


def get_reason_codes(result):
    return [reason.code for reason in result.reasons]


def compute_centre(result, prefix):
    return np.mean([(point.x, point.y) for point in result.face.keypoints if point.name.startswith(prefix)], axis=0)


def test_negative_photo_has_keypoints_and_region_evidence(assessor, negative_photo):
    assessment = assessor.assess(negative_photo)
    result = assessment.result
    assert (result.verdict, result.reasons, result.frames_scored, result.other_faces) == ("no_pain_signs", [], 1, 0)
    assert result.model.basis == "facial_signs"
    assert len(result.face.keypoints) == 30
    # The face is frontal, and left and right are the animal's.
    assert compute_centre(result, "right_eye")[0] < compute_centre(result, "left_eye")[0]
    assert [len(region.boxes) for region in result.regions.values()] == [2, 2, 1]
    assert set(assessment.region_jpegs()) == {"eyes", "ears", "muzzle"}


def test_positive_face_is_positive_as_photo_and_clip(assessor, positive_photo, tmp_path):
    photo = assessor.assess(positive_photo).result
    clip = assessor.assess(write_jittered_clip(tmp_path / "a.mp4", [(positive_photo, 3)])).result
    assert photo.verdict == clip.verdict == "pain_signs"
    assert min(photo.regions["eyes"].score, photo.regions["ears"].score) > 0.4
    assert clip.bursts[0].end_s - clip.bursts[0].start_s > 2


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_result_is_invariant_to_rotation(assess_pixels, negative_photo, quarter_turns):
    pixels = load_pixels(negative_photo)
    upright, rotated = assess_pixels(pixels), assess_pixels(np.rot90(pixels, quarter_turns))
    eye = compute_centre(upright, "left_eye")
    for _ in range(quarter_turns):
        eye = np.array([eye[1], len(pixels) - eye[0]])
    assert rotated.verdict == upright.verdict
    assert compute_centre(rotated, "left_eye") == pytest.approx(eye, abs=10)


def test_coordinates_are_upright_and_exif_is_dropped(assessor, negative_photo, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.IFD.GPSInfo] = 6, {ExifTags.GPS.GPSLatitudeRef: "N"}
    Image.open(negative_photo).resize((4096, 4096)).rotate(90).save(path := tmp_path / "big.jpg", exif=exif)
    big, small = assessor.assess(path), assessor.assess(negative_photo).result
    assert big.result.verdict == small.verdict
    assert compute_iou(np.array(big.result.face.box), np.array(small.face.box) * 8) > 0.9
    assert not any(
        Image.open(io.BytesIO(jpeg)).getexif() for jpeg in [big.overlay_jpeg(), *big.region_jpegs().values()]
    )


@pytest.mark.parametrize(
    ("degrade", "expected_code"),
    [
        (lambda pixels: pixels // 12, "too_dark"),
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 10), "blurred"),
        (lambda pixels: np.pad(cv2.resize(pixels, (150, 150)), [(300, 300), (400, 400), (0, 0)], "edge"), "too_far"),
        (lambda pixels: pixels[:, 165:-165], "region_hidden"),
        (lambda pixels: np.hstack([pixels, pixels[:, ::-1]]), "several_animals"),
    ],
)
def test_degraded_photo_reports_reason_and_remedy(assess_pixels, negative_photo, degrade, expected_code):
    result = assess_pixels(degrade(load_pixels(negative_photo)))
    assert (result.verdict, get_reason_codes(result)[0]) == ("inconclusive", expected_code)
    assert result.reasons[0].message in result.advice


@pytest.mark.parametrize(
    ("name", "expected_code"), [("sheep/faces/0001.jpg", "other_species"), ("cattle/muzzle-only/0001.jpg", "too_close")]
)
def test_other_species_and_muzzle_only_are_not_scored(assessor, public_data, name, expected_code):
    result = assessor.assess(public_data / name).result
    assert (get_reason_codes(result), result.score, result.face) == ([expected_code], None, None)


def test_image_without_face_reports_no_face(assess_pixels):
    result = assess_pixels(create_test_image())
    assert (get_reason_codes(result), result.score, result.face, result.timeline) == (["no_face"], None, None, [])
    assert not any(region.visible for region in result.regions.values())


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 2)])
def test_extreme_aspect_ratios_get_an_overlay(assessor, tmp_path, shape):
    Image.new("RGB", shape, "green").save(tmp_path / "a.png")
    assessment = assessor.assess(tmp_path / "a.png")
    assert assessment.result.verdict == "inconclusive"
    assert Image.open(io.BytesIO(assessment.overlay_jpeg())).width >= 480


def test_real_negative_clip_has_stable_keypoints_and_bounded_result(assessor, public_data):
    assessment = assessor.assess(public_data / "cattle/clips/red-cow-chewing.mp4")
    result = assessment.result
    assert result.verdict == "no_pain_signs"
    assert result.frames_scored > 0.95 * result.media.frames
    assert len(result.timeline) == 120
    assert max(moment.score or 0 for moment in result.timeline) == max(f.score or 0 for f in assessment.track.frames)
    assert len(result.model_dump_json()) < 20_000
    points = np.array([frame.keypoints for frame in assessment.track.frames])[..., :2]
    assert np.linalg.norm(np.diff(points, 2, axis=0), axis=2).mean() < 0.5  # pixels of jerk, on a 250-pixel head


@pytest.mark.parametrize(
    ("name", "expected_code"),
    [
        ("dark-barn", "too_dark"),
        ("distant", "too_far"),
        ("herd", "too_far"),
        ("lying-far", "too_far"),
        ("muzzle-only", "too_close"),
    ],
)
def test_low_quality_clips_report_expected_reason(assessor, public_data, name, expected_code):
    result = assessor.assess(public_data / f"cattle/clips/{name}.mp4").result
    assert expected_code in get_reason_codes(result)
    assert (result.other_faces > 1) == (name == "herd")


@pytest.mark.parametrize("region", ["eyes", "ears"])
def test_blink_or_ear_flick_is_scored_but_not_positive(assessor, negative_photo, tmp_path, region):
    from wince_training.signs import synthesis

    baseline = modified = load_pixels(negative_photo)
    points = np.array([(point.x, point.y) for point in assessor.assess(negative_photo).result.face.keypoints])
    if region == "eyes":
        modified = synthesis.narrow_eye(synthesis.narrow_eye(baseline, points[:4], 0.1), points[4:8], 0.1)
    else:
        modified = synthesis.droop_ear(baseline, points[8:13], 50)[0]
    result = assessor.assess(
        write_jittered_clip(tmp_path / "a.mp4", [(baseline, 1.5), (modified, 0.3), (baseline, 1.5)])
    ).result
    assert result.verdict == "no_pain_signs"
    assert 1.5 <= max(result.timeline, key=lambda moment: moment.regions.get(region, 0)).time_s <= 2


@pytest.mark.parametrize("encoding", ["hlg", "pq", "portrait", "60 fps", "webm"])
def test_clip_encodings_give_equal_results(assessor, negative_clip, negative_photo, tmp_path, encoding):
    target = tmp_path / "twin.mp4"
    variant = {
        "hlg": lambda: convert_to_hdr(negative_clip, target, "arib-std-b67"),
        "pq": lambda: convert_to_hdr(negative_clip, target, "smpte2084"),
        "portrait": lambda: write_display_matrix(
            run_ffmpeg("-i", negative_clip, "-vf", "transpose=2", target), target, 0, 1, -1, 0
        ),
        "60 fps": lambda: write_jittered_clip(target, [(negative_photo, 3)], rate=60),
        "webm": lambda: run_ffmpeg(
            "-i",
            negative_clip,
            "-c:v",
            "libvpx",
            "-b:v",
            "3M",
            "-deadline",
            "realtime",
            "-live",
            1,
            tmp_path / "a.webm",
        ),
    }[encoding]()
    original, result = assessor.assess(negative_clip).result, assessor.assess(variant).result
    assert result.verdict == original.verdict == "no_pain_signs"
    assert result.score == pytest.approx(original.score, abs=0.05)
    assert result.frames_scored == pytest.approx(90, abs=1)
    assert (result.media.width, result.media.height) == (640, 480)


def test_tracker_keeps_subject_and_counts_other_face(assessor, negative_photo, other_negative_photo, tmp_path):
    def create_scene(other_px):
        pixels = np.full((512, 960, 3), 120, np.uint8)
        pixels[:, :512] = load_pixels(negative_photo)
        pixels[:other_px, -other_px:] = cv2.resize(load_pixels(other_negative_photo), (other_px, other_px))
        return pixels

    scenes = [(create_scene(220), 2), (create_scene(440), 1), (create_scene(220), 2)]
    assessment = assessor.assess(write_jittered_clip(tmp_path / "a.mp4", scenes, size=(960, 512)))
    assert (assessment.result.verdict, assessment.result.other_faces) == ("no_pain_signs", 1)
    assert all(frame.box[0] < 300 for frame in assessment.track.frames)


def test_two_consecutive_animals_are_inconclusive(assessor, negative_photo, positive_photo, tmp_path):
    result = assessor.assess(
        write_jittered_clip(tmp_path / "a.mp4", [(negative_photo, 3), (positive_photo, 2.5)])
    ).result
    assert (get_reason_codes(result), result.other_faces) == (["several_animals"], 1)


def test_positive_secondary_track_prevents_negative_verdict(assessor, negative_photo, positive_photo, tmp_path):
    result = assessor.assess(
        write_jittered_clip(tmp_path / "a.mp4", [(positive_photo, 1.2), (negative_photo, 4)])
    ).result
    assert get_reason_codes(result) == ["several_animals"]


def test_head_of_similar_size_beside_subject_prevents_negative_verdict(assess_pixels, negative_photo):
    pixels = load_pixels(negative_photo)

    def assess_with_neighbour(scale):
        neighbour = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        margins = [(0, len(pixels) - len(neighbour)), (0, pixels.shape[1] - neighbour.shape[1]), (0, 0)]
        row = np.hstack([np.pad(neighbour, margins, "edge"), pixels])
        result = assess_pixels(np.pad(row, [(0, 0), (0, pixels.shape[1]), (0, 0)], "edge"))
        return result.verdict, get_reason_codes(result), result.other_faces

    assert assess_with_neighbour(0.85) == ("inconclusive", ["several_animals"], 1)
    assert assess_with_neighbour(0.45) == ("no_pain_signs", [], 1)


def test_switch_to_infrared_is_not_another_animal(assessor, public_data, tmp_path):
    options = "-t", 4, "-vf", "hue=s=0:enable='gte(t,2)'", "-preset", "ultrafast", "-crf", 18
    clip = run_ffmpeg("-i", public_data / "cattle/clips/red-cow-chewing.mp4", *options, tmp_path / "a.mp4")
    result = assessor.assess(clip).result
    assert ("several_animals" in get_reason_codes(result), result.other_faces) == (False, 0)
    assert result.frames_scored == result.media.frames


def test_returning_animal_keeps_its_track(assessor, negative_photo, tmp_path):
    result = assessor.assess(
        write_jittered_clip(
            tmp_path / "a.mp4", [(negative_photo, 1.2), (create_test_image(), 1), (negative_photo, 1.2)]
        )
    ).result
    assert (result.verdict, result.other_faces) == ("no_pain_signs", 0)


def test_overlay_clip_is_faststart_h264_without_metadata(assessor, tmp_path):
    times_s = [0, 0.04, 0.1, 0.5, 0.54]
    original = write_clip(tmp_path / "a.mp4", [create_test_image()] * 5, times_s=times_s)
    tagged = run_ffmpeg("-i", original, "-c", "copy", "-metadata", "location=+51.5-000.1/", tmp_path / "b.mp4")
    source = write_display_matrix(tagged, tagged, 0, 1, -1, 0)
    render_clip(source, assessor.assess(source).track, target := tmp_path / "overlay.mp4")
    with av.open(str(target)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.profile, codec.pix_fmt) == ("h264", "Main", "yuv420p")
        assert codec.height > codec.width
        assert "location" not in container.metadata
        assert [frame.time for frame in container.decode(video=0)] == pytest.approx(times_s, abs=1e-3)
    assert target.read_bytes().index(b"moov") < target.read_bytes().index(b"mdat")
