"""Checks the GPU path against plain float32, and times it: `make benchmark-gpu [FILES="CLIP FILE..."]`.

CLIP is timed. Verdicts are compared on each FILE, and on a clip made from each fourth photo among them.
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import av
import torch

import inputs
from agreement import list_test_photos, print_agreement
from support.media import write_jittered_clip
from support.paths import PUBLIC_DATA
from timing import print_row, run_command, time_interleaved
from wince import Assessor
from wince.bundles.discovery import load_bundle
from wince.media.loader import open_media
from wince.runtime.nvdec import create_hwaccel, reserve_decoder, verify_decoder
from wince.runtime.session import NetworkSessions
from wince.runtime.torch_backend import load_module
from wince.runtime.torch_cropper import TorchCropper
from wince.runtime.torch_device import select_device
from wince.runtime.torch_session import TorchSession
from wince.tasks.facial_pain.pipeline import FacialPainPipeline

CONCURRENT_CLIP_COUNT = 16


def decode_on_device(clip, device):
    with av.open(str(clip), hwaccel=create_hwaccel(device.device)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return sum(1 for _ in container.decode(video=0))


def map_concurrently(function, items):
    with ThreadPoolExecutor(CONCURRENT_CLIP_COUNT) as pool:
        return list(pool.map(function, items))


def measure_rates(assessor, clip, device):
    result = assessor.assess(clip).result
    output = run_command(sys.executable, PUBLIC_DATA.parent / "bench/gpu_limits.py", clip, "--mode", "paper")
    published_rate = json.loads(output.splitlines()[-1])["frames_per_second"]
    for clip_count, round_count in ((1, 5), (CONCURRENT_CLIP_COUNT, 3)):
        functions = assessor.assess, partial(decode_on_device, device=device)
        jobs = [partial(map_concurrently, function, [clip] * clip_count) for function in functions]
        time_interleaved(1, *jobs)  # Captures the graphs.
        rate, decode_rate = (clip_count * result.media.frames / s for s in time_interleaved(round_count, *jobs))
        print_row(
            f"{clip_count} at once, {result.frames_scored} of {result.media.frames} frames scored",
            f"{rate:.0f} frames/s, {rate / decode_rate:.0%} of NVDEC's {decode_rate:.0f}, "
            f"{rate / published_rate:.1f}x the published pipeline's {published_rate}",
        )


def compare_verdicts(assessor, paths, device):
    """The reference decodes and crops on the CPU, and runs the networks eagerly in float32."""
    torch.backends.cudnn.allow_tf32 = False
    bundle = load_bundle("cattle")
    sessions = [TorchSession(load_module(bundle, name), device, False) for name in bundle.manifest.network_names]
    reference = FacialPainPipeline(bundle.manifest, NetworkSessions(*sessions))
    photos = [path for path in paths if open_media(path).kind == "photo"]
    with tempfile.TemporaryDirectory() as directory:
        clips = [path for path in paths if path not in photos] + map_concurrently(
            lambda index: write_jittered_clip(Path(directory, f"{index}.mp4"), [(photos[index], 2)]),
            range(0, len(photos), 4),
        )
        for name, files in (("photos", photos), ("clips", clips)):
            expected = [reference.assess_media(open_media(path)).result for path in files]
            actual = [assessment.result for assessment in map_concurrently(assessor.assess, files)]
            print_agreement(f"{name}, against float32", actual, expected)


def benchmark_gpu(clip=None, *paths):
    assessor, device = Assessor(runtime="cuda"), select_device("cuda")
    is_verified = verify_decoder(partial(reserve_decoder, device.device), TorchCropper(device))
    print_row(
        torch.cuda.get_device_name(), f"NVDEC's crops {'agree' if is_verified else 'do not agree'} with the CPU's"
    )
    measure_rates(assessor, clip or inputs.get_1080p_clip(), device)
    compare_verdicts(assessor, paths or [*list_test_photos(), *inputs.SOURCE_CLIP.parent.iterdir()], device)
    print_row("peak memory of torch", f"{torch.cuda.max_memory_reserved() / 1e9:.1f} GB")


if __name__ == "__main__":
    benchmark_gpu(*map(Path, sys.argv[1:]))
