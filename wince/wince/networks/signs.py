"""The networks that predict signs: MobileNetV2 on each crop, then an LSTM over each region's window of frames."""

import math

import torch
import torchvision
from torch import Tensor, nn

from wince.networks.preprocessing import normalize_contrast, normalize_images


class RegionEncoderNetwork(nn.Module):
    """Encodes uint8 RGB crops, shape (batch, crop_px, crop_px, 3).

    The last feature map is flattened, not averaged, because the direction of an ear is itself a sign.
    """

    def __init__(self, crop_px: int, region_count: int, embedding_size: int = 96, is_grey: bool = False) -> None:
        super().__init__()
        self.normalize = normalize_contrast if is_grey else normalize_images
        feature_map_size = 320 * math.ceil(crop_px / 32) ** 2
        self.feature_count = embedding_size + feature_map_size
        self.backbone = torchvision.models.mobilenet_v2().features[:-1]
        self.project = nn.Sequential(nn.Flatten(), nn.Dropout(0.3), nn.Linear(feature_map_size, embedding_size))
        self.clarity_head = nn.Linear(embedding_size, region_count)

    def forward(self, crops: Tensor) -> Tensor:
        """Return (batch, region_count + feature_count): clarity, the embedding, then the flattened feature map.

        Clarity is the probability that the crop can be scored as each region. The feature map is for pain classifiers.
        """
        clarity_logits, embeddings = self.apply_heads(feature_map := self.backbone(self.normalize(crops)))
        return torch.cat([clarity_logits.sigmoid(), embeddings, feature_map.flatten(1)], 1)

    def apply_heads(self, feature_map: Tensor) -> tuple[Tensor, Tensor]:
        """Return clarity logits, shape (batch, region_count), and embeddings, shape (batch, embedding_size)."""
        embeddings = nn.functional.silu(self.project(feature_map))
        return self.clarity_head(embeddings), embeddings


class TemporalNetwork(nn.Module):
    """Predicts signs from `windows`, shape (batch, window_length, region_count, embedding_size).

    Each region passes through the LSTM separately, so that its sign cannot depend on another region's appearance.
    """

    scale: Tensor
    offset: Tensor

    def __init__(self, region_count: int, window_length: int, embedding_size: int = 96) -> None:
        super().__init__()
        self.region_count, self.window_length = region_count, window_length
        self.lstm = nn.LSTM(embedding_size + region_count, 128, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 2))
        self.register_buffer("scale", torch.ones(region_count, 1))
        self.register_buffer("offset", torch.zeros(region_count, 1))

    def predict_logits(self, windows: Tensor) -> Tensor:
        """Return uncalibrated logits for "at least moderate" and "marked", shape (batch, region_count, 2)."""
        one_hot = torch.eye(self.region_count, device=windows.device) + torch.zeros_like(windows[..., :1])
        inputs = torch.cat([windows, one_hot], -1)
        sequences = inputs.transpose(1, 2).reshape(-1, self.window_length, self.lstm.input_size)
        logits: Tensor = self.head(self.lstm(sequences)[0][:, -1])
        return logits.reshape(-1, self.region_count, 2)

    def forward(self, windows: Tensor) -> Tensor:
        """Return calibrated signs in [0, 2], shape (batch, region_count)."""
        return (self.predict_logits(windows) * self.scale + self.offset).sigmoid().sum(-1)
