"""Detection of the picture inside a screenshot, letterbox or pillarbox.

A border is a band of one colour that ends at a straight, axis-aligned edge. Shadows and plain backgrounds have no such
edge. Text and icons in a border are ignored, but a second picture beside the first is kept.
"""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from wince.geometry import BoolArray, UInt8Image
from wince.media.frame import ContentBox, Frame

DETECTION_INTERVAL_S = 1.0
THUMBNAIL_PX, MIN_CONTENT_PX = 192, 16  # The other sizes are also pixels of the thumbnail.
MIN_BORDER_PX = 4
FLAT_TOLERANCE, MIN_FLAT_FRACTION = 2, 0.9  # grey levels from a line's median, and of the pixels in the line
MIN_EDGE_CONTRAST, MIN_EDGE_FRACTION = 6, 0.5  # grey levels from the border, and of the pixels along the edge
MIN_EDGE_RATIO = 4  # of the contrast with the border just inside the edge to that just outside it
MIN_PICTURE_RATIO = 0.25  # A run of textured lines below this fraction of the longest is text or icons.
EDGE_SAMPLES_PER_PX = 8


def mark_content_boxes(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yield `frames` with `content_box` set. It is detected once per `DETECTION_INTERVAL_S`."""
    content_box, detected_at_s = None, -math.inf
    for frame in frames:
        if frame.time_s - detected_at_s >= DETECTION_INTERVAL_S:
            content_box, detected_at_s = detect_content_box(frame), frame.time_s
        frame.content_box = content_box
        yield frame


def detect_content_box(frame: Frame) -> ContentBox | None:
    """Return the box of the picture inside the borders of `frame`, or None if it has no borders."""
    step = max(frame.width, frame.height) / THUMBNAIL_PX
    width, height = round(frame.width / step), round(frame.height / step)
    if step < 1 or min(width, height) < MIN_CONTENT_PX:
        return None
    grey = _convert_to_grey(frame.resize_pixels(width, height))
    top, bottom = _find_textured_span(grey)
    left, right = _find_textured_span(grey[top:bottom].T)
    if min(bottom - top, right - left) < MIN_CONTENT_PX:
        return None
    rows, columns = grey[:, left:right], grey[top:bottom].T
    edge_indices = [
        _list_edge_indices(columns, left),
        _list_edge_indices(rows, top),
        [width - index for index in _list_edge_indices(columns[::-1], width - right)],
        [height - index for index in _list_edge_indices(rows[::-1], height - bottom)],
    ]
    scales = [frame.width / width, frame.height / height] * 2
    textured_xyxy = (np.array([left, top, right, bottom]) * scales).tolist()
    frame_box = (0, 0, frame.width, frame.height)

    def find_edge(side: int) -> int:
        edges = (_locate_edge(frame, textured_xyxy, side, index * scales[side], step) for index in edge_indices[side])
        return next(filter(None, edges), frame_box[side])

    content_box = find_edge(0), find_edge(1), find_edge(2), find_edge(3)
    return None if content_box == frame_box else content_box


def _convert_to_grey(pixels: UInt8Image) -> UInt8Image:
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)


def _compute_levels(lines: UInt8Image) -> UInt8Image:
    """Return the median of each of `lines`, shape (line_count, 1)."""
    return np.sort(lines, kind="stable")[:, lines.shape[1] // 2, None]


def _compare_levels(lines: UInt8Image, levels: UInt8Image, tolerance: int) -> BoolArray:
    return np.asarray(np.abs(lines.astype(np.int16) - levels) <= tolerance)


def _find_textured_span(lines: UInt8Image) -> tuple[int, int]:
    """Return the start and stop index of the `lines` that cover every long run of lines that are not flat."""
    is_textured = _compare_levels(lines, _compute_levels(lines), FLAT_TOLERANCE).mean(1) < MIN_FLAT_FRACTION
    starts, stops = np.flatnonzero(np.diff(is_textured, prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return 0, len(lines)
    is_long = stops - starts >= MIN_PICTURE_RATIO * (stops - starts).max()
    return int(starts[is_long][0]), int(stops[is_long][-1])


def _list_edge_indices(lines: UInt8Image, textured_index: int) -> list[int]:
    """Return the indices, from `textured_index` down, of the `lines` near which a flat band may meet the picture."""
    levels, indices = _compute_levels(lines[: textured_index + 1]), []
    # Resampling and compression blur the edge, so the lines from `index - 1` to `index + 1` are not examined.
    for index in range(textured_index, MIN_BORDER_PX - 1, -1):
        band, level = lines[index - MIN_BORDER_PX : index - 1], levels[index - 2]
        has_contrast = 1 - _compare_levels(lines[index + 2], level, MIN_EDGE_CONTRAST).mean() >= MIN_EDGE_FRACTION
        if has_contrast and _compare_levels(band, level, FLAT_TOLERANCE).mean() >= MIN_FLAT_FRACTION:
            indices.append(index)
    return indices


def _locate_edge(frame: Frame, box_xyxy: list[float], side: int, estimate: float, step: float) -> int | None:
    """Return the coordinate of a straight edge along `side` of `box_xyxy`, within 3 `step` of `estimate`, or None."""
    axis, sample_step = side % 2, max(round(step / EDGE_SAMPLES_PER_PX), 1)
    strip = list(box_xyxy)
    strip[axis], strip[axis + 2] = estimate - 3 * step, estimate + 3 * step
    left, top, right, bottom = map(round, strip)
    transform = np.array([[sample_step, 0, left], [0, sample_step, top], [0, 0, 1]], float)
    pixels = frame.sample_pixels(transform, (right - left) // sample_step, (bottom - top) // sample_step)
    # The lines run along the edge, from the border to the picture.
    lines = _convert_to_grey(pixels).astype(np.int16).swapaxes(0, 1 - axis)[:: 1 if side < 2 else -1]
    index = int(np.abs(np.diff(lines, axis=0)).mean(1).argmax()) + 1
    outside, inside = np.abs(lines[[max(index - 2, 0), min(index + 1, len(lines) - 1)]] - np.median(lines[0]))
    if (inside > np.maximum(MIN_EDGE_CONTRAST, MIN_EDGE_RATIO * outside)).mean() < MIN_EDGE_FRACTION:
        return None
    return (left, top)[axis] + (index if side < 2 else len(lines) - index) * sample_step
