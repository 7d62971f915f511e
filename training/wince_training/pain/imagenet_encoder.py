"""The frozen ImageNet MobileNetV2 of the published recipe."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wince.geometry import FloatArray
from wince.networks.classifiers import PaperEncoderNetwork
from wince_training.common.backbone import load_imagenet_weights


@cache
def load_imagenet_encoder() -> PaperEncoderNetwork:
    """Return the encoder in evaluation mode. The first call may download its weights."""
    load_imagenet_weights((encoder := PaperEncoderNetwork()).backbone)
    return encoder.eval()


class ImagenetSession:
    """A `Session` that runs the encoder before it is exported."""

    def __init__(self) -> None:
        self._encoder = load_imagenet_encoder()

    @torch.no_grad()
    def run_batch(self, inputs: NDArray[Any]) -> FloatArray:
        return np.asarray(self._encoder(torch.from_numpy(inputs)).numpy())
