"""Decoding on a GPU with NVDEC, and the check that its frames give the same crops as the CPU's."""

import logging
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import torch
from av.codec.hwaccel import HWAccel

from wince.geometry import RotatedCrop
from wince.media.frame import Frame, HwAccelFactory
from wince.media.loader import open_media
from wince.media.yuv import SEMI_PLANAR_FORMATS, YuvFrame
from wince.runtime.cropper import Cropper, OpenCvCropper
from wince.runtime.torch_device import GPU_BATCH_FRAMES, GPU_BATCH_PIXELS

# Encoder, pixel format and options. They decode to NV12 and to P010.
TEST_ENCODINGS = [("libx264", "yuv420p", {}), ("libx265", "yuv420p10le", {"x265-params": "log-level=none"})]
TEST_WIDTH, TEST_HEIGHT, TEST_FRAME_COUNT, TEST_CROP_PX = 328, 244, 12, 48  # The sides are padded in GPU memory.
MAX_MEAN_ERROR = 1.5  # grey levels, in any one crop
MAX_MEMORY_FRACTION = 0.6  # of a GPU's memory, for all decoders and their frames. The rest is for torch.
BYTES_PER_PIXEL = 3  # in P010. NV12 takes half.
# What one clip retains: 3 batches, and 48 frames in NVDEC's surfaces, the prefetch queue, the tracker and the evidence.
RETAINED_BATCH_COUNT, RETAINED_FRAME_COUNT = 3, 48

logger = logging.getLogger(__name__)
_reservation_lock, _reserved_bytes = threading.Lock(), Counter[torch.device]()


@contextmanager
def reserve_decoder(device: torch.device, pixel_count: int) -> Iterator[HWAccel]:
    """Reserve memory on `device` for a clip with `pixel_count` pixels per frame, and yield `create_hwaccel(device)`.

    Raises `RuntimeError` if this process's reservations would exceed `MAX_MEMORY_FRACTION`.
    """
    batch_pixels = min(GPU_BATCH_FRAMES * pixel_count, GPU_BATCH_PIXELS)
    byte_count = BYTES_PER_PIXEL * (RETAINED_BATCH_COUNT * batch_pixels + RETAINED_FRAME_COUNT * pixel_count)
    max_bytes = int(MAX_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory)
    with _reservation_lock:
        if (available_bytes := max_bytes - _reserved_bytes[device]) < byte_count:
            raise RuntimeError(
                f"NVDEC needs {byte_count} bytes on device {device}, and {available_bytes} are available."
            )
        _reserved_bytes[device] += byte_count
    try:
        yield create_hwaccel(device)
    finally:
        with _reservation_lock:
            _reserved_bytes[device] -= byte_count


def create_hwaccel(device: torch.device) -> HWAccel:
    """Return the settings that leave decoded frames on `device`. Call it in the thread that opens the file."""
    # FFmpeg refuses the primary context once torch has created it with other flags, but it accepts the calling
    # thread's current context. Any runtime call makes torch's context current.
    torch.cuda.set_device(device)
    torch.cuda.default_stream(device).query()
    options: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}
    return HWAccel("cuda", str(device.index), allow_software_fallback=False, options=options, is_hw_owned=True)


def verify_decoder(hwaccel_factory: HwAccelFactory, cropper: Cropper) -> bool:
    """Return whether test clips decode in hardware to the same crops as on the CPU. If not, log the reason."""
    with tempfile.TemporaryDirectory() as directory:
        for encoding in TEST_ENCODINGS:
            clip = open_media(_write_test_clip(Path(directory, "test.mp4"), *encoding))
            if problem := compare_frames(list(clip.iter_frames(hwaccel_factory)), list(clip.iter_frames()), cropper):
                logger.warning("NVDEC is disabled, and clips are decoded on the CPU. For %s, %s", encoding[1], problem)
                return False
    return True


def compare_frames(hardware_frames: list[Frame], cpu_frames: list[Frame], cropper: Cropper) -> str | None:
    """Return how `cropper` on `hardware_frames` differs from OpenCV on `cpu_frames`, or None if they agree."""
    formats = {frame.layout.format_name if isinstance(frame, YuvFrame) else None for frame in hardware_frames}
    if not formats <= SEMI_PLANAR_FORMATS.keys():
        return "decoding fell back to the CPU. In a container, NVIDIA_DRIVER_CAPABILITIES must include video."
    if len(hardware_frames) != len(cpu_frames):
        return f"it returned {len(hardware_frames)} frames, expected {len(cpu_frames)}."
    width, height = cpu_frames[0].width, cpu_frames[0].height
    sides, angles = np.linspace(0.1, 0.7, len(cpu_frames)) * height, np.linspace(0, 6, len(cpu_frames))
    transforms = RotatedCrop(width / 2, height / 2, sides, angles).get_transform(TEST_CROP_PX)
    arguments = transforms, TEST_CROP_PX, TEST_CROP_PX
    expected = OpenCvCropper().crop_batch(cpu_frames, *arguments).astype(float)
    device_crops = cropper.copy_to_host(cropper.crop_batch(hardware_frames, *arguments))
    downloaded_crops = OpenCvCropper().crop_batch(hardware_frames, *arguments)
    error = np.abs(np.stack([device_crops, downloaded_crops]) - expected).mean((2, 3, 4)).max()
    return f"its crops differ: mean_error={error:.1f}, limit={MAX_MEAN_ERROR}." if error > MAX_MEAN_ERROR else None


def _write_test_clip(path: Path, encoder: str, pixel_format: str, options: dict[str, str]) -> Path:
    """Write frames of random blocks, so that a stale, shifted or recoloured frame gives other crops."""
    blocks = np.random.default_rng(0).integers(0, 256, (TEST_FRAME_COUNT, 9, 11, 3), np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(encoder, 30, {"preset": "ultrafast", **options})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = TEST_WIDTH, TEST_HEIGHT, pixel_format
        for pixels in blocks:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path
