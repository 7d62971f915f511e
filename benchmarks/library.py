"""The library and the command, compared with decoding alone and the published pipeline."""

import json
import sys
import time
from functools import partial

import av
import numpy as np

import inputs
from support.commands import run_ffmpeg
from support.paths import PUBLIC_DATA, WINCE_EXECUTABLE
from timing import print_row, run_command, time_interleaved
from wince import Assessor
from wince.bundles.discovery import load_bundle
from wince.media.loader import open_media
from wince.overlay.video import render_clip
from wince.pose.tracker import Tracker
from wince.runtime.loader import load_sessions
from wince.tasks.facial_pain.pipeline import FacialPainPipeline

MEASUREMENT_SCRIPT = """
import sys, time, wince
assessor = wince.Assessor()
assessor.assess(sys.argv[1])
started_at = time.perf_counter()
assessor.assess(sys.argv[2])
seconds, peak_kib = time.perf_counter() - started_at, open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(seconds, int(peak_kib) * 1024 / 1e6)
"""


def decode_clip(clip):
    with av.open(str(clip)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        return sum(1 for _ in container.decode(video=0))


def measure_published_rate(clip, runtime):
    output = run_command(sys.executable, PUBLIC_DATA.parent / "bench/paper_baseline.py", clip, "--runtime", runtime)
    return json.loads(output.splitlines()[-1])["frames_per_second"]


def benchmark_clips():
    assessor = Assessor()
    for name, clip in {
        "1080p H.264": inputs.get_1080p_clip(),
        "1080p portrait, another cow": inputs.get_portrait_clip(),
        "4K HEVC": inputs.get_4k_clip(),
        "4K HEVC, portrait, 10-bit HDR": inputs.get_4k_hdr_clip(),
        "720p H.264": inputs.get_720p_clip(),
        "360p H.264": inputs.SOURCE_CLIP,
    }.items():
        result = assessor.assess(clip).result
        frame_count = result.media.frames
        wince_s, decode_s = time_interleaved(5, partial(assessor.assess, clip), partial(decode_clip, clip))
        print_row(
            f"{name}, {result.frames_scored} of {frame_count} scored",
            f"{frame_count / wince_s:.0f} frames/s, {decode_s / wince_s:.0%} of decoding",
        )
        if clip == inputs.get_1080p_clip():
            [cold_s] = time_interleaved(3, partial(run_command, WINCE_EXECUTABLE, "assess", clip))
            torch_rate, openvino_rate = measure_published_rate(clip, "torch"), measure_published_rate(clip, "openvino")
            print_row(
                "  against the published pipeline",
                f"{frame_count / wince_s / torch_rate:.1f}x its {torch_rate} frames/s",
            )
            print_row(
                "  against its OpenVINO form",
                f"{frame_count / wince_s / openvino_rate:.1f}x its {openvino_rate} frames/s",
            )
            print_row("  by the command, from cold", f"{wince_s / cold_s:.0%} of the library's rate")


def profile_clip():
    """Run the stages one after another on the 1080p clip, and print the CPU time of each per frame."""
    bundle, media = load_bundle("cattle"), open_media(inputs.get_1080p_clip())
    pipeline = FacialPainPipeline(bundle.manifest, sessions := load_sessions(bundle, "openvino")["half"])
    pipeline.assess_media(open_media(inputs.SOURCE_CLIP))

    def measure_stage(name, function):
        started_at = time.process_time()
        output = function()
        print_row(name, f"{(time.process_time() - started_at) / media.frame_count * 1000:.1f} ms")
        return output

    def encode_regions():
        buffer, size = pipeline.create_buffers(1.0).embeddings, sessions.max_batch_frames
        for start in range(0, len(detections), size):
            pipeline.region_encoder.encode_frames(detections[start : start + size], "clip", buffer)

    measure_stage("decoding", partial(decode_clip, inputs.get_1080p_clip()))
    frames, part_count, size = list(media.iter_frames()), len(pipeline.aligner.part_names), bundle.manifest.crop_px
    detections = measure_stage("tracking and scans", lambda: list(Tracker(pipeline.detector, 1.0).track_frames(frames)))
    measure_stage("crops, encoder and LSTM", encode_regions)
    crops = np.zeros((part_count, size, size, 3), np.uint8)
    measure_stage("  of which the encoder", lambda: [sessions.encoder.run_batch(crops) for _ in frames])


def benchmark_cold_start():
    import_script = "import wince.networks, torch, ultralytics"  # wince.networks disables ultralytics' telemetry.
    wince_s, baseline_s = time_interleaved(
        5,
        partial(run_command, WINCE_EXECUTABLE, "assess", inputs.get_12mp_photo()),
        partial(run_command, sys.executable, "-c", import_script),
    )
    print_row(
        "`wince assess` on one photo, from cold",
        f"{wince_s:.2f} s, {wince_s / baseline_s:.2f}x importing torch and ultralytics",
    )


def benchmark_overlay():
    clip, output_path = inputs.get_1080p_clip(), inputs.CACHE_DIRECTORY / "overlay.mp4"
    options = "-vf", "scale=1280:720", "-preset", "veryfast", "-crf", 24, "-profile:v", "main"
    track = Assessor().assess(clip).track
    wince_s, baseline_s = time_interleaved(
        3, partial(render_clip, clip, track, output_path), partial(run_ffmpeg, "-i", clip, *options, output_path)
    )
    print_row("overlay MP4 at 720p", f"{wince_s / baseline_s:.2f}x an ffmpeg transcode")


def benchmark_scaling():
    def measure_clip(clip):
        return map(float, run_command(sys.executable, "-c", MEASUREMENT_SCRIPT, inputs.SOURCE_CLIP, clip).split())

    (short_s, short_mb), (long_s, long_mb) = (
        measure_clip(inputs.get_1080p_clip()),
        measure_clip(inputs.get_looped_clip(inputs.get_1080p_clip())),
    )
    print_row("a clip ten times longer", f"{long_s / short_s:.1f}x the time, {long_mb / short_mb:.2f}x the memory")
    print_row("memory at 4K, 10-bit", f"{list(measure_clip(inputs.get_4k_hdr_clip()))[1]:.0f} MB")
