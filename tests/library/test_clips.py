import av
import numpy as np
import pytest

from library.image_assertions import assert_images_close, decode_first_frame
from support.commands import run_ffmpeg
from support.media import convert_to_hdr, create_test_image, write_clip, write_display_matrix
from wince import WinceError
from wince.limits import Limits
from wince.media.loader import open_media


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "card.mp4", [create_test_image()] * 30)


def read_frame_times(path):
    return np.array([frame.time_s for frame in open_media(path).iter_frames()])


def get_error_code(path, limits=None):
    with pytest.raises(WinceError) as error_info:
        list(open_media(path, limits or Limits()).iter_frames())
    return error_info.value.code


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ((1, 0, 0, 1), create_test_image()),
        ((0, 1, -1, 0), np.rot90(create_test_image(), -1)),
        ((-1, 0, 0, -1), np.rot90(create_test_image(), 2)),
        ((0, -1, 1, 0), np.rot90(create_test_image())),
        ((-1, 0, 0, 1), create_test_image()[:, ::-1]),
        ((1, 0, 0, -1), create_test_image()[::-1]),
        ((0, 1, 1, 0), create_test_image().transpose(1, 0, 2)),
    ],
)
def test_display_matrix_is_applied(clip, tmp_path, matrix, expected):
    assert_images_close(decode_first_frame(write_display_matrix(clip, tmp_path / "turned.mp4", *matrix)), expected)


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_is_tone_mapped_to_match_sdr(clip, tmp_path, transfer):
    assert_images_close(
        decode_first_frame(convert_to_hdr(clip, tmp_path / "hdr.mp4", transfer)), create_test_image(), tolerance=6
    )


@pytest.mark.parametrize(
    "options",
    [
        "-vf scale=out_color_matrix=bt709 -colorspace bt709",
        "-pix_fmt yuvj420p",
        "-pix_fmt yuv422p10le",
        "-c:v png",
        "-vf scale=160:240,setsar=2",
    ],
)
def test_other_encodings_decode_to_same_image(clip, tmp_path, options):
    assert_images_close(
        decode_first_frame(run_ffmpeg("-i", clip, *options.split(), tmp_path / "other.mov")), create_test_image()
    )


@pytest.mark.parametrize(("rate", "expected_count"), [(15, 30), (24, 48), (30, 60), (50, 60), (60, 60), (240, 60)])
def test_frames_are_sampled_at_up_to_30_fps(tmp_path, rate, expected_count):
    sampled = read_frame_times(write_clip(tmp_path / "a.mp4", [create_test_image(64, 48)] * 2 * rate, rate))
    assert len(sampled) == pytest.approx(expected_count, abs=1)
    assert sampled[-1] == pytest.approx(2, abs=0.07)


def test_variable_frame_rate_keeps_frames_and_timestamps(tmp_path):
    times_s = [0, 0.04, 0.06, 0.1, 0.9, 0.91, 0.95, 2.0]
    assert read_frame_times(
        write_clip(tmp_path / "a.mp4", [create_test_image()] * 8, times_s=times_s)
    ) == pytest.approx(times_s, abs=1e-3)


def test_slow_motion_is_sampled_in_real_time(clip, tmp_path):
    tags = ["-metadata", "com.android.capture.fps=240", "-movflags", "use_metadata_tags"]
    slow = run_ffmpeg("-stream_loop", 7, "-i", clip, "-c", "copy", *tags, tmp_path / "slow.mp4")
    assert open_media(slow).slowdown == 8
    assert len(read_frame_times(slow)) == pytest.approx(30, abs=1)


def test_missing_or_invalid_header_duration_is_ignored(clip, tmp_path):
    webm = run_ffmpeg("-i", clip, "-c:v", "libvpx", "-deadline", "realtime", "-live", 1, tmp_path / "a.webm")
    fragmented = run_ffmpeg("-i", clip, "-c", "copy", "-movflags", "frag_keyframe+empty_moov", tmp_path / "b.mp4")
    content = bytearray(fragmented.read_bytes())
    for box in (b"mvhd", b"mdhd"):
        offset = content.index(box) + 20
        content[offset : offset + 4] = b"\x7f\xff\xff\xff"
    fragmented.write_bytes(content)
    for path in (webm, fragmented):
        assert open_media(path).duration_s == pytest.approx(1, abs=0.05)
        assert len(read_frame_times(path)) == 30


def test_main_video_stream_is_selected(clip, tmp_path):
    inputs = ["-f", "lavfi", "-i", "anullsrc=cl=quad:d=1", "-f", "lavfi", "-i", "color=s=64x48:d=1", "-i", clip]
    assert_images_close(
        decode_first_frame(run_ffmpeg(*inputs, "-map", 0, "-map", 1, "-map", 2, tmp_path / "many.mp4")),
        create_test_image(),
    )


def test_unknown_audio_codec_is_ignored(clip, tmp_path):
    path = run_ffmpeg("-f", "lavfi", "-i", "anullsrc=d=1", "-i", clip, "-c:v", "copy", tmp_path / "spatial.mov")
    path.write_bytes(path.read_bytes().replace(b"mp4a", b"apac").replace(b"esds", b"dapa"))
    assert len(read_frame_times(path)) == 30


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile card.mp4\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\ncard.mp4\n#EXT-X-ENDLIST\n"),
        ("notes.txt", "the red cow is lame\n" * 50),
    ],
)
def test_playlists_and_text_are_rejected(clip, name, text):
    clip.with_name(name).write_text(text)
    assert get_error_code(clip.with_name(name)) == "unsupported_media"


