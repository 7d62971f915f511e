"""The code that keeps frames on a GPU. It runs here on CPU tensors, and also on a GPU if there is one."""

from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from av.codec.hwaccel import HWAccel

from support.media import convert_to_hdr, write_clip, write_display_matrix
from wince import WinceError
from wince.bundles.discovery import load_bundle
from wince.geometry import RotatedCrop
from wince.media.clip import Clip
from wince.media.containers.video_file import VideoFile
from wince.media.loader import open_media
from wince.media.yuv import DisplayTransform
from wince.runtime.cropper import OpenCvCropper
from wince.runtime.loader import load_sessions
from wince.tasks.facial_pain.pipeline import FacialPainPipeline

BUNDLE = load_bundle("cattle")
DISPLAY_MATRICES = [(1, 0, 0, 1), (0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0), (-1, 0, 0, 1), (0, 1, 1, 0)]
# Enlarged, reduced by each pyramid level, mirrored, and partly or wholly outside the frame.
CROPS = RotatedCrop(
    x=np.array([100, 120, 110, 100, 5, 900]),
    y=np.array([100, 90, 100, 110, 10, 900]),
    side=np.array([20, 50, 120, 260, 70, 40]),
    angle=np.array([0.3, 0, -2, 1, 0.5, 0]),
    mirrored=np.array([False, True, False, True, False, False]),
)
FRAME_INDICES = [0, 0, 2, 1, 1, 2]


@pytest.fixture(scope="module", params=["cpu", "cuda:0"])
def device(request, torch):
    from wince.runtime.torch_device import TorchDevice

    if request.param != "cpu" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return TorchDevice(torch.device(request.param))


@pytest.fixture(scope="module")
def cropper(device):
    from wince.runtime.torch_cropper import TorchCropper

    return TorchCropper(device)


@pytest.fixture(scope="module")
def textured_clip(tmp_path_factory):
    blocks = np.random.default_rng(0).integers(0, 256, (3, 20, 28, 3), np.uint8)
    frames = [cv2.resize(pixels, (282, 202), interpolation=cv2.INTER_CUBIC) for pixels in blocks]
    return write_clip(tmp_path_factory.mktemp("clips") / "textured.mp4", frames)


@pytest.fixture(scope="module", params=["sdr", "arib-std-b67", "smpte2084"])
def encoded_clip(request, textured_clip):
    if request.param == "sdr":
        return textured_clip
    return convert_to_hdr(textured_clip, textured_clip.with_stem(request.param), request.param)


def decode_semi_planar(path):
    """Return the frames of `path` in NVDEC's formats, but in host memory."""
    with av.open(str(path)) as container:
        av_frames = list(container.decode(video=0))
    display_transform = DisplayTransform(av_frames[0], None)
    pixel_format = "nv12" if av_frames[0].format.name == "yuv420p" else "p010le"
    return [display_transform.create_frame(frame.reformat(format=pixel_format), frame.time) for frame in av_frames]


def reserve_missing_decoder(pixel_count):
    return nullcontext(HWAccel("cuda", "99", allow_software_fallback=False))


def assert_crops_agree(cropper, frames, expected_frames):
    arguments = CROPS.get_transform(32), 32, 24
    actual = cropper.copy_to_host(cropper.crop_batch([frames[index] for index in FRAME_INDICES], *arguments))
    expected = OpenCvCropper().crop_batch([expected_frames[index] for index in FRAME_INDICES], *arguments)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.abs(actual.astype(int) - expected).mean((1, 2, 3)).max() < 1.0


@pytest.mark.parametrize("matrix", DISPLAY_MATRICES)
def test_torch_crops_match_opencv_crops(cropper, encoded_clip, matrix, tmp_path):
    path = write_display_matrix(encoded_clip, tmp_path / "rotated.mp4", *matrix)
    planar_frames, semi_planar_frames = list(open_media(path).iter_frames()), decode_semi_planar(path)
    assert_crops_agree(cropper, planar_frames, planar_frames)
    assert_crops_agree(cropper, semi_planar_frames, planar_frames)
    assert_crops_agree(OpenCvCropper(), semi_planar_frames, planar_frames)


def test_borders_are_cropped_as_padding(cropper, textured_clip):
    frames = list(open_media(textured_clip).iter_frames())
    frames[1:] = [replace(frame, content_box=(40, 60, 200, 150)) for frame in frames[1:]]
    assert_crops_agree(cropper, frames, frames)
    border_pixels = frames[1].extract_crop(RotatedCrop(20, 30, 16), 8)
    assert np.abs(border_pixels.astype(int) - 114).max() <= 1


def test_torch_cropper_preserves_result(cropper, assessor, negative_clip):
    openvino_sessions = load_sessions(BUNDLE, "openvino")["half"]

    class HostCropper(OpenCvCropper):
        def crop_batch(self, *arguments):
            return cropper.copy_to_host(cropper.crop_batch(*arguments))

    sessions = replace(openvino_sessions, cropper=HostCropper(), max_batch_frames=24)
    actual = FacialPainPipeline(BUNDLE.manifest, sessions).assess_media(open_media(negative_clip)).result
    expected = assessor.assess(negative_clip).result
    assert (actual.verdict, actual.frames_scored) == (expected.verdict, expected.frames_scored)
    assert actual.score == pytest.approx(expected.score, abs=0.01)


