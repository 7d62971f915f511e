"""The ImageNet weights that every MobileNetV2 starts from."""

import timm
from torch import nn

IMAGENET_MODEL = "mobilenetv2_100.ra_in1k"


def load_imagenet_weights(layers: nn.Module) -> None:
    """Fill `layers`, the leading layers of a torchvision MobileNetV2. timm's has the same tensors in the same order."""
    tensors = timm.create_model(IMAGENET_MODEL, pretrained=True).state_dict().values()
    layers.load_state_dict(dict(zip(layers.state_dict(), tensors, strict=False)))
