"""Input normalisation shared by the convolutional networks."""

from functools import cache

import torch

BLACK_LEVEL, MIN_CONTRAST = 8, 0.03  # These bound the amplification of noise in dark and in flat crops.
MAX_DEVIATION = 2.5  # in standard deviations


def normalize_images(images: torch.Tensor) -> torch.Tensor:
    """Convert uint8 RGB `images`, shape (batch, height, width, 3), to ImageNet-normalised (batch, 3, height, width)."""
    mean, std = _get_imagenet_statistics(images.device)
    return ((images.float() - mean) / std).permute(0, 3, 1, 2)


@cache
def _get_imagenet_statistics(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Cached, because a CUDA graph cannot contain a copy from the host."""
    with torch.inference_mode(False):
        return torch.tensor([123.7, 116.3, 103.5], device=device), torch.tensor([58.4, 57.1, 57.4], device=device)


def normalize_contrast(crops: torch.Tensor) -> torch.Tensor:
    """Convert uint8 RGB `crops`, shape (batch, size, size, 3), to standardised grey, shape (batch, 3, size, size).

    Standardising the logarithm removes exposure, gamma and colour cast. The statistics are weighted towards the
    centre, and the corners, which hold the most background, are masked.
    """
    offsets = torch.linspace(-1, 1, int(crops.shape[1]), device=crops.device)
    radii = (offsets[:, None] ** 2 + offsets**2).sqrt()
    weights, mask = (-2 * radii**2).exp(), (6 - 5 * radii).clamp(0, 1)
    weights = weights / weights.sum()
    red, green, blue = torch.split(crops.float().permute(0, 3, 1, 2), 1, 1)
    levels = (0.299 * red + 0.587 * green + 0.114 * blue + BLACK_LEVEL).log()
    levels = levels - (levels * weights).sum((2, 3), keepdim=True)
    levels = levels / ((levels * levels * weights).sum((2, 3), keepdim=True).sqrt() + MIN_CONTRAST)
    return torch.cat([MAX_DEVIATION * mask * (levels / MAX_DEVIATION).tanh()] * 3, 1)
