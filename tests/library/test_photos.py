import csv
import io
import struct
import subprocess
import sys
import zlib
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from library.image_assertions import assert_images_close, decode_first_frame
from support.commands import run_ffmpeg
from support.media import create_test_image
from wince import WinceError
from wince.limits import Limits
from wince.media.loader import open_media


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "heic"])
@pytest.mark.parametrize("orientation", range(9))
def test_orientation_is_applied_once(tmp_path, orientation, suffix):
    image = Image.fromarray(create_test_image())
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.save(path := tmp_path / f"rotated.{suffix}", exif=image.getexif().tobytes())
    assert_images_close(decode_first_frame(path), np.asarray(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize(
    ("mode", "format"),
    [("RGBA", "PNG"), ("P", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("RGB", "HEIF"), ("RGB", "AVIF")],
)
def test_format_is_detected_from_content(tmp_path, mode, format):
    image = Image.fromarray(create_test_image())
    (image.quantize() if mode == "P" else image.convert(mode)).save(path := tmp_path / "photo.mp4", format)
    assert_images_close(decode_first_frame(path), create_test_image())


def test_sixteen_bit_grey_is_scaled(tmp_path):
    grey = create_test_image()[..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(path := tmp_path / "grey.png")
    assert_images_close(decode_first_frame(path), np.dstack([grey] * 3), tolerance=0.1)


def test_mpo_and_motion_photo_decode_to_primary_image(tmp_path):
    image = Image.fromarray(create_test_image())
    image.save(mpo := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (64, 48))])
    image.save(motion := tmp_path / "b.jpg")
    motion.write_bytes(motion.read_bytes() + b"\0\0\0\x18ftypmp42" + bytes(999))
    assert_images_close(decode_first_frame(mpo), create_test_image())
    assert_images_close(decode_first_frame(motion), create_test_image())


def test_200_megapixels_are_downscaled_while_decoding(tmp_path):
    Image.new("L", (16320, 12240), 90).save(path := tmp_path / "huge.jpg")
    frame = next(open_media(path).iter_frames())
    assert (frame.width, frame.height) == (16320, 12240)
    assert frame.pixels.shape == (1530, 2040, 3)


@pytest.mark.parametrize("side", [16_000, 60_000])
def test_pixel_limit_is_enforced_from_header(tmp_path, side):
    Image.new("L", (1, 1)).save(buffer := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + buffer.getvalue()[24:29]
    content = buffer.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + buffer.getvalue()[33:]
    (path := tmp_path / "bomb.png").write_bytes(content)
    with pytest.raises(WinceError, match="250 megapixels") as error_info:
        open_media(path)
    assert error_info.value.code == "too_many_pixels"


def test_large_palette_image_is_converted_without_full_size_copies(tmp_path):
    image = Image.new("P", (8000, 6000), 1)
    image.putpalette([0, 0, 0, 200, 60, 50])
    image.paste(0, (0, 3000, 8000, 6000))
    image.save(path := tmp_path / "palette.png", transparency=0)
    script = """
import pathlib, re, sys
from wince.media.loader import open_media
def read_peak_bytes(): return 1024 * int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
baseline_bytes, pixels = read_peak_bytes(), open_media(pathlib.Path(sys.argv[1])).frame.pixels
print(read_peak_bytes() - baseline_bytes, *pixels[599, 0], *pixels[600, 0])
"""
    peak_bytes, *colours = map(int, subprocess.check_output([sys.executable, "-c", script, path]).split())
    assert colours == [200, 60, 50, 255, 255, 255]
    assert peak_bytes < 3 * 8000 * 6000


@pytest.mark.parametrize(
    ("size", "options", "limits", "message"),
    [
        ((70_000, 1), {"format": "PNG"}, {}, "65,535 pixels on a side"),
        ((1000, 1000), {"format": "WEBP"}, {"photo_memory_bytes": 10e6}, "takes 16 MB to decode"),
        ((1000, 1000), {"format": "JPEG", "progressive": True}, {"photo_memory_bytes": 2e6}, "takes 3 MB to decode"),
        ((1000, 1000), {"format": "BMP"}, {"photo_file_bytes": 1e6}, "limit of 1 MB"),
    ],
)
def test_side_and_memory_limits_are_stated_in_the_error(tmp_path, size, options, limits, message):
    Image.new("RGB", size).save(path := tmp_path / "photo", **options)
    with pytest.raises(WinceError, match=message):
        open_media(path, Limits(**limits))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff"])
def test_stored_pixel_aspect_is_applied(tmp_path, suffix):
    squeezed = Image.fromarray(create_test_image(160, 240))
    squeezed.save(by_density := tmp_path / f"density.{suffix}", dpi=(72, 144))
    by_ratio = run_ffmpeg("-i", by_density, "-vf", "setsar=2", "-q:v", 2, tmp_path / f"ratio.{suffix}")
    for path in (by_density, by_ratio):
        assert_images_close(decode_first_frame(path), create_test_image())
    squeezed.save(by_density, dpi=(1, 300))
    assert decode_first_frame(by_density).shape == (240, 160, 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_truncated_photo_raises_truncated_media(tmp_path, format):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "truncated", format)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(WinceError) as error_info:
        open_media(path)
    assert error_info.value.code == "truncated_media"


@pytest.mark.parametrize(
    ("content", "expected_code"), [(None, "unreadable_file"), (b"", "empty_file"), (bytes(101), "file_too_large")]
)
def test_missing_empty_and_oversized_files_raise(tmp_path, content, expected_code):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(WinceError) as error_info:
        open_media(tmp_path / "a.jpg", Limits(file_bytes=100))
    assert error_info.value.code == expected_code


@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        ("+02:00", datetime(2026, 5, 1, 4, 30, tzinfo=UTC)),
        (None, datetime(2026, 5, 1, 6, 30)),
        ("   :  ", datetime(2026, 5, 1, 6, 30)),
    ],
)
def test_capture_time_is_utc_with_an_offset_and_naive_without(tmp_path, offset, expected):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: "2026:05:01 06:30:00",
        **({ExifTags.Base.OffsetTimeOriginal: offset} if offset else {}),
    }
    Image.fromarray(create_test_image()).save(path := tmp_path / "a.jpg", exif=exif)
    assert open_media(path).captured_at == expected


def test_real_phone_files_are_upright_and_inconclusive(public_data, assessor):
    with (public_data / "phone/SOURCES.tsv").open() as table:
        sizes = {row["file"]: row["upright"] for row in csv.DictReader(table, delimiter="\t") if row["upright"] != "-"}
    results = {name: assessor.assess(public_data / "phone" / name).result for name in sizes}
    assert {name: f"{result.media.width}x{result.media.height}" for name, result in results.items()} == sizes
    assert {result.verdict for result in results.values()} == {"inconclusive"}
