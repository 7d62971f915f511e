"""Cropping, colour conversion and tone mapping in torch, with the filters and tables of the OpenCV path."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.utils.dlpack import from_dlpack

from wince.geometry import FloatArray, UInt8Image
from wince.media.colour import BT2020_TO_BT709, ColourSpace
from wince.media.frame import Frame
from wince.media.resampling import count_halvings, locate_content
from wince.media.yuv import SEMI_PLANAR_FORMATS, YuvFrame
from wince.runtime.cropper import OpenCvCropper, iter_runs
from wince.runtime.torch_device import TorchDevice


class TorchCropper:
    """A `Cropper` whose crops stay on `device`. Video frames that are not there already are uploaded.

    `crop_batch` is asynchronous. Keep its frames alive until a result reaches the host, or NVDEC may overwrite them.
    """

    def __init__(self, device: TorchDevice) -> None:
        self._device = device
        self._lock = threading.Lock()  # Each call holds a float32 copy of its frames.

    def crop_batch(self, frames: Sequence[Frame], transforms: FloatArray, width: int, height: int) -> Tensor:
        if not (yuv_frames := [frame for frame in frames if isinstance(frame, YuvFrame)]):
            # A photo's crops are much smaller than the photo, so they are cut on the host.
            return self._device.concatenate([OpenCvCropper().crop_batch(frames, transforms, width, height)])
        runs = iter_runs([(frame.layout, frame.content_box) for frame in yuv_frames])
        with self._lock, self._device.activate():
            self._device.wait_for_default_stream()
            return torch.cat([self._crop_frames(yuv_frames[run], transforms[run], width, height) for run in runs])

    def copy_to_host(self, images: Tensor) -> UInt8Image:
        with self._device.activate():
            return np.asarray(images.cpu().numpy(), np.uint8)

    def _crop_frames(self, frames: list[YuvFrame], transforms: FloatArray, width: int, height: int) -> Tensor:
        """Crop `frames`, which have the same layout and content box."""
        layout, distinct_frames = frames[0].layout, {id(frame): frame for frame in frames}
        indices_by_id = {frame_id: index for index, frame_id in enumerate(distinct_frames)}
        frame_indices = np.array([indices_by_id[id(frame)] for frame in frames])
        scale = 1 << SEMI_PLANAR_FORMATS.get(layout.format_name, 0)
        crops = []
        for planes, to_plane, padding_value in zip(
            zip(*map(self._load_planes, distinct_frames.values()), strict=True),
            (layout.to_luma, layout.to_chroma),
            layout.colour_space.padding_yuv[:2],
            strict=True,
        ):
            (rows, columns), to_content = locate_content(to_plane, frames[0].content_box)
            stacked = torch.stack(planes)[:, rows, columns]
            # `grid_sample` pads with zeros, so the values are shifted to make that the padding value.
            volume = stacked.permute(3, 0, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
            volume -= padding_value * scale
            samples = self._sample_volume(volume, frame_indices, to_content @ transforms, width, height)
            crops.append(samples / scale + padding_value)
        return _convert_to_rgb(torch.cat(crops).permute(1, 2, 3, 0), layout.colour_space, self._device)

    def _load_planes(self, frame: YuvFrame) -> tuple[Tensor, Tensor]:
        """Return the luma plane, shape (rows, columns, 1), and the chroma plane, (rows, columns, 2), on the device."""
        if frame.layout.format_name in SEMI_PLANAR_FORMATS:
            luma, chroma = (from_dlpack(plane.__dlpack__()) for plane in frame.av_frame.planes)
            return self._device.upload(luma)[..., None], self._device.upload(chroma)
        luma, *chroma_planes = map(self._device.upload, frame.host_planes)
        return luma[..., None], torch.stack(chroma_planes, -1)

    def _sample_volume(
        self, volume: Tensor, frame_indices: NDArray[np.intp], to_plane: FloatArray, width: int, height: int
    ) -> Tensor:
        """Sample `volume`, shape (channels, frame_count, rows, columns), to shape (channels, n, height, width).

        The frames are the depth axis of a 3-D `grid_sample`, so that one call serves crops of different frames.
        """
        channel_count, frame_count, *plane_shape = volume.shape
        area_scales = to_plane[:, 0, 0] * to_plane[:, 1, 1] - to_plane[:, 0, 1] * to_plane[:, 1, 0]
        halving_counts = np.array([count_halvings(area_scale, plane_shape) for area_scale in area_scales.tolist()])
        outputs = volume.new_empty(channel_count, len(to_plane), height, width)
        for halving_count in range(halving_counts.max() + 1):
            if halving_count:
                volume = functional.avg_pool2d(volume, 2)
            if not len(indices := np.flatnonzero(halving_counts == halving_count)):
                continue
            # From output pixels to grid coordinates, which span the volume from -1 to 1.
            extent = np.array([volume.shape[3] << halving_count, volume.shape[2] << halving_count, frame_count])
            to_volume = to_plane[indices]
            to_volume[:, 2, 2] = frame_indices[indices] + 0.5
            to_grid = 2 * to_volume / extent[:, None] - [0, 0, 1]
            matrices = self._device.upload(to_grid.transpose(0, 2, 1).astype(np.float32))
            grid = (_get_pixel_centres(width, height, self._device) @ matrices).view(1, -1, height, width, 3)
            samples = functional.grid_sample(volume[None], grid, align_corners=False)[0]
            if len(indices) == len(to_plane):
                return samples
            outputs.index_copy_(1, self._device.upload(indices), samples)
        return outputs


@lru_cache(64)
def _get_pixel_centres(width: int, height: int, device: TorchDevice) -> Tensor:
    """Return homogeneous coordinates, shape (height * width, 3), in row-major order."""
    rows, columns = np.indices((height, width), np.float32).reshape(2, -1) + 0.5
    return device.upload(np.column_stack([columns, rows, np.ones_like(rows)]))


@lru_cache(64)
def _get_colour_tables(colour_space: ColourSpace, device: TorchDevice) -> list[Tensor]:
    matrix = colour_space.yuv_to_rgb_matrix
    tables = [matrix[:, :3], matrix[:, 3]]
    if colour_space.is_hdr:
        tables += [colour_space.linear_lookup_table, BT2020_TO_BT709, colour_space.display_lookup_table]
    return [device.upload(table.astype(np.float32)) for table in tables]


def _convert_to_rgb(yuv: Tensor, colour_space: ColourSpace, device: TorchDevice) -> Tensor:
    """Apply the steps of `ColourSpace.to_rgb` to float `yuv`, shape (..., 3)."""
    weights, offsets, *hdr_tables = _get_colour_tables(colour_space, device)
    rgb = functional.linear(yuv, weights, offsets).round_().clamp_(0, 255)
    if hdr_tables:
        linear_table, gamut_matrix, display_table = hdr_tables
        linear = functional.linear(linear_table[rgb.long()], gamut_matrix)
        rgb = display_table[linear.round_().clamp_(0, len(display_table) - 1).long()]
    return rgb.to(torch.uint8)
