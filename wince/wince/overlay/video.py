"""Rendering of the overlay clip, as H.264 in MP4 so that phones can play it."""

from collections.abc import Callable, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av

from wince.errors import WinceError
from wince.limits import MAX_FRAME_RATE
from wince.media.frame import Frame
from wince.media.loader import open_media
from wince.overlay import drawing
from wince.schemas.result import Track

TIME_BASE = Fraction(1, 90_000)
ENCODER_OPTIONS = {"preset": "veryfast", "crf": "24", "profile": "main"}
BT601 = 6  # The matrix that FFmpeg converts RGB with. Untagged, players would guess by the size.


def render_clip(source: Path, track: Track, target: Path, progress: Callable[[float], None] | None = None) -> None:
    """Draw `track` on the clip `source`, and write it to `target` without audio or the original's metadata.

    `progress` is called with the fraction completed. Raises `WinceError` if `source` is not a readable clip.
    """
    media = open_media(source)
    if media.kind != "clip":
        raise WinceError("not_a_clip", "Only a clip has an overlay clip.")
    with closing(media.iter_frames()) as frames:
        _encode_frames(frames, media.duration_s, track, target, progress)


def _encode_frames(
    frames: Iterator[Frame], duration_s: float, track: Track, target: Path, progress: Callable[[float], None] | None
) -> None:
    first_frame = next(frames)
    scale, width, height, canvas_width = drawing.compute_layout(first_frame, min_side_px=640, min_canvas_width=360)
    header = drawing.draw_verdict_strip(canvas_width, track.verdict)
    region_colours = drawing.assign_region_colours(track.region_keypoints)
    parts = drawing.list_parts(track.keypoint_names, track.part_keypoints)

    with av.open(f"file:{target}", "w", "mp4", container_options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", MAX_FRAME_RATE, ENCODER_OPTIONS, time_base=TIME_BASE)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = canvas_width, height + 2 * drawing.STRIP_HEIGHT_PX, "yuv420p"
        codec.colorspace, codec.thread_type = BT601, "AUTO"
        pts = -1
        for frame, tracked_frame in zip(chain([first_frame], frames), track.frames, strict=False):
            pixels = frame.resize_pixels(width, height)
            if tracked_frame.box:
                drawing.draw_face(pixels, parts, tracked_frame.keypoints, tracked_frame.box, scale)
            region_scores = {name: tracked_frame.regions.get(name) for name in track.deciding_regions}
            footer = drawing.draw_scores_strip(canvas_width, tracked_frame.score, region_colours, region_scores)
            output_frame = av.VideoFrame.from_numpy_buffer(drawing.stack_strips(header, pixels, [footer]))
            pts = max(round(frame.time_s / TIME_BASE), pts + 1)
            output_frame.pts, output_frame.time_base = pts, TIME_BASE
            container.mux(stream.encode(output_frame))
            if progress and duration_s:
                progress(min(frame.time_s / duration_s, 1.0))
        container.mux(stream.encode(None))
