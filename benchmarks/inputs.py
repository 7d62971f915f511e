"""Phone-like media, generated from the public data and cached in `work/benchmarks`."""

from support.commands import run_ffmpeg
from support.paths import PUBLIC_DATA, REPOSITORY_ROOT

CACHE_DIRECTORY = REPOSITORY_ROOT / "work/benchmarks"
SOURCE_CLIP = PUBLIC_DATA / "cattle/clips/red-cow-chewing.mp4"
SHAKE_FILTER = "rotate=0.04*sin(2*t),crop=iw*0.92:ih*0.92:(iw-ow)/2*(1+sin(3*t)):(ih-oh)/2*(1+cos(4*t))"
NOISE_FILTER = "noise=alls=6:allf=t"  # Upscaled frames need noise to reach a phone's bit rate.
H264 = "-c:v libx264 -preset veryfast -g 30"
HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=0 -g 30 -b:v 40M"
HLG = "zscale=min=170m:tin=709:pin=709:rin=tv:t=arib-std-b67:p=2020:m=2020_ncl:npl=203,format=yuv420p10le"


def transcode_cached(name, options, source=SOURCE_CLIP, input_options=""):
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    if not (path := CACHE_DIRECTORY / name).exists():
        run_ffmpeg(*input_options.split(), "-i", source, *options.split(), CACHE_DIRECTORY / f"partial-{name}").rename(
            path
        )
    return path


def _simulate_phone_clip(name, size, codec, extra_filters=""):
    return transcode_cached(
        name, f"-an -vf setpts=N/30/TB,{SHAKE_FILTER},{size},setsar=1,{NOISE_FILTER}{extra_filters} -r 30 {codec}"
    )


def get_1080p_clip():
    return _simulate_phone_clip("1080p.mp4", "scale=1920:1080", f"{H264} -b:v 15M")


def get_720p_clip():
    return _simulate_phone_clip("720p.mp4", "scale=1280:720", f"{H264} -b:v 4M")


def get_portrait_clip():
    still, size = (
        PUBLIC_DATA / "cattle/head-masks/0168.jpg",
        "scale=1080:1080,pad=1080:1920:0:420,setsar=1,format=yuv420p",
    )
    return transcode_cached(
        "another.mp4", f"-t 10 -vf {SHAKE_FILTER},{size},{NOISE_FILTER} {H264} -b:v 15M", still, "-loop 1 -framerate 30"
    )


def get_4k_clip():
    return _simulate_phone_clip("4k.mp4", "scale=3840:2160", f"-t 4 {HEVC}")


def get_4k_hdr_clip():
    tags = "-color_trc arib-std-b67 -color_primaries bt2020 -colorspace bt2020nc"
    landscape = _simulate_phone_clip(
        "4k-hdr.mp4",
        "crop=iw*0.6:ih,pad=iw:iw*16/9:0:ih/2,transpose=1,scale=3840:2160",
        f"-t 4 {HEVC} {tags}",
        f",{HLG}",
    )
    return transcode_cached("4k-portrait.mp4", "-c copy -metadata:s:v rotate=90", landscape)


def get_looped_clip(clip):
    return transcode_cached(f"long-{clip.name}", "-c copy", clip, "-stream_loop 9")


def get_12mp_photo():
    return transcode_cached("12mp.jpg", "-frames:v 1 -vf crop=480:360,scale=4032:3024,noise=alls=6 -q:v 2")


def list_photos():
    return sorted((PUBLIC_DATA / "cattle/head-masks").glob("*.jpg"))[:200]
