"""An upload's position reaches only the farm."""

import io
import random
import struct
from contextlib import suppress

import av
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from support.commands import run_ffmpeg
from support.media import create_test_image, write_clip
from support.server import parse_problem_response
from wince_api.redaction.patches import Source, UnsupportedStructure, apply_patches
from wince_api.redaction.service import find_patches

POSITION = "+48.8577+002.2950/"
XMP = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><GPSLatitude>{POSITION}</GPSLatitude></x:xmpmeta>'.encode()
PHOTO_FORMATS = ["JPEG", "MPO", "HEIF", "AVIF", "PNG", "WEBP", "TIFF", "GIF"]
SUBTITLE_OPTIONS = ["-map", "0", "-map", "1", "-map", "2", "-c:s"]
OPTIONS_BY_CLIP_NAME = {
    "subtitled.mp4": [*SUBTITLE_OPTIONS, "mov_text", "-movflags", "use_metadata_tags"],
    "subtitled.mov": [*SUBTITLE_OPTIONS, "mov_text", "-movflags", "faststart"],
    "fragmented.mp4": ["-sn", "-movflags", "frag_keyframe+empty_moov+use_metadata_tags"],
    "subtitled.mkv": [*SUBTITLE_OPTIONS, "srt"],
    "live.mkv": ["-sn", "-live", "1"],
    "trail-camera.avi": ["-sn", "-c:v", "mjpeg"],
}
pillow_heif.register_heif_opener()


def redact_content(content):
    patches = find_patches(Source(lambda start, end: content[start:end], len(content)))
    return b"".join(apply_patches((content[start : start + 99] for start in range(0, len(content), 99)), 0, patches))


def encode_photo(image_format):
    """Return a rotated photo with `POSITION` in each kind of metadata that Pillow writes to `image_format`."""
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (48.0, 51.0, 27.0), ExifTags.GPS.GPSMapDatum: POSITION}
    text.add_text("Location", POSITION, zip=True)
    image, options = Image.fromarray(create_test_image(64, 48)), {"xmp": XMP, "comment": POSITION, "pnginfo": text}
    if image_format in ("MPO", "GIF"):
        options |= {"save_all": True, "append_images": [ImageOps.mirror(image)]}
    image.save(file := io.BytesIO(), image_format, exif=exif.tobytes(), **options)
    return file.getvalue()


def decode_photo(content):
    """Return the upright pixels, and the metadata as text."""
    with Image.open(io.BytesIO(content)) as image:
        image.load()
        return np.asarray(
            ImageOps.exif_transpose(image)
        ), f"{image.info} {image.getexif().get_ifd(ExifTags.IFD.GPSInfo)}"


