"""Upload truncated and corrupted files to a server whose processes have a memory limit."""

import random
import resource
import struct
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import psutil
import pytest
from PIL import Image

from support.commands import run_ffmpeg
from support.media import create_test_image, write_clip
from support.paths import PUBLIC_DATA
from support.server import Server, parse_problem_response

MEMORY_LIMIT_BYTES, TIMEOUT_S = 3 << 30, 60
PHOTOS = ["jpg", "png", "webp", "heic", "avif", "tiff", "bmp", "gif"]
CLIPS = {
    "index-last.mp4": [],
    "index-first.mp4": ["-movflags", "+faststart"],
    "hevc.mov": ["-c:v", "libx265", "-x265-params", "log-level=0", "-movflags", "+faststart"],
    "vp8.webm": ["-c:v", "libvpx"],
    "a.mkv": [],
    "a.avi": [],
    "a.wmv": [],
    "a.flv": [],
    "fragments.mp4": ["-g", 4, "-movflags", "frag_keyframe+empty_moov"],
    "live.webm": ["-c:v", "libvpx", "-live", 1],
    "a.ts": [],
    "a.mpg": [],
    "moving.gif": [],
}
FORMATS_WITHOUT_LENGTH = {"fragments.mp4", "live.webm", "a.ts", "a.mpg", "moving.gif"}


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("damaged") / "data") as server:
        for process in (psutil.Process(server.process.pid), *server.list_worker_processes()):
            process.rlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
        yield server


@pytest.fixture(scope="module")
def originals(tmp_path_factory, choose_size):
    """Each file, and whether it declares its own length."""
    directory, generator = tmp_path_factory.mktemp("originals"), np.random.default_rng(0)
    frames = [
        cv2.add(create_test_image(160, 128), generator.integers(0, 50, (128, 160, 3), np.uint8)) for _ in range(12)
    ]
    source = write_clip(directory / "source.mp4", frames)
    pillow_heif.register_heif_opener()
    for extension in PHOTOS:
        Image.fromarray(frames[0]).save(directory / f"a.{extension}")
    generated_paths = [
        *(directory / f"a.{extension}" for extension in PHOTOS),
        *(run_ffmpeg("-i", source, *options, directory / name) for name, options in CLIPS.items()),
    ]
    phone_paths = [
        path
        for path in choose_size([], PUBLIC_DATA.glob("phone/*"))
        if path.suffix != ".tsv" and path.stat().st_size < 1_500_000
    ]
    return [(path, path.name not in FORMATS_WITHOUT_LENGTH) for path in generated_paths] + [
        (path, False) for path in sorted(phone_paths)
    ]


def corrupt_bytes(content, mode, generator):
    content, offset = bytearray(content), generator.randrange(len(content))
    edge_offset = generator.choice([offset % 600, len(content) - 1 - offset % 600]) % len(content)
    match mode:
        case "truncated":
            return content[: generator.randrange(1, int(len(content) * 0.97))]
        case "flipped":
            for _ in range(generator.choice([1, 5, 50])):
                content[generator.randrange(len(content))] ^= 1 << generator.randrange(8)
        case "header":
            content[edge_offset : edge_offset + 4] = generator.choice(
                [b"\xff" * 4, bytes(4), b"\x7f\xff\xff\xff", generator.randbytes(4)]
            )
        case "zeroed":
            content[offset : offset + 4096] = bytes(4096)
        case "gap":
            del content[offset + 1 : offset + generator.choice([2, 513, 4097])]
    return content


def test_corrupt_files_do_not_hang_crash_or_pass_as_complete(limited_server, originals, choose_size):
    def upload_corrupt_copy(index):
        (path, has_length), generator = originals[index % len(originals)], random.Random(index)
        mode = ["truncated", "header", "flipped", "zeroed", "gap"][index // len(originals) % 5]
        started_at, files = time.monotonic(), {"file": bytes(corrupt_bytes(path.read_bytes(), mode, generator))}
        response = limited_server.request("POST", f"/v1/assessments?wait={TIMEOUT_S}", files=files)
        outcome = (
            (response.json()["error"] or {"code": "scored"})["code"]
            if response.status_code == 201
            else response.status_code
        )
        is_failure = outcome in (response.status_code, "worker_failed") or (
            mode == "truncated" and has_length and outcome == "scored"
        )
        return outcome, time.monotonic() - started_at, is_failure and (index, path.name, mode, outcome)

    with ThreadPoolExecutor(3) as executor:
        outcomes, seconds, failures = zip(
            *executor.map(upload_corrupt_copy, range(choose_size(5 * len(originals), 2000))), strict=True
        )
    print(f"\n{len(originals)} originals: {dict(Counter(outcomes))}, the slowest in {max(seconds):.1f} s")
    assert list(filter(None, failures)) == []
    assert limited_server.request_anonymously("/readyz").is_success


def test_original_files_are_decoded(limited_server, originals):
    assert [
        path.name for path, _ in originals[: len(PHOTOS) + len(CLIPS)] if limited_server.upload(path).json()["error"]
    ] == []


def test_files_exceeding_limits_are_rejected(limited_server, tmp_path):
    def build_png_chunk(chunk_type, content):
        return (
            struct.pack(">I", len(content)) + chunk_type + content + struct.pack(">I", zlib.crc32(chunk_type + content))
        )

    header = build_png_chunk(b"IHDR", struct.pack(">IIBBBBB", 16_000, 16_000, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + header
        + build_png_chunk(b"IDAT", zlib.compress(bytes(99)))
        + build_png_chunk(b"IEND", b"")
    )
    encoder_options = "-c:v", "libx264", "-preset", "ultrafast"
    expected_codes = {
        tmp_path / "a.png": "too_many_pixels",
        run_ffmpeg(
            "-f", "lavfi", "-i", "color=s=8200x4360", "-frames", 1, *encoder_options, tmp_path / "a.mp4"
        ): "too_many_pixels",
        write_clip(tmp_path / "b.mp4", [create_test_image(32, 32)] * 3, times_s=[0, 300, 601]): "clip_too_long",
        run_ffmpeg(
            "-f", "lavfi", "-i", "color=s=16x16:r=1000", "-frames", 150_001, *encoder_options, tmp_path / "c.mp4"
        ): "clip_too_long",
    }
    assert {path: limited_server.upload(path).json()["error"]["code"] for path in expected_codes} == expected_codes
    headers = {"Tus-Resumable": "1.0.0", "Upload-Length": "4000000001"}
    assert parse_problem_response(limited_server.request("POST", "/v1/uploads", headers=headers)) == (
        413,
        "file_too_large",
    )
