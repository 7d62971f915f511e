"""Decoded video frames. Crops are sampled from the YUV planes, so no full frame is rotated or converted."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, SupportsFloat

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from numpy.typing import NDArray

from wince.geometry import FloatArray, UInt8Image
from wince.media.colour import ColourSpace
from wince.media.frame import Frame
from wince.media.resampling import locate_content, warp_plane

PLANAR_FORMAT = re.compile(r"yuvj?4[024][024]p(1[02]le)?")
# The formats of a hardware decoder, in which U and V share a plane, and the unused low bits of their samples.
SEMI_PLANAR_FORMATS = {"nv12": 0, "p010le": 6}


@dataclass(frozen=True, eq=False)
class PlaneLayout:
    """What consecutive frames share. The transforms, shape (3, 3), map upright to plane coordinates."""

    format_name: str
    to_luma: FloatArray
    to_chroma: FloatArray
    colour_space: ColourSpace


@dataclass
class YuvFrame(Frame):
    """`av_frame` may be in GPU memory, and is then downloaded when its pixels are first needed on the host."""

    av_frame: av.VideoFrame
    layout: PlaneLayout

    def sample_batch(self, transforms: FloatArray, width: int, height: int) -> UInt8Image:
        layout, planes = self.layout, self.host_planes
        crops = np.empty((3, len(transforms), height, width), planes[0].dtype)
        to_planes = layout.to_luma, layout.to_chroma, layout.to_chroma
        for plane, to_plane, outputs, padding_value in zip(
            planes, to_planes, crops, layout.colour_space.padding_yuv, strict=True
        ):
            content, to_content = locate_content(to_plane, self.content_box)
            warp_plane(plane[content], to_content @ transforms, outputs, padding_value)
        yuv = np.asarray(cv2.merge(list(crops.reshape(3, -1, width))))
        return layout.colour_space.to_rgb(yuv).reshape(-1, height, width, 3)

    def copy_to_host(self) -> Self:
        is_on_gpu = self.av_frame.format.name == "cuda"
        return replace(self, av_frame=self.av_frame.reformat(format=self.layout.format_name)) if is_on_gpu else self

    @cached_property
    def host_planes(self) -> list[NDArray[Any]]:
        """The Y, U and V planes, each of shape (rows, columns)."""
        dtype = np.uint8 if self.layout.colour_space.bits == 8 else np.uint16
        planes = [
            (np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1), plane.width)
            for plane in self.copy_to_host().av_frame.planes
        ]
        if (shift := SEMI_PLANAR_FORMATS.get(self.layout.format_name)) is None:
            return [rows[:, :width] for rows, width in planes]
        (luma, width), (chroma, chroma_width) = planes
        views = luma[:, :width], chroma[:, 0 : 2 * chroma_width : 2], chroma[:, 1 : 2 * chroma_width : 2]
        return [np.right_shift(view, shift) for view in views]


class DisplayTransform:
    """Maps decoded frames to upright ones, by the display matrix, `pixel_aspect` and size of `first_frame`."""

    def __init__(self, first_frame: av.VideoFrame, pixel_aspect: SupportsFloat | None) -> None:
        rotation = np.eye(2)
        # In PyAV 18, `side_data` creates a reference cycle, and one live frame retains the decoder's whole GPU pool.
        if (matrix := SideDataContainer(first_frame).get("DISPLAYMATRIX")) is not None:  # type: ignore[call-arg]
            stored = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].T.astype(float)
            if np.linalg.det(stored):
                rotation = stored / np.linalg.norm(stored, axis=0)
        self._to_upright = rotation @ np.diag([float(pixel_aspect or 1), 1])
        self.width, self.height = (max(round(side), 1) for side in self._compute_upright_size(first_frame))
        self._layouts: dict[tuple[object, ...], PlaneLayout] = {}

    def create_frame(self, av_frame: av.VideoFrame, time_s: float) -> YuvFrame:
        """Raises `RuntimeError` if `av_frame` is in GPU memory and its format is not in `SEMI_PLANAR_FORMATS`."""
        is_on_gpu = av_frame.format.name == "cuda"
        pixel_format = (is_on_gpu and av_frame.sw_format) or av_frame.format
        is_semi_planar = pixel_format.name in SEMI_PLANAR_FORMATS
        if is_on_gpu and not is_semi_planar:
            raise RuntimeError(f"Frames with sw_format={pixel_format.name} cannot be cropped in GPU memory.")
        if not is_semi_planar and not PLANAR_FORMAT.fullmatch(pixel_format.name):
            av_frame = av_frame.reformat(format="yuv444p10le", dst_colorspace="ITU709", dst_color_range="MPEG")
            pixel_format = av_frame.format
        key = (av_frame.width, av_frame.height, pixel_format.name, av_frame.colorspace, av_frame.color_range)
        if key not in self._layouts:
            self._layouts = {key: self._compute_layout(av_frame, pixel_format)}
        return YuvFrame(self.width, self.height, time_s, av_frame, self._layouts[key])

    def _compute_upright_size(self, av_frame: av.VideoFrame) -> FloatArray:
        return np.asarray(np.abs(self._to_upright) @ [av_frame.width, av_frame.height])

    def _compute_layout(self, av_frame: av.VideoFrame, pixel_format: av.VideoFormat) -> PlaneLayout:
        """A frame of another size than the first is letterboxed."""
        size, stored = np.array([self.width, self.height]), np.array([av_frame.width, av_frame.height])
        to_stored = np.linalg.inv(self._to_upright * (size / self._compute_upright_size(av_frame)).min())
        to_luma = np.vstack([np.column_stack([to_stored, stored / 2 - to_stored @ size / 2]), [0, 0, 1]])
        chroma_size = pixel_format.chroma_width(av_frame.width), pixel_format.chroma_height(av_frame.height)
        to_chroma = np.diag([*(chroma_size / stored), 1]) @ to_luma
        return PlaneLayout(pixel_format.name, to_luma, to_chroma, ColourSpace.from_frame(av_frame, pixel_format))