def list_packets(content):
    with av.open(io.BytesIO(content)) as container:
        streams = [*container.streams.video, *container.streams.audio]
        return sorted((packet.stream.type, packet.pts or 0, bytes(packet)) for packet in container.demux(streams))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Clips by name, with audio, and with `POSITION` in their tags and subtitles."""
    directory = tmp_path_factory.mktemp("clips")
    source = write_clip(directory / "source.mp4", [create_test_image(64, 48)] * 6)
    (subtitles := directory / "flight.srt").write_text(f"1\n00:00:00,000 --> 00:00:00,200\n{POSITION}\n")
    arguments = ["-i", source, "-f", "lavfi", "-i", "sine=d=0.2", "-i", subtitles, "-c:v", "copy", "-c:a", "aac"]
    arguments += ["-metadata", f"location={POSITION}", "-metadata", f"comment={POSITION}"]
    return {
        name: run_ffmpeg(*arguments, *options, directory / name).read_bytes()
        for name, options in OPTIONS_BY_CLIP_NAME.items()
    }


@pytest.mark.parametrize("image_format", PHOTO_FORMATS)
def test_photo_loses_its_position_and_keeps_its_pixels_and_orientation(image_format):
    redacted = redact_content(original := encode_photo(image_format))
    (expected_pixels, original_metadata), (pixels, metadata) = decode_photo(original), decode_photo(redacted)
    assert POSITION.encode() in original
    assert POSITION in original_metadata
    assert POSITION.encode() not in redacted
    assert POSITION not in metadata
    assert np.array_equal(pixels, expected_pixels)


@pytest.mark.parametrize("image_format", ["JPEG", "HEIF"])
def test_motion_photo_loses_its_clip(image_format, clips):
    clip, photo = clips["subtitled.mp4"], encode_photo(image_format)
    redacted = redact_content(photo + struct.pack(">I4s", 8 + len(clip), b"mpvd") + clip)
    assert redacted[len(photo) + 8 :] == bytes(len(clip))
    assert np.array_equal(decode_photo(redacted)[0], decode_photo(photo)[0])


@pytest.mark.parametrize("gap", [b"", bytes(500), f"\r\n--frame\r\nX-Position: {POSITION}\r\n\r\n".encode()])
def test_mjpeg_stream_keeps_every_frame(gap):
    frame = encode_photo("JPEG")
    assert redact_content(gap.join([frame] * 3)) == bytes(len(gap)).join([redact_content(frame)] * 3)


@pytest.mark.parametrize("name", OPTIONS_BY_CLIP_NAME)
def test_clip_loses_its_position_and_keeps_its_video_and_audio(clips, name):
    redacted = redact_content(original := clips[name])
    assert POSITION.encode() in original
    assert POSITION.encode() not in redacted
    assert list_packets(redacted) == list_packets(original)


def test_phone_clips_keep_their_packets_and_lose_their_tags(public_data):
    paths = [path for path in (public_data / "phone").iterdir() if path.suffix in (".mp4", ".MOV", ".3gp", ".webm")]
    assert paths
    for path in paths:
        redacted = redact_content(original := path.read_bytes())
        assert list_packets(redacted) == list_packets(original), path.name
        assert b"com.apple.quicktime" not in redacted and b"com.android" not in redacted, path.name


def test_corrupt_file_is_redacted_or_rejected(clips):
    generator = random.Random(0)
    for original in [*map(encode_photo, PHOTO_FORMATS), *clips.values()]:
        for _ in range(30):
            content = bytearray(original[: generator.choice([None, generator.randrange(len(original))])])
            for offset in generator.choices(range(len(content)), k=min(len(content), 20)):
                content[offset] = generator.choice([0, 1, 255])
            with suppress(UnsupportedStructure):
                assert len(redact_content(bytes(content))) == len(content)


def test_only_a_key_of_the_farm_or_the_uploader_gets_the_position(server, farm, tmp_path):
    (photo := tmp_path / "a.jpg").write_bytes(original := encode_photo("JPEG"))
    uploader_key = server.create_key(farm.name, role="vet")
    path, redacted = server.upload(photo, uploader_key).headers["location"], redact_content(original)
    link = server.request("POST", f"{path}/links", farm.farmer).json()["links"]["media"]
    rating_link = server.get(f"{path}/scores", farm.vet).json()["media"]
    assert server.get(f"{path}/media", farm.vet).content == redacted
    assert {server.request_anonymously(url).content for url in (link, rating_link)} == {redacted}
    assert {server.get(f"{path}/media", key).content for key in (farm.farmer, farm.admin, uploader_key)} == {original}

    for byte_range, expected in {"30-99": redacted[30:100], "40-": redacted[40:], "-9": redacted[-9:]}.items():
        response = server.request_anonymously(link, headers={"Range": f"bytes={byte_range}"})
        assert (response.status_code, response.content) == (206, expected)
    assert server.request_anonymously(link, headers={"Range": f"bytes={len(original)}-"}).status_code == 416
    assert server.request_anonymously(link, headers={"If-None-Match": response.headers["etag"]}).status_code == 304


def test_format_that_cannot_be_redacted_is_withheld_from_a_vet(server, farm, tmp_path):
    (file := tmp_path / "a.flv").write_bytes(b"FLV\x01" + POSITION.encode())
    path = server.upload(file, farm.farmer).headers["location"]
    assert parse_problem_response(server.get(f"{path}/media", farm.vet)) == (403, "forbidden")
    assert server.get(f"{path}/scores", farm.vet).json()["media"] is None
    assert server.get(f"{path}/media", farm.farmer).content == file.read_bytes()
