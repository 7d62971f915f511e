"""Generate test images and clips."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image

from support.commands import run_ffmpeg


def create_test_image(width=320, height=240):
    """Return an RGB image with a different colour in each quadrant, so that all rotations and flips differ."""
    quadrants = np.array([[[200, 60, 50], [70, 160, 80]], [[60, 80, 190], [190, 170, 120]]], np.uint8)
    return cv2.resize(quadrants, (width, height), interpolation=cv2.INTER_NEAREST)


def load_pixels(source):
    """Return `source`, a path or an array, as an RGB array."""
    return source if isinstance(source, np.ndarray) else np.asarray(Image.open(source).convert("RGB"))


def write_clip(path, frames, rate=30, times_s=None, codec="libx264", options=None, container_options=None):
    """Encode RGB `frames` at `rate` frames a second, or at the timestamps `times_s`. Returns `path`."""
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate, options or {"preset": "ultrafast", "crf": "18"})
        stream.codec_context.time_base = time_base = Fraction(1, 24_000)
        for index, pixels in enumerate(frames):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts, frame.time_base = round((times_s[index] if times_s else index / rate) / time_base), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_jittered_clip(path, scenes, rate=30, size=(640, 480), options=None):
    """Encode still images with simulated camera shake. `scenes` holds (image, duration_s) pairs."""

    def generate_frames():
        index = 0
        for source, duration_s in scenes:
            pixels = load_pixels(source)
            height, width = pixels.shape[:2]
            for _ in range(round(duration_s * rate)):
                time_s, index = index / rate, index + 1
                scale = 0.95 * min(size[0] / width, size[1] / height)
                matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 2 * np.sin(2 * time_s), scale)
                matrix[:, 2] += (
                    (size[0] - width) / 2 + 8 * np.sin(3 * time_s),
                    (size[1] - height) / 2 + 5 * np.cos(4 * time_s),
                )
                yield cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)

    return write_clip(path, generate_frames(), rate, options=options)


def convert_to_hdr(source, target, transfer):
    """Re-encode an SDR clip as 10-bit BT.2020 with the `transfer` function, mapping SDR white to 203 nits."""
    filters = f"zscale=min=170m:tin=709:pin=709:rin=tv:t={transfer}:p=2020:m=2020_ncl:npl=203,format=yuv420p10le"
    tags = ["-color_trc", transfer, "-color_primaries", "bt2020", "-colorspace", "bt2020nc"]
    encoder = ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=0:crf=16"]
    return run_ffmpeg("-i", source, "-vf", filters, *tags, *encoder, target)


def write_display_matrix(source, target, a, b, c, d):
    """Copy an MP4, setting the display matrix [[a, b], [c, d]] in its track header as a phone does."""
    content = bytearray(source.read_bytes())
    offset = content.index(b"tkhd") + 44
    content[offset : offset + 20] = (np.array([a, b, 0, c, d]) * 65536).astype(">i4").tobytes()
    target.write_bytes(content)
    return target


def write_dav(path, h264_path, rate=25):
    """Wrap each frame of an H.264 elementary stream as a Dahua recorder does, from 2024-05-03 05:32:00 local time."""
    with av.open(str(h264_path)) as container, path.open("wb") as file:
        stream = container.streams.video[0]
        codec = stream.codec_context
        extension = bytes([0x80, 0, codec.width // 8, codec.height // 8, 0x81, 0, 8, rate])
        for index, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
            size, frame_type = 24 + len(extension) + packet.size + 8, 0xFD if packet.is_keyframe else 0xFC
            date = 24 << 26 | 5 << 22 | 3 << 17 | 5 << 12 | 32 << 6 | index // rate
            header = struct.pack("<4sB3xIIIHBx", b"DHAV", frame_type, index, size, date, index * 1000 // rate, 8)
            file.write(header + extension + bytes(packet) + struct.pack("<4sI", b"dhav", size))
    return path
