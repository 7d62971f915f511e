"""Files that lack a trailer or a size field are accepted. Files that lack pixels are not."""

import io

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from support.commands import run_ffmpeg
from support.media import write_clip
from wince import WinceError
from wince.media.loader import open_media

NOISE = np.random.default_rng(0).integers(0, 256, (10, 64, 80, 3), np.uint8)
UNSET_LENGTHS = [bytes(4), b"\xff" * 4]


def encode_photo(format, mode="RGB", **options):
    first, *others = (Image.fromarray(pixels).convert(mode) for pixels in NOISE)
    first.save(buffer := io.BytesIO(), format, append_images=others if options.get("save_all") else [], **options)
    return buffer.getvalue()


def replace_bytes(content, offset, value):
    return content[:offset] + value + content[offset + len(value) :]


@pytest.fixture
def decode_content(tmp_path):
    """A function that returns the pixels of every frame of a file's content, or its error code."""

    def decode(content):
        (path := tmp_path / "media").write_bytes(content)
        try:
            return [frame.resize_pixels(80, 64).tobytes() for frame in open_media(path).iter_frames()]
        except WinceError as error:
            return error.code

    return decode


@pytest.fixture
def assert_outcomes(decode_content):
    """A function that asserts that each of `complete` decodes as `original` does, and each of `truncated` fails."""

    def assert_all(original, complete, truncated):
        assert isinstance(expected := decode_content(original), list)
        outcomes = [decode_content(content) for content in complete]
        assert [outcome == expected or str(outcome)[:20] for outcome in outcomes] == [True] * len(complete)
        assert [str(decode_content(content))[:20] for content in truncated] == ["truncated_media"] * len(truncated)

    return assert_all


@pytest.fixture(scope="module")
def source_clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("source") / "source.mp4", NOISE)


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"mode": "L"}, {"mode": "CMYK"}], ids=str
)
def test_jpeg_needs_every_block_but_no_end_marker(assert_outcomes, options):
    content = encode_photo("JPEG", **options)
    last_marker_offset = max(content.rfind(bytes([0xFF, marker])) for marker in (0xDA, 0xD0, 0xD1, 0xD2))
    half = content[: len(content) // 2]
    complete = [content[:-1], content[:-2], content[:-2] + bytes(500)]
    assert_outcomes(content, complete, [content[:-30], content[:last_marker_offset], half, half + bytes(99_999)])


def test_png_needs_no_trailing_chunks(assert_outcomes):
    (info := PngInfo()).add(b"prIv", bytes(100), after_idat=True)
    content, annotated = encode_photo("PNG"), encode_photo("PNG", pnginfo=info)
    assert_outcomes(content, [content[:-4], content[:-12], content[:-16], annotated[:-50]], [content[:-100]])


def test_animated_png_needs_no_trailer(assert_outcomes):
    content = encode_photo("PNG", save_all=True, duration=40)
    assert_outcomes(content, [content[:-12]], [content[:-100]])


@pytest.mark.parametrize("options", [{}, {"save_all": True, "duration": 40}], ids=str)
def test_gif_needs_no_trailer(assert_outcomes, options):
    content = encode_photo("GIF", **options)
    assert_outcomes(content, [content[:-1]], [] if options else [content[:-100]])


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"save_all": True, "duration": 40}], ids=str)
def test_webp_needs_no_length_or_metadata(assert_outcomes, options):
    content, annotated = encode_photo("WEBP", **options), encode_photo("WEBP", xmp=bytes(100), **options)
    unset = [replace_bytes(content, 4, length) for length in UNSET_LENGTHS]
    assert_outcomes(content, [*unset, annotated[:-50]], [whole[:-100] for whole in (content, *unset)])


def test_avi_needs_no_lengths_or_index(assert_outcomes, source_clip, tmp_path):
    content = run_ffmpeg("-i", source_clip, "-c:v", "mjpeg", tmp_path / "a.avi").read_bytes()
    index_offset, list_offset = content.rindex(b"idx1"), content.index(b"movi") - 4
    unset = [
        replace_bytes(replace_bytes(content[:index_offset], 4, length), list_offset, length) for length in UNSET_LENGTHS
    ]
    complete = [content[:index_offset], content[:-20], replace_bytes(content, 4, b"\xff" * 4), *unset]
    at_frame_boundary = content[: content.rindex(b"00dc", 0, index_offset)]
    assert_outcomes(content, complete, [at_frame_boundary, *(whole[:-100] for whole in unset)])


def test_mp4_needs_no_media_length_or_user_data(assert_outcomes, source_clip, tmp_path):
    content = run_ffmpeg("-i", source_clip, "-c", "copy", "-movflags", "+faststart", tmp_path / "a.mp4").read_bytes()
    unset = [replace_bytes(content, content.index(b"mdat") - 4, length) for length in UNSET_LENGTHS]
    index_last = source_clip.read_bytes()
    truncated = [index_last[: index_last.rindex(b"stco")], *(whole[:-100] for whole in unset)]
    assert_outcomes(content, [*unset, index_last[:-20]], truncated)


def test_matroska_needs_no_cues(assert_outcomes, source_clip, tmp_path):
    content = run_ffmpeg("-i", source_clip, "-c", "copy", "-g", 3, tmp_path / "a.mkv").read_bytes()
    cues_offset = content.rindex(b"\x1c\x53\xbb\x6b")
    assert_outcomes(content, [content[:cues_offset], content[:-5]], [content[: cues_offset - 100]])


def test_wmv_needs_no_index(assert_outcomes, source_clip, tmp_path):
    content = run_ffmpeg("-i", source_clip, tmp_path / "a.wmv").read_bytes()
    index_offset = content.rindex(bytes.fromhex("90080033b1e5cf11"))
    assert_outcomes(content, [content[:index_offset]], [content[: index_offset - 100]])


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_animation_is_a_clip(decode_content, format):
    assert len(decode_content(encode_photo(format, save_all=True, duration=40))) == len(NOISE)
