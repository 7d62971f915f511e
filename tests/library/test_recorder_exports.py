"""Elementary streams, recorder containers and files with several video tracks."""

import io
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from support.commands import run_ffmpeg
from support.media import create_test_image, write_dav
from wince.media.loader import open_media
from wince_api.assessments.media_stream import MediaStream

TEST_PATTERN = ["-f", "lavfi", "-i", "testsrc2=s=160x120:r=10:d=2"]
H264_OPTIONS = "-c:v libx264 -g 10 -f h264"


def encode_jpeg(width, height, **options):
    Image.fromarray(create_test_image(width, height)).save(buffer := io.BytesIO(), "JPEG", **options)
    return buffer.getvalue()


def sniff_media_type(path):
    content = path.read_bytes()
    list(stream := MediaStream(content[offset : offset + 1000] for offset in range(0, len(content), 1000)))
    return stream.media_type


def assert_clip_timing(path, frame_count, frame_rate):
    assert sniff_media_type(path).startswith("video/")
    clip = open_media(path)
    assert (clip.kind, clip.frame_count) == ("clip", frame_count)
    assert clip.duration_s * frame_rate == pytest.approx(frame_count, abs=1)
    expected_times_s = np.arange(frame_count) / frame_rate
    assert [frame.time_s for frame in clip.iter_frames()] == pytest.approx(expected_times_s, abs=0.01)


@pytest.mark.parametrize(
    ("options", "frame_rate"),
    [
        (H264_OPTIONS, 10),
        (f"-bsf:v h264_metadata=tick_rate=90000 {H264_OPTIONS}", 25),
        ("-c:v libx265 -x265-params log-level=0 -f hevc", 10),
        ("-c:v libx265 -x265-params log-level=0:vui-timing-info=0 -f hevc", 25),
        ("-f mjpeg", 25),
        ("-f mpjpeg", 25),
    ],
)
def test_elementary_stream_is_a_clip_at_its_declared_rate(tmp_path, options, frame_rate):
    path = run_ffmpeg(*TEST_PATTERN, *options.split(), tmp_path / "no-suffix")
    assert_clip_timing(path, 20, frame_rate)
    assert_clip_timing(path.rename(tmp_path / "wrong-suffix.jpg"), 20, frame_rate)


def test_dav_is_a_clip(tmp_path):
    stream_path = run_ffmpeg(*TEST_PATTERN, "-bf", 0, *H264_OPTIONS.split(), tmp_path / "a.h264")
    assert_clip_timing(path := write_dav(tmp_path / "recording", stream_path, rate=10), 20, 10)
    assert open_media(path).captured_at == datetime(2024, 5, 3, 5, 32)


def test_jpeg_with_secondary_images_is_a_photo(tmp_path):
    image, primary = Image.fromarray(create_test_image()), encode_jpeg(320, 240)
    image.save(stereo := io.BytesIO(), "MPO", save_all=True, append_images=[image, image])
    contents = {
        "stereo": stereo.getvalue(),
        "depth": encode_jpeg(320, 240, xmp=b"<Container:Directory/>") + primary,
        "preview": primary + encode_jpeg(64, 48),
        "thumbnail": encode_jpeg(320, 240, comment=primary * 2),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        assert (open_media(tmp_path / name).kind, sniff_media_type(tmp_path / name)) == ("photo", "image/jpeg"), name


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(
    ("other_track", "expected_width"),
    [
        ("testsrc2=s=320x240:r=1:d=2", 160),
        ("smptebars=s=320x240:r=10:d=2", 160),
        ("testsrc2=s=320x240:r=5:d=2", 320),
        ("testsrc2=s=80x60:r=30:d=2", 160),
    ],
)
def test_main_track_is_the_largest_with_motion(tmp_path, suffix, other_track, expected_width):
    inputs = ["-f", "lavfi", "-i", other_track, *TEST_PATTERN]
    path = run_ffmpeg(*inputs, "-map", 0, "-map", 1, "-preset", "ultrafast", tmp_path / f"a.{suffix}")
    assert next(open_media(path).iter_frames()).width == expected_width
