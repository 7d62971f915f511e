"""The face network: an ultralytics YOLO pose network on a MobileNetV2 backbone."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from ultralytics.nn.tasks import PoseModel
from ultralytics.utils.patches import _image_open

from wince.networks.preprocessing import normalize_images
from wince.schemas.skeleton import FaceClass

Image.open = _image_open  # ultralytics replaces it for the whole process, with one that fails on any video.

STRIDE, DISTANCE_BIN_COUNT = 16, 16
# One level, at `STRIDE`, covers faces of 24 to 240 pixels. The detector scans at two scales for the rest.
LAYERS = {
    "backbone": [
        [-1, 1, "TorchVision", [320, "mobilenet_v2", None, True, 2, True]],
        [0, 1, "Index", [96, 14]],
        [0, 1, "Index", [320, 18]],
    ],
    "head": [
        [2, 1, "Conv", [128, 1]],
        [-1, 1, "C2f", [128, True]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 1], 1, "Concat", [1]],
        [-1, 1, "C2f", [96, True]],
        [[-1], 1, "Pose", ["nc", "kpt_shape"]],
    ],
}


class FaceNetwork(nn.Module):
    def __init__(self, keypoint_count: int) -> None:
        super().__init__()
        self.yolo = PoseModel({"nc": len(FaceClass), "kpt_shape": [keypoint_count, 3], **LAYERS}, verbose=False)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eps = 1e-5  # ultralytics resets it, but the ImageNet weights were trained with this.

    @property
    def backbone(self) -> nn.Sequential:
        layers: nn.Sequential = self.yolo.model[0].m
        return layers

    def predict_raw(self, images: Tensor) -> dict[str, Tensor]:
        """Return the undecoded predictions for `images`, as the loss takes them. Needs training mode."""
        predictions: dict[str, Tensor] = self.yolo(normalize_images(images))
        return predictions

    def forward(self, images: Tensor) -> Tensor:
        """Map uint8 RGB `images`, shape (batch, height, width, 3), to (batch, anchors, 7 + 3 * keypoint_count).

        An anchor has the box's centre and size, a score per `FaceClass`, then x, y and visibility per keypoint.
        """
        *layers, head = self.yolo.model
        outputs: list[Tensor] = [normalize_images(images)]  # Layer n appends its output at index n + 1.
        for layer in layers:
            sources = [outputs[index if index < 0 else index + 1] for index in np.atleast_1d(layer.f)]
            outputs.append(layer(sources if len(sources) > 1 else sources[0]))
        return _decode_anchors(*(branch[0](outputs[-1]).float() for branch in (head.cv2, head.cv3, head.cv4)))


def _decode_anchors(box_logits: Tensor, class_logits: Tensor, keypoint_outputs: Tensor) -> Tensor:
    """Convert the head's feature maps to pixels and probabilities, in float32.

    ultralytics' own decoder copies its anchors from the host in each call, which a CUDA graph cannot contain.
    """
    ones = torch.ones_like(class_logits[:, :1])
    cells = (torch.cat([ones.cumsum(3), ones.cumsum(2)], 1) - 1).flatten(2).transpose(1, 2)
    boxes, classes, points = (maps.flatten(2).transpose(1, 2) for maps in (box_logits, class_logits, keypoint_outputs))
    bins = torch.arange(DISTANCE_BIN_COUNT, dtype=torch.float32, device=boxes.device)
    distances = (torch.unflatten(boxes, 2, (4, DISTANCE_BIN_COUNT)).softmax(-1) * bins).sum(
        -1
    )  # to each side, in cells
    near, far = distances[..., :2], distances[..., 2:]
    points = torch.unflatten(points, 2, (-1, 3))
    keypoints = torch.cat([(2 * points[..., :2] + cells[:, :, None]) * STRIDE, points[..., 2:].sigmoid()], -1)
    centres, sizes = (cells + 0.5 + (far - near) / 2) * STRIDE, (near + far) * STRIDE
    return torch.cat([centres, sizes, classes.sigmoid(), keypoints.flatten(2)], -1)
