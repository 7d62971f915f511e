"""The still overlay, region crops and thumbnail, as JPEG without metadata."""

from dataclasses import replace

import cv2
import numpy as np

from wince.geometry import RotatedCrop, UInt8Image
from wince.media.frame import Frame
from wince.overlay import drawing
from wince.schemas.result import Box, Result
from wince.schemas.skeleton import Skeleton

DISPLAY_CROP_PX = 224
THUMBNAIL_PX = 160


def draw_overlay(frame: Frame, result: Result, skeleton: Skeleton) -> bytes:
    """Return a JPEG of `frame` with the outlines, verdict and scores of `result`."""
    scale, width, height, canvas_width = drawing.compute_layout(frame, min_side_px=720, min_canvas_width=480)
    pixels = frame.resize_pixels(width, height)
    region_colours = drawing.assign_region_colours(skeleton.regions)
    if face := result.face:
        points = [(point.x, point.y, point.confidence) for point in face.keypoints]
        parts = drawing.list_parts(skeleton.keypoints, skeleton.part_keypoints)
        drawing.draw_face(pixels, parts, points, face.box, scale)

    note = ", ".join(reason.code.replace("_", " ") for reason in result.reasons) or "Facial signs only, not a diagnosis"
    deciding_scores = {name: evidence.score for name, evidence in result.regions.items() if evidence.deciding}
    footers = [
        drawing.draw_scores_strip(canvas_width, result.score, region_colours, deciding_scores),
        drawing.draw_text_strip(canvas_width, [(note.capitalize(), drawing.WHITE)], drawing.DARK_GREY, 0.7),
    ]
    return encode_jpeg(drawing.stack_strips(drawing.draw_verdict_strip(canvas_width, result.verdict), pixels, footers))


def draw_region(frame: Frame, crops: list[RotatedCrop]) -> bytes:
    """Return a JPEG of `crops` side by side, unmirrored, each `DISPLAY_CROP_PX` square."""
    images = [frame.extract_crop(replace(crop, mirrored=False), DISPLAY_CROP_PX) for crop in crops]
    return encode_jpeg(np.hstack(images))


def draw_thumbnail(frame: Frame, face_box: Box) -> bytes:
    """Return a JPEG, `THUMBNAIL_PX` square, around `face_box`. It is shifted to lie within the picture if it fits."""
    box_xyxy, content_xyxy = np.array(face_box), frame.content_xyxy
    side = max(float((box_xyxy[2:] - box_xyxy[:2]).max()), 1.0)
    half_extent = np.minimum(side, frame.content_size) / 2
    x, y = np.clip((box_xyxy[:2] + box_xyxy[2:]) / 2, content_xyxy[:2] + half_extent, content_xyxy[2:] - half_extent)
    return encode_jpeg(frame.extract_crop(RotatedCrop(x, y, side), THUMBNAIL_PX))


def encode_jpeg(pixels: UInt8Image) -> bytes:
    """Encode RGB `pixels`, shape (height, width, 3)."""
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
