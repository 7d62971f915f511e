"""The networks of the trained pain classifiers.

A classifier maps windows, shape (batch, time, inputs, features), to appearance and motion logits, (batch, inputs, 2).
"""

import torch
import torchvision
from torch import Tensor, nn

from wince.networks.preprocessing import normalize_images

MOTION_HIDDEN_SIZE = 16
MOBILENET_FEATURE_COUNT = 1280


class MotionNetwork(nn.Module):
    """An LSTM over one region's frame-to-frame embedding differences, which do not reveal the animal's identity."""

    feature_std: Tensor

    def __init__(self, region_count: int, embedding_size: int) -> None:
        super().__init__()
        self.embedding_size = embedding_size
        self.register_buffer("feature_std", torch.ones(embedding_size))
        self.project = nn.Sequential(nn.Linear(2 * embedding_size + 1 + region_count, MOTION_HIDDEN_SIZE), nn.ReLU())
        self.lstm = nn.LSTM(MOTION_HIDDEN_SIZE, MOTION_HIDDEN_SIZE, batch_first=True)
        self.out = nn.Linear(MOTION_HIDDEN_SIZE, 1)

    def forward(self, windows: Tensor, region_one_hot: Tensor) -> Tensor:
        """Return logits, shape (batch,).

        `windows` is (batch, time, features), with the embedding first and the sign last.
        `region_one_hot` is (batch, region_count).
        """
        size, signs = self.embedding_size, windows[:, 1:, -1:]
        deltas = (windows[:, 1:, :size] - windows[:, :-1, :size]) / self.feature_std
        inputs = torch.cat([deltas, deltas.abs(), signs, region_one_hot[:, None] + torch.zeros_like(signs)], -1)
        logits: Tensor = self.out(self.lstm(self.project(inputs))[0][:, -1])
        return logits[:, 0]


class DefaultClassifierNetwork(nn.Module):
    """A linear model of each region's last frame, and a `MotionNetwork`. The weights include the calibration."""

    def __init__(self, region_count: int, embedding_size: int, feature_count: int) -> None:
        super().__init__()
        self.region_count = region_count
        self.appearance_weights = nn.Parameter(torch.zeros(region_count, feature_count + 1))
        self.bias = nn.Parameter(torch.zeros(region_count))
        self.motion = MotionNetwork(region_count, embedding_size)

    def forward(self, windows: Tensor) -> Tensor:
        # OpenVINO would fuse a bias added after the sum into it, and then broadcast it to the wrong regions.
        weights = self.appearance_weights
        appearance = (windows[:, -1] * weights + self.bias[:, None] / weights.shape[1]).sum(-1)
        one_hot = torch.eye(self.region_count, device=windows.device)[:, None] + torch.zeros_like(appearance[:, :1])
        motion = [self.motion(windows[:, :, index], one_hot[index]) for index in range(self.region_count)]
        return torch.stack([appearance, torch.stack(motion, 1)], -1)


class PaperEncoderNetwork(nn.Module):
    """MobileNetV2 without its classifier: uint8 RGB crops to (batch, MOBILENET_FEATURE_COUNT)."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = torchvision.models.mobilenet_v2().features

    def forward(self, crops: Tensor) -> Tensor:
        feature_map: Tensor = self.backbone(normalize_images(crops))
        return feature_map.mean((2, 3))


class PaperClassifierNetwork(nn.Module):
    """The LSTM of Zhang et al. (2025). Its one input is all regions' features, and its appearance logit is 0."""

    def __init__(self, region_count: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(MOBILENET_FEATURE_COUNT * region_count, 128, batch_first=True)
        self.dense = nn.Sequential(nn.Dropout(0.5), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, windows: Tensor) -> Tensor:
        logits = self.dense(self.lstm(windows[:, :, 0])[0][:, -1])
        return torch.stack([torch.zeros_like(logits), logits], -1)