def test_decoder_check_detects_wrong_frames(cropper, textured_clip):
    from wince.runtime.nvdec import compare_frames

    frames, cpu_frames = decode_semi_planar(textured_clip), list(open_media(textured_clip).iter_frames())
    assert compare_frames(frames, cpu_frames, cropper) is None
    assert "crops differ" in compare_frames([frames[0], frames[0], frames[2]], cpu_frames, cropper)
    assert "2 frames, expected 3" in compare_frames(frames[:2], cpu_frames, cropper)


def test_decoder_check_fails_without_hardware(cropper, caplog):
    from wince.runtime.nvdec import verify_decoder

    assert not verify_decoder(reserve_missing_decoder, cropper)
    assert "NVIDIA_DRIVER_CAPABILITIES must include video" in caplog.text


def test_decoder_check_passes_on_gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    assert load_sessions(BUNDLE, "cuda")["all"].hwaccel_factory


def test_cpu_continues_after_hardware_failure(textured_clip, monkeypatch):
    sample_frames = Clip._sample_frames

    def fail_after_first_frame(clip, hwaccel):
        for frame in sample_frames(clip, None):
            yield frame
            if hwaccel:
                raise WinceError("damaged_media", "The hardware decoder failed.")

    monkeypatch.setattr(Clip, "_sample_frames", fail_after_first_frame)
    frames = open_media(textured_clip).iter_frames(reserve_missing_decoder)
    assert [round(frame.time_s * 30) for frame in frames] == [0, 1, 2]


def test_packet_rejected_by_hardware_is_decoded_on_cpu(textured_clip, monkeypatch):
    clip, open_stream = open_media(textured_clip), VideoFile.open_stream

    class RejectingStream:
        """Raises instead of returning the second frame."""

        def __init__(self, stream):
            self.stream, self.codec_context, self.sample_aspect_ratio = stream, stream.codec_context, None

        def decode(self, packet):
            frames = self.stream.decode(packet)
            if any(round(frame.time * 30) == 1 for frame in frames):
                raise av.InvalidDataError(1, "Unsupported frame")
            return frames

    @contextmanager
    def open_rejecting_stream(file, probe_frames, hwaccel):
        with open_stream(file, probe_frames) as (container, stream):
            demuxer = SimpleNamespace(demux=lambda _: container.demux(stream))
            yield demuxer, RejectingStream(stream) if hwaccel else stream

    monkeypatch.setattr(VideoFile, "open_stream", open_rejecting_stream)
    assert [round(frame.time_s * 30) for frame in clip.iter_frames(reserve_missing_decoder)] == [0, 1, 2]


def test_gpu_frame_in_planar_format_is_rejected():
    display_transform = DisplayTransform(av.VideoFrame(32, 32), None)
    gpu_frame = SimpleNamespace(format=av.VideoFormat("cuda"), sw_format=av.VideoFormat("yuv444p"))
    with pytest.raises(RuntimeError, match="sw_format=yuv444p"):
        display_transform.create_frame(gpu_frame, 0)


def test_decoder_reservations_are_bounded_by_gpu_memory(torch, textured_clip, monkeypatch):
    from wince.runtime import nvdec

    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=16e9))
    monkeypatch.setattr(nvdec, "create_hwaccel", lambda _: None)

    def reserve_4k_decoder(pixel_count=None):
        return nvdec.reserve_decoder(torch.device("cuda:0"), 3840 * 2160)

    for _ in range(2):  # The second iteration needs the memory that the first released.
        with ExitStack() as reservations:
            for _ in range(5):
                reservations.enter_context(reserve_4k_decoder())
            with pytest.raises(RuntimeError, match="bytes on device cuda:0"):
                reservations.enter_context(reserve_4k_decoder())
            assert len(list(open_media(textured_clip).iter_frames(reserve_4k_decoder))) == 3


def test_live_sessions_have_distinct_capture_streams(torch, monkeypatch):
    from wince.runtime.torch_session import STREAM_POOL_SIZE, allocate_capture_stream

    class Owner:
        pass

    stream_ids, live_owner = cycle(range(STREAM_POOL_SIZE)), Owner()
    monkeypatch.setattr(torch.cuda, "Stream", lambda device, priority: next(stream_ids))
    live_stream = allocate_capture_stream(live_owner, None)
    assert live_stream not in [allocate_capture_stream(Owner(), None) for _ in range(2 * STREAM_POOL_SIZE)]


@pytest.mark.parametrize(
    ("name", "shape"), [("face", (2, 64, 96, 3)), ("encoder", (2, 96, 96, 3)), ("temporal", (2, 5, 3, 96))]
)
def test_network_has_no_transfer_that_prevents_graph_capture(torch, name, shape):
    """On the meta device, a read of a value raises, and any tensor that is built on the host can be told apart."""
    from torch.utils._python_dispatch import TorchDispatchMode

    from wince.runtime.torch_backend import build_module

    output_devices = set()

    class DeviceRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if isinstance(output := function(*args, **(kwargs or {})), torch.Tensor) and output.ndim:
                output_devices.add(output.device.type)
            return output

    module, inputs = build_module(BUNDLE.manifest, name).eval().to("meta"), torch.zeros(shape, device="meta")
    with torch.no_grad():
        module(inputs)
        with DeviceRecorder():
            module(inputs)
    assert output_devices == {"meta"}