@pytest.mark.parametrize("name", ["a.m4a", "a.mp3", "a.wav"])
def test_audio_only_file_is_rejected(tmp_path, name):
    assert get_error_code(run_ffmpeg("-f", "lavfi", "-i", "anullsrc=d=1", tmp_path / name)) == "no_video"


def test_clip_without_frames_is_rejected(clip, tmp_path):
    path = run_ffmpeg("-i", clip, "-frames:v", 0, "-movflags", "empty_moov", tmp_path / "none.mp4")
    assert get_error_code(path) == "no_video"


@pytest.mark.parametrize("retained_fraction", [0.5, 0.98])
@pytest.mark.parametrize(
    ("name", "flags"),
    [("a.mp4", ""), ("a.mp4", "+faststart"), ("a.mp4", "frag_keyframe+empty_moov"), ("a.mkv", ""), ("a.avi", "")],
)
def test_truncated_clip_raises_truncated_media(tmp_path, name, flags, retained_fraction):
    noise = np.random.default_rng(0).integers(0, 256, (20, 96, 96, 3), np.uint8)
    path = write_clip(tmp_path / name, noise, container_options={"movflags": flags} if flags else None)
    content = path.read_bytes().partition(b"idx1")[0]  # An AVI that lacks only its index has every frame.
    path.write_bytes(content[: int(len(content) * retained_fraction)])
    assert get_error_code(path) == "truncated_media"


def test_concatenated_recordings_are_fully_decoded(clip, tmp_path):
    (joined := tmp_path / "joined.ts").write_bytes(run_ffmpeg("-i", clip, "-g", 10, tmp_path / "a.ts").read_bytes() * 2)
    assert read_frame_times(joined) == pytest.approx(np.arange(60) / 30, abs=0.01)
    assert open_media(joined).duration_s == pytest.approx(2, abs=0.01)


def test_packets_without_frames_are_not_damage(tmp_path):
    source = ["-f", "lavfi", "-i", "testsrc=s=96x96:r=30:d=4"]
    content = run_ffmpeg(*source, "-pix_fmt", "yuv420p", "-c:v", "libx264", "-g", 30, tmp_path / "a.ts").read_bytes()
    (between_key_frames := tmp_path / "b.ts").write_bytes(content[188 * (len(content) // 188 // 3) :])
    assert len(read_frame_times(between_key_frames)) == 60

    vp8 = [*source, "-pix_fmt", "yuv420p", "-c:v", "libvpx", "-auto-alt-ref", 1, "-lag-in-frames", 16]
    for pass_number in (1, 2):
        hidden_frames = run_ffmpeg(*vp8, "-passlogfile", tmp_path / "log", "-pass", pass_number, tmp_path / "a.webm")
    assert len(read_frame_times(hidden_frames)) == pytest.approx(120, abs=1)


def test_zeroed_middle_raises_damaged_media(tmp_path):
    path = write_clip(tmp_path / "a.mp4", np.random.default_rng(0).integers(0, 256, (40, 96, 96, 3), np.uint8))
    content = bytearray(path.read_bytes())
    content[len(content) // 3 : 2 * (len(content) // 3)] = bytes(len(content) // 3)
    path.write_bytes(content)
    assert get_error_code(path) == "damaged_media"


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        ({"clip_seconds": 0.5}, "clip_too_long"),
        ({"clip_frames": 20}, "clip_too_long"),
        ({"frame_pixels": 1000}, "too_many_pixels"),
    ],
)
def test_limits_are_enforced_before_decoding(clip, limits, code):
    with pytest.raises(WinceError) as error_info:
        open_media(clip, Limits(**limits))
    assert error_info.value.code == code


def test_path_with_colon_is_not_parsed_as_url(clip, monkeypatch):
    monkeypatch.chdir(clip.parent)
    assert len(read_frame_times(clip.rename(clip.with_name("pipe:06.30 %d.mp4")).relative_to(clip.parent))) == 30


def test_resolution_change_keeps_first_frame_size(tmp_path):
    parts = [
        write_clip(tmp_path / f"{width}.ts", [create_test_image(width, width * 3 // 4)] * 5) for width in (320, 160)
    ]
    (path := tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with av.open(str(path)) as container:
        assert {frame.width for frame in container.decode(video=0)} == {320, 160}
    for frame in open_media(path).iter_frames():
        assert_images_close(frame.resize_pixels(frame.width, frame.height), create_test_image())


@pytest.mark.parametrize("file_name", ["tagged.mp4", "tagged.mkv", "tagged.avi"])
def test_clip_with_non_utf8_metadata_is_decoded(clip, tmp_path, file_name):
    tags = ["-metadata", "title=PLACEHOLDER", "-metadata:s:v", "handler_name=PLACEHOLDER"]
    path = run_ffmpeg("-i", clip, "-c:v", "mpeg4", *tags, tmp_path / file_name)
    assert b"PLACEHOLDER" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"PLACEHOLDER", "K\u00fche \u00e4ugen!".encode("latin-1")))
    assert len(read_frame_times(path)) == 30
