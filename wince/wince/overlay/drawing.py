"""Drawing shared by stills and clips. The palette is colour-blind safe, and text repeats what colour conveys."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, product
from typing import NamedTuple

import cv2
import numpy as np

from wince.advice import HEADLINES
from wince.geometry import FloatArray, UInt8Image
from wince.media.frame import Frame
from wince.overlay.outlines import compute_outline
from wince.schemas.result import Box, Verdict
from wince.schemas.skeleton import VISIBLE_CONFIDENCE

Rgb = tuple[int, int, int]
WHITE, DARK_GREY = (255, 255, 255), (28, 28, 28)
REGION_PALETTE: list[Rgb] = [(86, 180, 233), (240, 228, 66), (230, 135, 190), (0, 190, 140), (230, 159, 0)]
VERDICT_STYLES: dict[Verdict, tuple[str, Rgb]] = {
    "pain_signs": ("!", (190, 55, 0)),
    "no_pain_signs": ("-", (0, 95, 150)),
    "inconclusive": ("?", (90, 90, 90)),
}
FONT = cv2.FONT_HERSHEY_SIMPLEX
STRIP_HEIGHT_PX = 44  # The web app crops this many rows off the top of every stored overlay, to hide the verdict.
MAX_SIDE_PX = 1280
THICK_LINE_FACE_PX, CORNER_FRACTION = 200, 0.12


class Part(NamedTuple):
    keypoint_indices: list[int]
    colour: Rgb


def assign_region_colours(region_names: Iterable[str]) -> dict[str, Rgb]:
    """Map `region_names`, in skeleton order, to the colours of `REGION_PALETTE`, which repeats."""
    return dict(zip(region_names, cycle(REGION_PALETTE)))


def list_parts(keypoint_names: list[str], part_keypoints: Mapping[str, list[list[str]]]) -> list[Part]:
    """Return each part of `part_keypoints` as its indices in `keypoint_names` and its region's colour."""
    colours = assign_region_colours(part_keypoints)
    return [
        Part([keypoint_names.index(name) for name in names], colours[region])
        for region, parts in part_keypoints.items()
        for names in parts
    ]


def draw_face(pixels: UInt8Image, parts: list[Part], points: Sequence[Sequence[float]], box: Box, scale: float) -> None:
    """Draw the corners of `box`, and the outlines of `parts` through the visible `points` (x, y, confidence), in place.

    `scale` maps their coordinates to `pixels`.
    """
    corners_xy, points_array = np.array(box).reshape(2, 2) * scale, np.array(points)
    thickness = 1 if np.ptp(corners_xy, axis=0).max() < THICK_LINE_FACE_PX else 2
    arm_x, arm_y = np.ptp(corners_xy, axis=0).min() * CORNER_FRACTION * np.eye(2)
    for (x, x_sign), (y, y_sign) in product(*(zip(sides, (1, -1), strict=True) for sides in corners_xy.T)):
        bracket_xy = np.array([x_sign * arm_x, (0, 0), y_sign * arm_y]) + np.array([x, y])
        _draw_line(pixels, bracket_xy, WHITE, thickness, is_closed=False)
    for indices, colour in parts:
        visible_xy = points_array[indices][points_array[indices, 2] >= VISIBLE_CONFIDENCE, :2] * scale
        if len(visible_xy) >= 3:
            _draw_line(pixels, compute_outline(visible_xy), colour, thickness, is_closed=True)
        else:  # Too few for an outline, so each is a dot.
            for point_xy in visible_xy:
                _draw_line(pixels, np.array([point_xy, point_xy]), colour, thickness + 3, is_closed=False)


def _draw_line(pixels: UInt8Image, points_xy: FloatArray, colour: Rgb, thickness: int, is_closed: bool) -> None:
    """Draw a polyline with a dark edge, so that it is visible on any coat."""
    fixed_points = np.round((points_xy - 0.5) * 16).astype(np.int32)
    for line_colour, line_thickness in ((DARK_GREY, thickness + 1), (colour, thickness)):
        cv2.polylines(pixels, [fixed_points], is_closed, line_colour, line_thickness, cv2.LINE_AA, shift=4)


def draw_verdict_strip(width: int, verdict: Verdict) -> UInt8Image:
    symbol, colour = VERDICT_STYLES[verdict]
    return draw_text_strip(width, [(f"[ {symbol} ]  {HEADLINES[verdict]}", WHITE)], colour, 0.9)


def draw_scores_strip(
    width: int, score: float | None, region_colours: Mapping[str, Rgb], deciding_scores: Mapping[str, float | None]
) -> UInt8Image:
    """Draw the face's `score` and a cell per region. A region not in `deciding_scores` is labelled as unused."""

    def format_label(name: str, value: float | None) -> str:
        return f"{name} {'--' if value is None else f'{value:.2f}'}"

    cells = [
        (format_label(name, deciding_scores[name]) if name in deciding_scores else f"{name} unused", colour)
        for name, colour in region_colours.items()
    ]
    return draw_text_strip(width, [(format_label("face", score), WHITE), *cells], DARK_GREY, 0.7)


def draw_text_strip(width: int, cells: list[tuple[str, Rgb]], background: Rgb, font_scale: float) -> UInt8Image:
    """Return an image, shape (STRIP_HEIGHT_PX, width, 3), of `cells` in equal columns, scaled down to fit."""
    strip = np.empty((STRIP_HEIGHT_PX, width, 3), np.uint8)
    cv2.rectangle(strip, (0, 0), (width, STRIP_HEIGHT_PX), background, -1)
    column_width = width // len(cells)
    max_text_width = max(cv2.getTextSize(text, FONT, font_scale, 1)[0][0] for text, _ in cells)
    font_scale *= min(max(column_width - 20, 1) / max_text_width, 1)
    for index, (text, colour) in enumerate(cells):
        cv2.putText(strip, text, (index * column_width + 10, 30), FONT, font_scale, colour, 1, cv2.LINE_AA)
    return strip


def compute_layout(frame: Frame, min_side_px: int, min_canvas_width: int) -> tuple[float, int, int, int]:
    """Return the scale of `frame`, its scaled width and height, which are even, and the width of its canvas."""
    longer_side = max(frame.width, frame.height)
    scale = min(max(longer_side, min_side_px), MAX_SIDE_PX) / longer_side
    width, height = (max(round(side * scale / 2), 1) * 2 for side in (frame.width, frame.height))
    return scale, width, height, max(width, min_canvas_width)


def stack_strips(header: UInt8Image, image: UInt8Image, footers: list[UInt8Image]) -> UInt8Image:
    """Stack `header`, `image` and `footers` vertically, with `image` centred and padded to the strips' width."""
    margin = header.shape[1] - image.shape[1]
    if margin:
        image = np.pad(image, [(0, 0), (margin // 2, margin - margin // 2), (0, 0)])
    return np.vstack([header, image, *footers])
